RUNTIME_PROGRAMS := $(addprefix $(BUILD)/tests/programs/, \
    counting_malloc_gnu.so counting_malloc_sysv.so allocates_once lone_thread)
test-runtime: $(RUNTIME_PROGRAMS)

# One for each kind of symbol hash table. Built from source, so that no sanitizer is preloaded.
$(BUILD)/tests/programs/counting_malloc_%.so: tests/programs/counting_malloc.c src/runtime/real.c \
    src/platform/linux-libc/next_function.c src/platform/linux-libc/link_map.c
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -O2 -DNAME='"$*"' -fPIC -shared -Wl,--hash-style=$*,-Bsymbolic $^ -o $@

$(BUILD)/tests/programs/allocates_once: tests/programs/allocates_once.c
	@mkdir -p $(@D)
	$(CC) -O2 $< -o $@

# Not instrumented: ThreadSanitizer holds signals back.
$(BUILD)/tests/programs/lone_thread: tests/programs/lone_thread.c $(PLAIN_LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -O2 -g $^ -o $@

$(BUILD)/tests/runtime/profile.o: FILE_FLAGS := -g
tidy/tests/programs/counting_malloc.c: FILE_FLAGS := -DNAME='""'
