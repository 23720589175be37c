# The C++ programs need the whole library, and a C++ library for their platform.
CXX_HEADER_USERS := $(call programs,cxx_scopes cxx_places cxx_places-plain cxx_places-frameless)
flags.cxx_scopes := -fno-exceptions -fno-rtti -nostdinc++ -Wl,--as-needed
flags.cxx_places-plain := -O0
flags.cxx_places-frameless := -O0 -fomit-frame-pointer
flags.cxx_macros := -Werror -Wpedantic
$(CXX_HEADER_USERS): $(PLAIN_LIBRARY)
test-mutex: $(if $(filter host,$(COMPONENTS)),$(if $(findstring musl,$(CXX)),, \
    $(CXX_HEADER_USERS) $(PROGRAMS)/cxx_macros.o))

# Clang must warn of the lines that are marked, and of nothing in the C++ header.
.PHONY: check-annotations
ANALYSE_LOCKS := clang-22 -Iinclude -fsyntax-only -Wall -Wextra -Wthread-safety
check-annotations: ## Check the thread-safety annotations with clang
	@for language in c c++; do \
	    marked=$$(grep -n 'WRONG \*/' tests/mutex/programs/annotated.c | cut -d: -f1); \
	    warned=$$($(ANALYSE_LOCKS) -x$$language tests/mutex/programs/annotated.c 2>&1 | \
	        grep -E ': (warning|error)' | cut -d: -f2); \
	    [ "$$marked" = "$$warned" ] || { echo "$$language: warned of lines" $$warned; exit 1; }; done
	@for level in -O0 -O2; do \
	    $(ANALYSE_LOCKS) -std=c++17 -Werror $$level tests/mutex/programs/cxx_scopes.cpp || exit; done

BENCHMARKS += mutex
flags.mutex := -DNDEBUG $(call if_installed,nsync_mu.h,-DWITH_NSYNC -lnsync) \
    $(call if_installed,absl/synchronization/mutex.h,-DWITH_ABSL -labsl_synchronization -labsl_base \
        -labsl_spinlock_wait -labsl_raw_logging_internal)
flags.mutex-all := $(if $(LLVM_RUNTIME),-DWITH_LLVM $(LLVM_RUNTIME))
flags.mutex-no_tls := -DSETTING='", with TLS=none"' -DPAIR_TARGET=1.25
flags.mutex-shared := -DSETTING='", in a shared object"' -DPAIR_TARGET=1
$(call programs,mutex-all mutex-shared.so): $(MEASURE) $(LIBRARY)
$(PROGRAMS)/mutex-no_tls: $(MEASURE) $(BUILD)/no-tls/libsancommon.a
$(BUILD)/no-tls/libsancommon.a: FORCE
	@$(MAKE) -s library BUILD=$(@D) TLS=none
# The shared object has all the code, and main too.
$(PROGRAMS)/mutex-shared: $(PROGRAMS)/mutex-shared.so
	$(CC) $(abspath $<) -o $@

bench-mutex: $(call programs,mutex-all mutex-no_tls mutex-shared)
	@$< && $(PROGRAMS)/mutex-no_tls pair && $(PROGRAMS)/mutex-shared pair
