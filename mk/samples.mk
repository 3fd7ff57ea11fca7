# The samples are assembled into this object.
$(BUILD)/config/samples.o: $(shell find samples -type f)
