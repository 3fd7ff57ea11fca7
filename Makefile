# `make` builds build/dpengine. Each file in mk/ adds the targets of one subject.
VERSION := 0.2.0
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wundef -Wwrite-strings -Wpointer-arith $(if $(WERROR),-Werror)
# The sanitizers' tables are slow to relocate, and the tests start thousands of processes.
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all \
	-fno-pie)
DEFINES := -std=c17 -D_GNU_SOURCE -DDPENGINE_VERSION='"$(VERSION)"' -I.
# Fused multiply-adds would let two machines round one score differently.
COMPILE = $(CC) $(DEFINES) $(CPPFLAGS) $(WARNINGS) -ffp-contract=off $(CFLAGS) $(SANITIZERS)
LINK = $(CC) $(CFLAGS) $(SANITIZERS) $(if $(SANITIZE),-no-pie) $(LDFLAGS)
LIBRARIES := -lyaml -lsqlite3 -ljansson -lexpat -ldl -lm -pthread
LDLIBS ?= $(LIBRARIES)

FOLDERS := $(wildcard base os engine config cuda store report workflow)
sources_in = $(sort $(shell find $(1) -name '*.c'))
objects_of = $(patsubst %.c,$(BUILD)/%.o,$(1))
LIBRARY_OBJECTS := $(call objects_of,$(call sources_in,$(FOLDERS)))
CLI_OBJECTS := $(call objects_of,$(call sources_in,cli))
LIBRARY := $(BUILD)/libdpengine.a
PROGRAM := $(BUILD)/dpengine

# One job more than there are CPUs, since many tests wait.
JOBS := $(shell expr $$(nproc) + 1)
MAKEFLAGS += $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS)) --no-builtin-rules --no-print-directory
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all clean

all: $(PROGRAM)

include $(sort $(wildcard mk/*.mk))

$(PROGRAM): $(CLI_OBJECTS) $(LIBRARY)
	@echo "link $@"
	@$(LINK) -o $@ $^ $(LDLIBS)

$(LIBRARY): $(LIBRARY_OBJECTS)
	@rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D) && echo "cc $<"
	@$(COMPILE) -MMD -MP -c -o $@ $<

clean:
	rm -rf $(BUILD)

-include $(shell find $(addprefix $(BUILD)/,$(FOLDERS) cli tests bench) -name '*.d' 2>/dev/null)
