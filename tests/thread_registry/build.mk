REGISTRY_PROGRAMS := $(call programs,$(addprefix registry_,host plugin.so tls_plugin.so thread_local static))
test-thread_registry: $(REGISTRY_PROGRAMS)
$(REGISTRY_PROGRAMS): $(PLAIN_LIBRARY)
flags.registry_host := -fno-builtin
flags.registry_static := -static

BENCHMARKS += registry
$(PROGRAMS)/registry: $(MEASURE) $(LIBRARY)
$(PROGRAMS)/registry-no_tls: $(MEASURE) $(BUILD)/no-tls/libsancommon.a
flags.registry := $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
flags.registry-no_tls := -DWITHOUT_TLS
bench-registry: $(call programs,registry registry-no_tls)
	@$< && $<-no_tls
