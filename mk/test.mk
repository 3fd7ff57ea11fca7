# Every tests/**/*_test.c is a cmocka program. `make test ONLY=engine/` runs those whose path
# contains the text. What the suites need built first is a prerequisite of `test-fixtures`.
TEST_SOURCES := $(sort $(shell find tests -name '*_test.c' -path '*$(ONLY)*'))
TEST_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(TEST_SOURCES))
TEST_SUPPORT := $(BUILD)/tests/libsupport.a

.PHONY: test sanitize test-fixtures
test: $(TEST_PROGRAMS:=.run)

sanitize:
	@$(MAKE) test BUILD=$(BUILD)/sanitize SANITIZE=1 CFLAGS='-O1 -g1'

$(TEST_SUPPORT): $(call objects_of,$(call sources_in,tests/support))
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/tests/%_test: $(BUILD)/tests/%_test.o $(TEST_SUPPORT) $(LIBRARY)
	@$(LINK) -o $@ $< -Wl,--start-group $(TEST_SUPPORT) $(LIBRARY) -Wl,--end-group \
		-lcmocka $(LDLIBS)

# A suite's output is printed in one piece, since suites run side by side.
$(BUILD)/tests/%_test.run: $(BUILD)/tests/%_test $(PROGRAM) test-fixtures
	@TEST_BUILD=$(abspath $(BUILD)) $< >$<.log 2>&1 </dev/null; status=$$?; \
	if [ $$status = 0 ]; then echo "$$(grep -a PASSED $<.log | tr '\n' ' ')$*"; else cat $<.log; fi; \
	exit $$status
