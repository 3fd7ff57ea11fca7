# Every tests/fuzz/NAME_fuzz.c is a libFuzzer target, run under the sanitizers.
#
#     make fuzz                          each in turn, for five minutes
#     make fuzz ONLY=request SECONDS=20  those whose name contains the text
#
# A target starts from the files in tests/fuzz/seeds/NAME/ and those named in FUZZ_SEEDS_NAME, and
# uses tests/fuzz/NAME.dict if there is one. Its corpus and findings stay in $(BUILD)/fuzz/.
FUZZ_SECONDS := $(if $(filter command line,$(origin SECONDS)),$(SECONDS),300)
FUZZ_NAMES := $(patsubst tests/fuzz/%_fuzz.c,%,$(sort $(wildcard tests/fuzz/*$(ONLY)*_fuzz.c)))
FUZZ_BUILD := $(BUILD)/fuzz
FUZZ_CFLAGS := -O1 -g1 -fsanitize=fuzzer-no-link -DFUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION

FUZZ_SEEDS_request := $(wildcard samples/*.yaml)
FUZZ_SEEDS_cluster := $(wildcard samples/clusters/*.yaml)
FUZZ_SEEDS_init := $(wildcard samples/models/*.json tests/fuzz/seeds/model_config/*)
FUZZ_SEEDS_yaml := $(FUZZ_SEEDS_request) $(wildcard tests/fuzz/seeds/request/*)

.PHONY: fuzz
fuzz:
	@test -n "$(FUZZ_NAMES)" || { echo "no fuzz target's name contains '$(ONLY)'"; exit 2; }
	@scripts/install-packages clang libclang-rt-dev
	@$(MAKE) $(FUZZ_NAMES:%=$(FUZZ_BUILD)/tests/fuzz/%_fuzz) BUILD=$(FUZZ_BUILD) CC=clang \
		SANITIZE=1 CFLAGS='$(FUZZ_CFLAGS)'
	@for name in $(FUZZ_NAMES); do $(MAKE) fuzz-run-$$name || exit; done

$(BUILD)/tests/fuzz/%_fuzz: $(BUILD)/tests/fuzz/%_fuzz.o $(BUILD)/tests/support/out_of_memory.o \
		$(LIBRARY)
	@$(LINK) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

fuzz-run-%:
	@mkdir -p $(FUZZ_BUILD)/corpus/$* && echo "fuzz $* for $(FUZZ_SECONDS) s"
	@for seed in $(wildcard tests/fuzz/seeds/$*/*) $(FUZZ_SEEDS_$*); do \
		cp $$seed $(FUZZ_BUILD)/corpus/$*/; done
	@$(FUZZ_BUILD)/tests/fuzz/$*_fuzz $(FUZZ_BUILD)/corpus/$* -max_total_time=$(FUZZ_SECONDS) \
		-max_len=4096 -timeout=60 -artifact_prefix=$(FUZZ_BUILD)/$*- \
		$(addprefix -dict=,$(wildcard tests/fuzz/$*.dict)) >$(FUZZ_BUILD)/$*.log 2>&1 || \
		{ tail -n 60 $(FUZZ_BUILD)/$*.log; exit 1; }
	@tail -n 2 $(FUZZ_BUILD)/$*.log
