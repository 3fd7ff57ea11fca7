# The kernels. `make NVCC=` builds without them, as a machine that has no nvcc does.
NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))
# Machine code for each generation that nvcc knows, and PTX for those to come.
CUDA_ARCHITECTURES ?= -arch=all-major
NVCC_FLAGS := -I. -Wno-deprecated-gpu-targets $(if $(WERROR),-Werror all-warnings)
KERNEL_HEADERS := $(wildcard cuda/kernels/*.h) engine/layout.h
FATBIN := $(BUILD)/cuda/kernels/device.fatbin
IMAGE := $(BUILD)/cuda/kernels/image.o
IMAGE_CHOICE := $(BUILD)/cuda/kernels/nvcc-used

$(FATBIN): cuda/kernels/device.cu $(KERNEL_HEADERS) | $(AFTER_DEPS)
	@mkdir -p $(@D) && echo "nvcc $<"
	@$(NVCC) $(NVCC_FLAGS) $(CUDA_ARCHITECTURES) --threads 2 -Xfatbin -compress-all -fatbin -o $@ $< || \
		{ echo "help: \`make NVCC=\` builds without GPU checks"; exit 1; }

# Installing nvcc later rebuilds the image. Merely not finding it, as under sudo, does not.
.PHONY: choose-image
$(IMAGE_CHOICE): $(if $(or $(NVCC),$(filter command,$(origin NVCC))),choose-image)
	@mkdir -p $(@D) && choice=$(if $(NVCC),yes,no) && \
		{ grep -qsx $$choice $@ || echo $$choice >$@; }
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

# Everything that needs a real GPU, gathered in one folder. Its programs have all their libraries
# but libc inside them, so the folder can be copied to a machine that has only a driver.
GPU_BUNDLE := $(BUILD)/gpu-bundle
GPU_BUNDLE_LIBS ?= -Wl,-Bstatic $(filter-out -ldl -lm -pthread,$(LDLIBS)) -Wl,-Bdynamic -ldl -lm -pthread
in_bundle = $(patsubst tests/gpu/%$(1),$(GPU_BUNDLE)/%$(2),$(wildcard tests/gpu/*$(1)))

.PHONY: gpu-test gpu-bundle check-declarations check-kernels
gpu-test: gpu-bundle
	@$(GPU_BUNDLE)/run

gpu-bundle: $(GPU_BUNDLE)/run $(GPU_BUNDLE)/dpengine $(call in_bundle,.c,) $(call in_bundle,.cu,) \
	$(call in_bundle,.sh,.sh)

$(GPU_BUNDLE)/dpengine: $(CLI_OBJECTS) $(LIBRARY)
$(call in_bundle,.c,): $(GPU_BUNDLE)/%: $(BUILD)/tests/gpu/%.o $(BUILD)/cli/out_of_memory.o $(LIBRARY)
$(GPU_BUNDLE)/dpengine $(call in_bundle,.c,):
	@mkdir -p $(@D) && echo "link $@"
	@$(LINK) -o $@ $^ $(GPU_BUNDLE_LIBS)

$(call in_bundle,.cu,): $(GPU_BUNDLE)/%: tests/gpu/%.cu tests/cuda/span_cases.h $(KERNEL_HEADERS)
	@mkdir -p $(@D) && echo "nvcc $<"
	@$(or $(NVCC),$(error the GPU tests need nvcc)) $(NVCC_FLAGS) $(CUDA_ARCHITECTURES) \
		-Xcompiler -static-libstdc++,-static-libgcc -o $@ $<

$(GPU_BUNDLE)/run $(call in_bundle,.sh,.sh): $(GPU_BUNDLE)/%: tests/gpu/%
	@install -D $< $@

# NVIDIA's own headers, from its Python packages.
NVIDIA_HEADERS := $(BUILD)/nvidia-headers
$(NVIDIA_HEADERS)/ready:
	python3 -m venv $(@D)
	$(@D)/bin/pip install -q --no-deps --target $(@D) nvidia-nvml-dev==13.0.87 nvidia-cuda-runtime==13.0.96
	@touch $@

check-declarations: $(NVIDIA_HEADERS)/ready
	@$(CC) $(DEFINES) -DWITH_NVIDIA_HEADERS -isystem $(NVIDIA_HEADERS)/nvidia/cu13/include \
		-fsyntax-only tests/cuda/declarations.c
	@echo "cuda/driver.h agrees with cuda.h and nvml.h"

check-kernels:
	@$(if $(NVCC),tests/cuda/check-kernels $(NVCC),echo "no nvcc: the kernels' code is not checked")

BENCHMARKS += bench-checks
.PHONY: bench-checks
bench-checks: bench-tools $(STANDIN)/libcuda.so.1
	@python3 bench/checks.py $(PROGRAM) $(STANDIN)
