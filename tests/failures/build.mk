NO_MALLOC := $(BUILD)/tests/programs/no_malloc
test-failures: $(NO_MALLOC) $(addprefix $(BUILD)/tests/programs/,report_alpha.so jit_placed.o \
    jit_module.o)

# The tests look for their own frames and lines.
$(BUILD)/tests/failures/%.o: FILE_FLAGS := -g -fno-optimize-sibling-calls

$(NO_MALLOC).o: tests/programs/no_malloc.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -O0 -g -fno-builtin $(DEPFLAGS) -c $< -o $@

$(NO_MALLOC): $(NO_MALLOC).o $(PLAIN_LIBRARY)
	$(CC) -pthread $^ -o $@

$(BUILD)/tests/programs/jit_placed.o: $(BUILD)/tests/programs/jit_module.o
	objcopy --change-section-address .text.compiled_first=0x10000 \
	    --change-section-address .text.compiled_second=0x11000 $< $@
