# The web page's style and script are assembled into this object.
$(BUILD)/report/page/page.o: $(wildcard $(addprefix report/page/*.,css html js))
