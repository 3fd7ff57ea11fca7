BENCHMARKS += bench-parse bench-limits

.PHONY: bench-parse bench-limits lint-schemas
bench-parse: $(BUILD)/bench/parse
	@$<

bench-limits: bench-tools
	@python3 bench/limits.py $(PROGRAM) '$(ONLY)'

lint: lint-schemas
lint-schemas:
	@scripts/install-packages python3-jsonschema python3-yaml
	@scripts/check-schemas
