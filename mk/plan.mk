.PHONY: demo bench-tools bench-plan

# On a store of its own, so that it leaves nothing held in the real one.
demo: $(PROGRAM)
	@rm -f $(BUILD)/demo.db $(BUILD)/demo.db-journal
	$(PROGRAM) plan samples/this-machine.yaml --db $(BUILD)/demo.db
	@# A held plan would keep the GPU from every other store.
	@$(PROGRAM) release this-machine --db $(BUILD)/demo.db
	@echo; echo 'Until `make install`, type $(PROGRAM) for dpengine. `dpengine init --list` has more to try.'

# What benchmarks that use bench/measure.py need.
bench-tools: $(PROGRAM)
	@scripts/install-packages python3 time

BENCHMARKS += bench-plan
bench-plan: bench-tools
	@python3 bench/plan.py $(PROGRAM)
