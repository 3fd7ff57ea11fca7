# It runs sshd in the namespaces of `make interop`, so it needs root.
BENCHMARKS += bench-ssh

.PHONY: bench-ssh
bench-ssh: bench-tools test-fixtures
	@if [ "$$(id -u)" = 0 ] && [ -x /usr/sbin/sshd ]; then \
		TESTBED_HOSTS=10 tests/interop/testbed python3 bench/ssh.py $(abspath $(PROGRAM)); \
	else echo "As root, and with sshd installed, this times import ssh and remote streams too."; fi
