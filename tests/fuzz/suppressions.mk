fuzz-suppressions: FUZZ_FLAGS := -max_len=8192
$(BUILD)/seeds/suppressions: tests/runtime/sample.supp
	@mkdir -p $@
	@cp $< $@
