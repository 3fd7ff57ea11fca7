# It runs sshd in the namespaces of `make interop`, so it needs root.
BENCHMARKS += bench-pool

.PHONY: bench-pool
bench-pool: bench-tools test-fixtures
	@if [ "$$(id -u)" = 0 ] && [ -x /usr/sbin/sshd ]; then \
		TESTBED_HOSTS=2 tests/interop/testbed python3 bench/pool.py $(abspath $(PROGRAM)); \
	else echo "As root, and with sshd installed, this times starts on a pool too."; fi
