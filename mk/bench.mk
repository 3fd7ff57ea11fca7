# Other files in mk/ name their benchmark targets in BENCHMARKS. They run one at a time, so that
# none disturbs another's timings. Each bench/NAME.c builds as $(BUILD)/bench/NAME.
.PHONY: bench
bench: $(PROGRAM)
	@for target in $(BENCHMARKS); do $(MAKE) $$target || exit; done

$(patsubst %.c,$(BUILD)/%,$(wildcard bench/*.c)): %: %.o $(BUILD)/cli/out_of_memory.o $(LIBRARY)
	@$(LINK) -o $@ $^ $(LDLIBS)
