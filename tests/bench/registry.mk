$(BUILD)/tests/bench/registry: tests/bench/registry.cpp $(BENCH_SUPPORT) $(LIBRARY)
	$(CXX) -std=c++17 -Iinclude $(WARNINGS) $(CXXFLAGS) -pthread $^ \
	    $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME)) -o $@

bench-registry: $(BUILD)/tests/bench/registry
	@$<
