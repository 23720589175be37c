# Each format string in the built library is a seed.
fuzz_bytes.printf := 256
$(BUILD)/seeds/printf: $(LIBRARY)
	@mkdir -p $@
	@strings $< | grep '%[0-9.*]*[a-z]' | sort -u | head -n 200 | split -l 1 - $@/
	@echo '%-+#012.7f %hhd %*.*s %llx %%' > $@/all

BENCHMARKS += printf
$(PROGRAMS)/printf: $(MEASURE) $(LIBRARY)
flags.printf := -fno-builtin $(call if_installed,stb/stb_sprintf.h,-DWITH_STB)
bench-printf: $(PROGRAMS)/printf
	@$<
