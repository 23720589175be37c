# Each port is built by a make of its own, in $(BUILD)/ports/NAME. That make runs the ordinary
# suites. TRAITS tells it to link them with the stand-in for Criterion, SUITE_SOURCES and
# SUITE_LDFLAGS, and chooses the lines of cannot-run.txt that apply.

ifdef TRAITS
TEST_FLAGS += -Itests/ports
TEST_RUNNER := tests/ports/run-suite $(TRAITS)
CRITERION_LIBS := $(SUITE_LDFLAGS)
# Always linked again, since one set of objects serves for several kinds of program.
$(SUITES:%=$(BUILD)/tests/%/run): $(SUITE_SOURCES:%.c=$(BUILD)/%.o) \
    $(BUILD)/tests/ports/criterion/main.o FORCE
endif

# Slowest first, so that a parallel make ends evenly.
PORTS := aarch64 tls-none musl static musl-static i686 macos-aarch64 macos-x86_64 raw raw-aarch64 bare
.PHONY: check-ports check-ports-short $(PORTS:%=check-port-%)
check-ports-short: $(addprefix check-port-,aarch64 musl i686 raw bare macos-aarch64) ## The six that differ most
check-ports: $(PORTS:%=check-port-%) ## Build every port and test it; check-port-NAME does one

PORT_BUILD = $(BUILD)/ports/$(@:check-port-%=%)
# Reports know the library's static functions by their source files, which -g1 gives.
PORT_CFLAGS := -O1 -g1 -pipe
PORT_MAKE = $(MAKE) BUILD=$(PORT_BUILD) ASSERTIONS=1 CC=gcc CXX=g++ CFLAGS='$(PORT_CFLAGS)'
CHECK_IMPORTS = tests/ports/check-symbols $(PORT_BUILD)/libsancommon.a
CORE_TESTS := test-base test-process test-output test-mutex test-stackdepot test-thread_registry
STACK_TESTS := test-modules test-unwind test-report
CXX_PROGRAMS := registry_thread_local unwind_sampled

# The whole suite without TLS, and then with its threads ending through the macOS port's hook.
check-port-tls-none:
	+$(PORT_MAKE) TLS=none TRAITS=tls-none test
	$(CHECK_IMPORTS) glibc
	+$(PORT_MAKE) TLS=none TRAITS=darwin-hook SUITES='ports/darwin thread_registry' \
	    SUITE_SOURCES='$(DARWIN_LOGIC) tests/ports/darwin/libpthread.c' \
	    SUITE_LDFLAGS='-rdynamic -Wl,--wrap=pthread_create,-z,muldefs' \
	    test-ports/darwin test-thread_registry

# These come first in the link, and so replace their counterparts for Linux.
DARWIN_LOGIC := $(call sources,platform/darwin/thread_events platform/darwin/signal_frame)
$(PROGRAMS)/hooking_plugin.so: src/platform/darwin/thread_events.c $(TEST_LIBRARY)
flags.hooking_plugin := -Wl,-Bsymbolic
test-ports/darwin: $(PROGRAMS)/hooking_plugin.so

check-port-static:
	+$(PORT_MAKE) TRAITS=static SUITE_LDFLAGS='-static -Wl,--eh-frame-hdr' \
	    $(CORE_TESTS) $(STACK_TESTS)
	$(CHECK_IMPORTS) glibc

# Debian's musl has no kernel headers and no C++ library.
MUSL_CC := musl-gcc -Wl,--eh-frame-hdr -idirafter /usr/include \
    -idirafter /usr/include/x86_64-linux-gnu
MUSL_MAKE = $(PORT_MAKE) CC='$(MUSL_CC)' CXX='$(MUSL_CC) -fno-exceptions' \
    $(call without_programs,$(PORT_BUILD),$(CXX_PROGRAMS))

# This build is also the plugin, which musl would refuse to load if it had initial-exec TLS.
check-port-musl:
	+$(MUSL_MAKE) TLS=none TRAITS=musl $(CORE_TESTS) $(STACK_TESTS) test-platform \
	    test-symbolize test-records test-options test-profile test-host
	$(CHECK_IMPORTS) musl

check-port-musl-static:
	+$(MUSL_MAKE) TRAITS=musl,musl-static SUITE_LDFLAGS=-static $(CORE_TESTS) $(STACK_TESTS)

# QEMU's own signature algorithm is far quicker than the architected one.
QEMU := qemu-aarch64 -L /usr/aarch64-linux-gnu
QEMU_WITH_SIGNATURES := $(QEMU) -cpu max,pauth-impdef=on
AARCH64_MAKE = $(PORT_MAKE) CC=aarch64-linux-gnu-gcc CXX=aarch64-linux-gnu-g++ \
    CFLAGS='$(PORT_CFLAGS) -mbranch-protection=pac-ret+b-key'
