BENCHMARKS += bench-detach

.PHONY: bench-detach
bench-detach: bench-tools test-fixtures
	@scripts/install-packages task-spooler
	@python3 bench/detach.py $(PROGRAM) $(BUILD)/tests/standin $(ONLY)
