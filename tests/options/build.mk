# These tests look for their own frames.
$(BUILD)/tests/options/stacks.o: FILE_FLAGS := -O1 -g -fno-optimize-sibling-calls -fno-lto
test-options: $(call programs,report_plugin-alpha.so)

$(BUILD)/seeds/options:
	@mkdir -p $@
	@echo 'verbose=yes:top=0x10k:code=-3:format=folded:help=1' > $@/words
	@echo "title = 'a b',path=c;log_path=stdout include=/dev/null # c" > $@/texts

fuzz_bytes.suppressions := 8192
$(BUILD)/seeds/suppressions: tests/options/sample.supp
	@mkdir -p $@ && cp $< $@
