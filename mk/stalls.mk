# The tests, with random pauses in them and in the program: see tests/stalls/stalls.c.
ifdef STALLS
STALLS_OBJECT := $(BUILD)/tests/stalls/stalls.o
STALLED_CALLS := $(shell sed -n 's/^STALL_AFTER.\(\w*\),.*/\1/p' tests/stalls/stalls.c)
LDLIBS := $(STALLS_OBJECT) $(STALLED_CALLS:%=-Wl,--wrap=%) $(LIBRARIES)
$(LIBRARY): | $(STALLS_OBJECT)
endif

.PHONY: stall-test
stall-test:
	@$(MAKE) -k -j12 test BUILD=$(BUILD)/stalls STALLS=1
