$(BUILD)/tests/bench/jit: $(BUILD)/tests/bench/jit.o $(BENCH_SUPPORT) $(LIBRARY)
	$(CC) $(CFLAGS) -pthread $^ $(LDFLAGS) -o $@

bench-jit: $(BUILD)/tests/bench/jit
	@$<
