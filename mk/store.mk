test-fixtures: $(BUILD)/tests/faults/shim.so

$(BUILD)/tests/faults/shim.so: tests/faults/shim.c | $(AFTER_DEPS)
	@mkdir -p $(@D) && echo "cc $<"
	@$(CC) $(DEFINES) $(WARNINGS) $(if $(SANITIZE),-DFOR_SANITIZED_PROGRAM) -O1 -shared -fPIC \
		-o $@ $< -ldl

BENCHMARKS += bench-store
.PHONY: bench-store
bench-store: bench-tools test-fixtures $(BUILD)/bench/store_fill
	@python3 bench/store.py $(PROGRAM) $(BUILD)/bench/store_fill $(BUILD)/tests/standin
