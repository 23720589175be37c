REGISTRY_PROGRAMS := $(call programs,$(addprefix registry_,host plugin.so tls_plugin.so thread_local static))
test-thread_registry: $(REGISTRY_PROGRAMS)
$(REGISTRY_PROGRAMS): $(PLAIN_LIBRARY)
flags.registry_host := -fno-builtin
flags.registry_static := -static

BENCHMARKS += registry
$(PROGRAMS)/registry: $(MEASURE) $(LIBRARY)
flags.registry := $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
bench-registry: $(PROGRAMS)/registry
	@$<
