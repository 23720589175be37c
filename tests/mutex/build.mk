BENCHMARKS += mutex
flags.mutex := -DNDEBUG $(call if_installed,nsync_mu.h,-DWITH_NSYNC -lnsync) \
    $(call if_installed,absl/synchronization/mutex.h,-DWITH_ABSL -labsl_synchronization -labsl_base \
        -labsl_spinlock_wait -labsl_raw_logging_internal) \
    $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
flags.mutex-no_tls := -DWITHOUT_TLS
$(PROGRAMS)/mutex: $(MEASURE) $(LIBRARY)
$(PROGRAMS)/mutex-no_tls: $(MEASURE) $(BUILD)/no-tls/libsancommon.a
$(BUILD)/no-tls/libsancommon.a: FORCE
	@$(MAKE) -s library BUILD=$(@D) TLS=none

bench-mutex: $(call programs,mutex mutex-no_tls)
	@echo Mutex; $<; $<-no_tls pair
