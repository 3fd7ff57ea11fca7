# The web page's style and script are assembled into this object.
$(BUILD)/report/page/page.o: $(wildcard $(addprefix report/page/*.,css html js))

.PHONY: browser-test pictures browser-tools bench-commands
browser-tools: $(PROGRAM)
	@scripts/install-packages python3 chromium fonts-dejavu-core

browser-test: browser-tools
	python3 -B tests/report/page_browser.py $(PROGRAM)

pictures: browser-tools
	PYTHONPATH=tests/report python3 -B scripts/take-pictures.py $(PROGRAM) docs/images

BENCHMARKS += bench-commands
bench-commands: bench-tools test-fixtures
	@python3 -B bench/commands.py $(PROGRAM) $(STANDIN) --only '$(ONLY)'
