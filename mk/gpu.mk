# The tests that need a real GPU. Each tests/gpu/NAME.c and NAME.sh is one, and they are gathered
# in a folder with the program and a script that runs them all.
GPU_TESTS ?= $(BUILD)/gpu-tests
GPU_PROGRAMS := $(patsubst tests/gpu/%.c,$(GPU_TESTS)/%,$(wildcard tests/gpu/*.c))
GPU_SCRIPTS := $(patsubst tests/gpu/%,$(GPU_TESTS)/%,tests/gpu/run $(wildcard tests/gpu/*.sh))

.PHONY: gpu-test gpu-test-programs gpu-bundle
gpu-test: gpu-test-programs
	@$(GPU_TESTS)/run

# `make test` runs them on the stand-in driver.
test-fixtures: gpu-test-programs
gpu-test-programs: $(GPU_TESTS)/dpengine $(GPU_PROGRAMS) $(GPU_SCRIPTS)

$(BUILD)/tests/gpu/spans.o: tests/gpu/spans.ptx

$(GPU_PROGRAMS): $(GPU_TESTS)/%: $(BUILD)/tests/gpu/%.o $(BUILD)/cli/out_of_memory.o $(LIBRARY)
	@mkdir -p $(@D) && echo "link $@"
	@$(LINK) -o $@ $^ $(LDLIBS)

$(GPU_TESTS)/dpengine: $(PROGRAM)
	@install -D $< $@

$(GPU_SCRIPTS): $(GPU_TESTS)/%: tests/gpu/%
	@install -D $< $@

# The same folder for a machine that has only a driver and glibc 2.28.
GPU_BUNDLE := $(BUILD)/gpu-bundle
gpu-bundle: wheel
	@rm -rf $(GPU_BUNDLE)
	@$(MAKE) $(PORTABLE_SETTINGS) GPU_TESTS=$(GPU_BUNDLE) gpu-test-programs
	@$(CHECK_PORTABILITY) $(addprefix $(GPU_BUNDLE)/,$(notdir $(GPU_PROGRAMS)))
	@echo 'Copy $(GPU_BUNDLE) to a machine with a GPU, and start its `run`.'
