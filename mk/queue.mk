BENCHMARKS += bench-queue

.PHONY: bench-queue
bench-queue: bench-tools test-fixtures
	@python3 bench/waiting.py $(PROGRAM) $(BUILD)/tests/standin $(ONLY)
