MUTEX_PEERS := $(call if_installed,nsync_mu.h,-DWITH_NSYNC -lnsync) \
    $(call if_installed,absl/synchronization/mutex.h,-DWITH_ABSL -labsl_synchronization) \
    $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))

$(BUILD)/tests/bench/mutex: tests/bench/mutex.cpp $(BENCH_SUPPORT) $(LIBRARY)
	$(CXX) -std=c++17 -DNDEBUG -Iinclude $(WARNINGS) $(CXXFLAGS) -pthread $^ $(MUTEX_PEERS) -o $@

bench-mutex: $(BUILD)/tests/bench/mutex
	@$<
