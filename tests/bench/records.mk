$(BUILD)/tests/bench/records: tests/bench/records.cpp $(BENCH_SUPPORT) $(LIBRARY)
	$(CXX) -std=c++17 -Iinclude -Itests $(WARNINGS) $(CXXFLAGS) -pthread $^ -o $@

bench-records: $(BUILD)/tests/bench/records
	@$<
