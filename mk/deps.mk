.PHONY: deps check-deps
deps check-deps: export TRY_LINK = $(LINK) $(CPPFLAGS) -o $(BUILD)/deps-probe -xc - $(LDLIBS)

deps:
	@mkdir -p $(BUILD) && scripts/deps install

check-deps:
	@mkdir -p $(BUILD) && scripts/deps check

# In `make deps test`, nothing compiles until the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))
