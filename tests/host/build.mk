# One for each kind of symbol hash table.
COUNTING_MALLOCS := $(call programs,counting_malloc-gnu.so counting_malloc-sysv.so)
test-host: $(COUNTING_MALLOCS) $(PROGRAMS)/allocates_once
$(COUNTING_MALLOCS): $(PLAIN_LIBRARY)
flags.counting_malloc-gnu := -DNAME='"gnu"' -Wl,--hash-style=gnu,-Bsymbolic
flags.counting_malloc-sysv := -DNAME='"sysv"' -Wl,--hash-style=sysv,-Bsymbolic
tidy/tests/host/programs/counting_malloc.c: FILE_FLAGS := -DNAME='""'

HOST_SCENARIOS := $(call programs,hooked hooked-unoptimized signalled-guest ending stopping)
test-host: $(HOST_SCENARIOS) $(call programs,signalled-alone host_tls_plugin.so)
$(HOST_SCENARIOS): $(PLAIN_LIBRARY)
flags.hooked := -fno-builtin -fno-inline -Wl,-rpath,'$$ORIGIN'
flags.hooked-unoptimized := -O0
flags.signalled := -lm -Wl,-z,now
flags.signalled-guest := -DGUEST

BENCHMARKS += world
$(PROGRAMS)/world: $(MEASURE) $(LIBRARY)
flags.world := $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
bench-world: $(PROGRAMS)/world
	@$<
