.PHONY: bench-packing
BENCHMARKS += bench-packing

# DATA is the folder of the public traces; docs/packing.md says where they are published.
bench-packing: bench-tools
	@python3 bench/packing.py $(PROGRAM) $(DATA)
