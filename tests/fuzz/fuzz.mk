## fuzz: run each libFuzzer target for FUZZ_SECONDS
#
# A target is tests/fuzz/fuzz_NAME.c. It starts from the
# folder FUZZ_SEEDS_NAME, or tests/fuzz/seeds/NAME, and keeps its corpus and findings in $(BUILD)/fuzz.

FUZZ_SECONDS ?= 5
FUZZ_NAMES ?= $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_CFLAGS = -O1 -g -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
FUZZ_OPTIONS_settings = -max_len=4096
FUZZ_OPTIONS_bucket = -max_len=16384
FUZZ_SEEDS_bucket = tests/data/bucket-v1
FUZZ_OPTIONS_wal_log = -max_len=16384
FUZZ_OPTIONS_wal_checkpoint = -max_len=8192

.PHONY: fuzz
fuzz:
	@$(MAKE) $(JOBS) --silent --output-sync BUILD=$(BUILD)/fuzz CC=clang CFLAGS='$(FUZZ_CFLAGS)' \
		$(FUZZ_NAMES:%=run-fuzzer/%)

$(BUILD)/fuzz_%: $(BUILD)/tests/fuzz/fuzz_%.o $(call objects,contrib/postgres/*.c) $(INTERNAL)
	$(LINK) -fsanitize=fuzzer $^ $(LIBRARY_LIBS) -o $@

run-fuzzer/%: $(BUILD)/fuzz_%
	mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -artifact_prefix=$<- $(FUZZ_OPTIONS_$*) \
		$<.corpus $(or $(FUZZ_SEEDS_$*),$(wildcard tests/fuzz/seeds/$*)) 2>$<.log || { tail -n 60 $<.log; exit 1; }
	echo "fuzz_$*: $$(tail -n 1 $<.log)"
