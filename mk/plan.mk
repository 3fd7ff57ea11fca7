# What benchmarks that use bench/measure.py need.
.PHONY: bench-tools
bench-tools: $(PROGRAM)
	@scripts/install-packages python3 time
