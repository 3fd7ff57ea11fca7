C_FILES := $(sort $(shell find $(FOLDERS) cli tests $(wildcard bench) -name '*.[ch]' -o -name '*.cu'))
TIDY_STAMPS := $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES)))
PYTHON_TOOLS := $(BUILD)/lint-tools

.PHONY: lint lint-format lint-tidy lint-structure lint-python format
lint: lint-format lint-tidy lint-structure lint-python

format:
	@clang-format -i $(C_FILES)

lint-format:
	@clang-format --dry-run --Werror $(C_FILES)

lint-tidy: $(TIDY_STAMPS)

$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES))
	@clang-tidy --quiet $< -- $(DEFINES) 2>/dev/null
	@mkdir -p $(@D) && touch $@

lint-structure:
	@CC='$(CC)' python3 -B tests/scripts/check_structure_test.py -q
	@CC='$(CC)' scripts/check-structure.py

$(PYTHON_TOOLS)/ready:
	python3 -m venv $(PYTHON_TOOLS)
	$(PYTHON_TOOLS)/bin/pip install -q ruff==0.14.0 mypy==1.18.2
	@touch $@

lint-python: $(PYTHON_TOOLS)/ready
	@$(PYTHON_TOOLS)/bin/ruff check -q .
	@$(PYTHON_TOOLS)/bin/ruff format -q --check .
	@$(PYTHON_TOOLS)/bin/mypy
