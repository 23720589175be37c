# One seed for each mangled name in the tests.
$(BUILD)/seeds/demangle: $(wildcard tests/demangle/*.c)
	@rm -rf $@ && mkdir -p $@
	@grep -oh '"_Z[^"]*' $^ | awk '{ f = "$@/" NR; printf "%s", substr($$0, 2) > f; close(f) }'

fuzz-demangle: FUZZ_FLAGS := -max_len=2048
