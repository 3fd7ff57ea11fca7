# The kernels. `make NVCC=` builds without them, as a machine that has no nvcc does.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# Machine code for each generation that nvcc knows, and PTX for those to come.
CUDA_ARCHITECTURES ?= -arch=all-major
NVCC_FLAGS := -I. -Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings)
KERNEL_HEADERS := $(wildcard cuda/kernels/*.h) engine/layout.h
FATBIN := $(BUILD)/cuda/kernels/device.fatbin
IMAGE := $(BUILD)/cuda/kernels/image.o
# Named for the choice, so that installing nvcc later rebuilds the image.
IMAGE_CHOICE := $(BUILD)/cuda/kernels/$(if $(NVCC),with,without).nvcc

$(FATBIN): cuda/kernels/device.cu $(KERNEL_HEADERS) | $(AFTER_DEPS)
	@mkdir -p $(@D) && echo "nvcc $<"
	@$(NVCC) $(NVCC_FLAGS) $(CUDA_ARCHITECTURES) --threads 2 -Xfatbin -compress-all -fatbin -o $@ $<

$(IMAGE_CHOICE):
	@mkdir -p $(@D) && rm -f $(@D)/*.nvcc && touch $@
	@$(if $(NVCC),,echo "no nvcc: GPU checks are left out of this build")

$(IMAGE): $(IMAGE_CHOICE) $(if $(NVCC),$(FATBIN))
$(IMAGE): private DEFINES += $(if $(NVCC),-DKERNEL_FATBIN='"$(FATBIN)"')

# The stand-in driver. It is never sanitized, since it has whole GPUs' worth of kernels to run.
STANDIN := $(BUILD)/tests/standin
STANDIN_SOURCES := $(wildcard tests/standin/*.c) cuda/kernels/host.c
test-fixtures: $(STANDIN)/libcuda.so.1

$(STANDIN)/libcuda.so.1: $(STANDIN_SOURCES) tests/standin/standin.h cuda/driver.h $(KERNEL_HEADERS) \
		| $(AFTER_DEPS)
	@mkdir -p $(@D) && echo "cc $@"
	@$(CC) $(DEFINES) $(WARNINGS) -O2 -g1 -fPIC -shared -Wl,-Bsymbolic -Dfmaf=standin_fmaf \
		-o $@ $(STANDIN_SOURCES) -lm
	@ln -sf libcuda.so.1 $(STANDIN)/libnvidia-ml.so.1
