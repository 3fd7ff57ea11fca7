BENCHMARKS += bench-detach

.PHONY: bench-detach
bench-detach: bench-tools test-fixtures
	@python3 bench/detach.py $(PROGRAM) $(BUILD)/tests/standin $(ONLY)
