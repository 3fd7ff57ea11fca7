.PHONY: deps
deps:
	@scripts/install-packages gcc libc6-dev libyaml-dev libsqlite3-dev libjansson-dev \
		libexpat1-dev libcmocka-dev sqlite3

# In `make deps test`, nothing compiles until the packages are there.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))
