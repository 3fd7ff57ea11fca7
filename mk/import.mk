BENCHMARKS += bench-import

.PHONY: bench-import
bench-import: bench-tools $(BUILD)/bench/hostlist
	@python3 bench/imports.py $(PROGRAM)
	@$(BUILD)/bench/hostlist
