BENCHMARKS += mutex
$(PROGRAMS)/mutex: $(MEASURE) $(LIBRARY)
flags.mutex := -DNDEBUG $(call if_installed,nsync_mu.h,-DWITH_NSYNC -lnsync) \
    $(call if_installed,absl/synchronization/mutex.h,-DWITH_ABSL -labsl_synchronization) \
    $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
bench-mutex: $(PROGRAMS)/mutex
	@$<
