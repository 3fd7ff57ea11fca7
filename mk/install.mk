PREFIX ?= /usr/local
# Only bash expands the tilde in `make install PREFIX=~/.local`.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
BIN_DIR = $(DESTDIR)$(PREFIX)/bin
SHARE_DIR = $(DESTDIR)$(PREFIX)/share
MAN_PAGE = $(SHARE_DIR)/man/man1/dpengine.1
BASH_COMPLETION = $(SHARE_DIR)/bash-completion/completions/dpengine
ZSH_COMPLETION = $(SHARE_DIR)/zsh/site-functions/_dpengine
ARCHIVE_NAME := dpengine-$(VERSION)
ARCHIVE := $(BUILD)/$(ARCHIVE_NAME).tar.gz
# Listed, not asked of git, so that an unpacked archive can make an archive too.
ARCHIVED := $(FOLDERS) cli tests mk scripts samples Makefile LICENSE pyproject.toml setup.py .ci \
	.clang-format .clang-tidy .gitignore $(wildcard bench docs schemas *.md)

install_tree = find $(1) -type f | xargs -I FILE_PATH install -D -m 644 FILE_PATH "$(2)/FILE_PATH"

.PHONY: install uninstall dist distcheck

$(BUILD)/generated/%: $(PROGRAM)
	@mkdir -p $(@D) && $(PROGRAM) generate $* >$@

docs/commands.md: $(BUILD)/generated/markdown
	cp $< $@

install: $(PROGRAM) $(addprefix $(BUILD)/generated/,man bash zsh)
	install -D -m 755 $(PROGRAM) "$(BIN_DIR)/dpengine"
	install -D -m 644 $(BUILD)/generated/man "$(MAN_PAGE)"
	install -D -m 644 $(BUILD)/generated/bash "$(BASH_COMPLETION)"
	install -D -m 644 $(BUILD)/generated/zsh "$(ZSH_COMPLETION)"
	@$(call install_tree,samples schemas,$(SHARE_DIR)/dpengine)
	@$(call install_tree,LICENSE $(wildcard *.md) docs,$(SHARE_DIR)/doc/dpengine)
	@echo 'Try: dpengine init lab-box | dpengine plan - --dry-run'

# Stores are left alone.
uninstall:
	rm -f "$(BIN_DIR)/dpengine" "$(MAN_PAGE)" "$(BASH_COMPLETION)" "$(ZSH_COMPLETION)"
	rm -rf "$(SHARE_DIR)/dpengine" "$(SHARE_DIR)/doc/dpengine"

# With PKG-INFO, the archive is also a source distribution for pip.
dist:
	@mkdir -p $(BUILD) && $(PACKAGING)/archives.py >$(BUILD)/PKG-INFO
	@tar -czf $(ARCHIVE) --sort=name --owner=0 --group=0 --numeric-owner --exclude=__pycache__ \
		--transform='s,^,$(ARCHIVE_NAME)/,S' $(ARCHIVED) -C $(BUILD) PKG-INFO
	@echo $(ARCHIVE)

distcheck: dist wheel
	@scripts/install-packages python3-venv git
	@scripts/check-install $(ARCHIVE) $(BUILD)/$(ARCHIVE_NAME)-*.whl \
		$(BUILD)/$(ARCHIVE_NAME)-linux-*.tar.gz $(PORTABLE)
