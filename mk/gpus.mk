# It needs root and what `make interop` installs, and is left out until that is there.
BENCHMARKS += bench-gpus
.PHONY: bench-gpus

GPUS_BENCH = TESTBED_HOSTS=10 PYTHONDONTWRITEBYTECODE=1 tests/interop/testbed \
	$(PEERS)/python/bin/python bench/gpus.py $(abspath $(PROGRAM) $(STANDIN))

bench-gpus: bench-tools test-fixtures
	@$(if $(wildcard $(PEERS)/installed),$(GPUS_BENCH),echo "After make interop, this times gpus.")
