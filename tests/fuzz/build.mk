# Each NAME.c here is a libFuzzer target. Its NAME.mk makes the folder $(BUILD)/seeds/NAME from
# files that the build makes, and may set FUZZ_FLAGS for fuzz-NAME.

FUZZ_CC ?= clang-22
FUZZ_SECONDS ?= 600
FUZZERS := $(basename $(notdir $(filter-out %/build.mk,$(wildcard tests/fuzz/*.mk))))
FUZZ_CFLAGS := -O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all
FUZZ_LIBRARY := $(BUILD)/fuzz/libsancommon.a

$(FUZZ_LIBRARY): FORCE
	@$(MAKE) -s library BUILD=$(@D) CC=$(FUZZ_CC) CFLAGS='$(FUZZ_CFLAGS)'

$(FUZZERS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: tests/fuzz/%.c $(FUZZ_LIBRARY)
	$(FUZZ_CC) $(TEST_FLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer $(filter %.c,$^) $(FUZZ_LIBRARY) -o $@

.PHONY: fuzz $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%) ## Fuzz each parser for FUZZ_SECONDS; fuzz-NAME fuzzes one
$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/% $(BUILD)/seeds/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=1024 -artifact_prefix=$<. \
	    $(FUZZ_FLAGS) $<.corpus $(BUILD)/seeds/$* > $<.log 2>&1 || { tail -n 60 $<.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $<.log)"

include $(FUZZERS:%=tests/fuzz/%.mk)
