# The portable program needs only glibc 2.28. `make wheel` packs it as a wheel and as a tar file;
# docs/install.md has the details.
PORTABLE := $(BUILD)/portable
TOOLCHAIN := $(PORTABLE)/toolchain
TOOL_PREFIX := $(TOOLCHAIN)/conda/bin/$(shell uname -m)-conda-linux-gnu-
PACKAGING := python3 -B scripts/packaging

# Every flag is set, so that the caller's environment cannot change the program.
PORTABLE_SETTINGS = BUILD=$(PORTABLE) CC='$(filter ccache,$(CC)) $(TOOL_PREFIX)gcc' \
	AR=$(TOOL_PREFIX)ar CPPFLAGS='-I$(TOOLCHAIN)/include' CFLAGS='-O2 -fPIE' SANITIZE= \
	LDFLAGS='-L$(TOOLCHAIN)/lib -pie -s -Wl,--as-needed,-z,relro' LDLIBS='$(LIBRARIES)'
CHECK_PORTABILITY = $(PACKAGING)/portability.py $(TOOL_PREFIX)readelf

.PHONY: wheel
$(TOOLCHAIN)/ready: scripts/packaging/toolchain.py mk/wheel.mk | $(AFTER_DEPS)
	@rm -rf $(PORTABLE)
	@$(PACKAGING)/toolchain.py $(TOOLCHAIN)
	@touch $@

wheel: $(TOOLCHAIN)/ready
	@$(MAKE) $(PORTABLE_SETTINGS)
	@$(CHECK_PORTABILITY) $(PORTABLE)/dpengine
	@rm -f $(BUILD)/dpengine-*.whl $(BUILD)/dpengine-*-linux-*.tar.gz
	@$(PACKAGING)/archives.py $(BUILD) $(PORTABLE)/dpengine $(TOOLCHAIN)/licenses

.PHONY: lint-packaging
lint: lint-packaging
lint-packaging:
	@python3 -B tests/scripts/packaging_test.py -q