check-port-aarch64:
	+EMULATOR='$(QEMU_WITH_SIGNATURES)' $(AARCH64_MAKE) TRAITS=qemu,max \
	    $(CORE_TESTS) $(STACK_TESTS) test-demangle test-host
	+EMULATOR='$(QEMU) -cpu cortex-a57' $(AARCH64_MAKE) TRAITS=qemu,cortex-a57 test-unwind

I686_LIBS := /usr/i686-linux-gnu/lib
I686_CC := i686-linux-gnu-gcc -rdynamic -Wl,--dynamic-linker=$(I686_LIBS)/ld-linux.so.2 \
    -Wl,-rpath=$(I686_LIBS),--disable-new-dtags
check-port-i686:
	+$(PORT_MAKE) CC='$(I686_CC)' TRAITS=i686 $(call without_programs,$(PORT_BUILD),registry_thread_local) \
	    SUITES='base process output mutex stackdepot thread_registry demangle ports/reduced' all test

# The suites themselves use libc, so they can bring the wrapper for pthread_create along.
DUTIES := tests/ports/duties.c src/thread_registry/pthread_create.c
NO_REGISTRY_PROGRAMS = $(call without_programs,$(PORT_BUILD),registry_host registry_plugin.so registry_static \
    registry_tls_plugin.so registry_thread_local)
check-port-raw:
	+$(PORT_MAKE) PLATFORM=linux-raw TRAITS=raw \
	    SUITE_SOURCES='$(DUTIES)' SUITE_LDFLAGS=-Wl,--wrap=pthread_create $(NO_REGISTRY_PROGRAMS) \
	    SUITES='base process output mutex stackdepot thread_registry ports/raw' all test
	$(CHECK_IMPORTS) bytes linker
	tests/ports/check-freestanding $(PORT_BUILD)/examples/freestanding

check-port-raw-aarch64:
	+$(AARCH64_MAKE) PLATFORM=linux-raw all
	$(CHECK_IMPORTS) bytes linker
	EMULATOR='$(QEMU)' tests/ports/check-freestanding $(PORT_BUILD)/examples/freestanding

# The other suites need signals, fork, stderr or the system's thread ids, which the board lacks.
BARE_TESTS := @(core|once|lock_@(order|reference|table)|depot_@(limits|model|stored)|lifecycle|model|snapshot)::*
# The library is built as a kernel's code is, with no vector or floating-point registers.
ifeq ($(TRAITS),bare)
$(OBJECTS): private CPPFLAGS += -mgeneral-regs-only
endif
# The test support wraps calls that the board lacks, so the link must drop unused functions.
check-port-bare:
	+$(PORT_MAKE) PLATFORM=bare TRAITS=bare CFLAGS='$(PORT_CFLAGS) -ffunction-sections' \
	    SUITE_SOURCES='tests/ports/bare/board.c $(DUTIES)' $(NO_REGISTRY_PROGRAMS) $(call without_programs,$(PORT_BUILD),suspended_put) \
	    SUITE_LDFLAGS=-Wl,--gc-sections,--wrap=pthread_create TEST_ARGS='"$(BARE_TESTS)"' \
	    SUITES='mutex stackdepot thread_registry ports/bare' test amalgamation
	aarch64-linux-gnu-gcc -ffreestanding -mgeneral-regs-only -Wall -Werror -S -o /dev/null \
	    $(PORT_BUILD)/amalgamation/sancommon.c
	$(CHECK_IMPORTS) bytes linker port
	tests/ports/check-symbols $(PORT_BUILD)/tests/ports/bare/board.o bytes
	objdump -d $(PORT_BUILD)/libsancommon.a $(PORT_BUILD)/tests/ports/bare/board.o >$(PORT_BUILD)/code
	! grep -w syscall $(PORT_BUILD)/code

# Linking every object checks each name against libSystem's.
check-port-macos-aarch64 check-port-macos-x86_64: check-port-macos-%:
	+$(PORT_MAKE) CC='$(ZIG) cc -target $*-macos' AR='$(ZIG) ar' \
	    CFLAGS='$(PORT_CFLAGS) -g0 -Werror' all amalgamation $(PORT_BUILD)/everything.dylib
	$(ZIG) cc -target $*-macos -O0 -Wall -Werror -c $(PORT_BUILD)/amalgamation/sancommon.c \
	    -o $(PORT_BUILD)/sancommon.o
	NM=llvm-nm-22 SYMBOL_PREFIX=_ $(CHECK_IMPORTS) macos

$(BUILD)/everything.dylib: $(OBJECTS)
	$(CC) $(CFLAGS) -shared $^ -o $@

tidy/src/platform/aarch64/%: FILE_FLAGS := --target=aarch64-linux-gnu
tidy/src/platform/i686/%: FILE_FLAGS := --target=i686-linux-gnu
