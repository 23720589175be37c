# One for each kind of symbol hash table.
COUNTING_MALLOCS := $(call programs,counting_malloc-gnu.so counting_malloc-sysv.so)
test-host: $(COUNTING_MALLOCS) $(PROGRAMS)/allocates_once
$(COUNTING_MALLOCS): $(PLAIN_LIBRARY)
flags.counting_malloc-gnu := -DNAME='"gnu"' -Wl,--hash-style=gnu,-Bsymbolic
flags.counting_malloc-sysv := -DNAME='"sysv"' -Wl,--hash-style=sysv,-Bsymbolic
tidy/tests/host/programs/counting_malloc.c: FILE_FLAGS := -DNAME='""'
# Otherwise a function's address may be that of a stub in the program.
$(BUILD)/tests/host/real.o: FILE_FLAGS := -fPIC

HOST_SCENARIOS := $(call programs,hooked hooked-unoptimized signalled-guest ending stopping)
test-host: $(HOST_SCENARIOS) $(call programs,signalled-alone host_tls_plugin.so)
# A sanitizer would fight them for malloc and the signals, but their lines can be counted.
HOST_COVERAGE := $(filter -fprofile%,$(INSTRUMENTATION))
$(HOST_SCENARIOS): $(if $(HOST_COVERAGE),$(TEST_LIBRARY),$(PLAIN_LIBRARY))
$(HOST_SCENARIOS): private TEST_LIBS += $(HOST_COVERAGE)
flags.hooked := -fno-builtin -fno-inline -Wl,-rpath,'$$ORIGIN'
flags.hooked-unoptimized := -O0
flags.signalled := -lm -Wl,-z,now
flags.signalled-guest := -DGUEST

BENCHMARKS += world
$(PROGRAMS)/world: $(MEASURE) $(LIBRARY)
flags.world := $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
bench-world: $(PROGRAMS)/world
	@$<

BENCHMARKS += host
$(call programs,host host-shared.so): $(LIBRARY) tests/bench/measure.c
$(PROGRAMS)/host-no_tls: $(BUILD)/no-tls/libsancommon.a tests/bench/measure.c
flags.host-shared := -DVARIANT='"from a shared object"' -DTARGET=0
flags.host-no_tls := -DVARIANT='"with TLS=none"' -DTARGET=8
bench-host: $(call programs,host host-shared.so host-no_tls)
	@$<; $<-no_tls; env LD_PRELOAD=$(abspath $<)-shared.so true
