BENCHMARKS += bench-sweep

.PHONY: bench-sweep
bench-sweep: bench-tools test-fixtures
	@scripts/install-packages task-spooler
	@python3 bench/sweep.py $(PROGRAM) $(BUILD)/tests/standin
