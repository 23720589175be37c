# The tests look for their own frames and lines. So do the soak's.
$(BUILD)/tests/failures/%.o $(BUILD)/tests/soak/%.o $(BUILD)/tests/profile/%.o: \
    FILE_FLAGS := -g -fno-optimize-sibling-calls

test-failures: $(call programs,no_malloc no_malloc.o report_plugin-alpha.so jit_placed.o jit_module.o)
$(PROGRAMS)/no_malloc: $(PLAIN_LIBRARY)
flags.no_malloc := -O0 -fno-builtin

$(BUILD)/tests/soak/soak: $(call objects_in,tests/soak) $(BUILD)/tests/support/child.o $(TEST_LIBRARY)
	$(CC) $(CFLAGS) -pthread $^ $(LDFLAGS) -o $@

SOAK_SECONDS ?= 600
.PHONY: soak
soak: ## Mix threads, signals, fork, dlopen, generated code and reports for SOAK_SECONDS
soak: $(BUILD)/tests/soak/soak $(patsubst %,$(PROGRAMS)/report_plugin-%.so,first other third)
	@$< $(SOAK_SECONDS)
