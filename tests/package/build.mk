# Checks of the library as others get it and link it. They choose their own compilers.

PACKAGE := $(BUILD)/package
# Slowest first, so that a parallel make ends evenly.
PACKAGE_CHECKS := $(addprefix check-package-,clone archive lto amalgamation headers links tsan plugin)
.PHONY: check-package check-package-short check-size $(PACKAGE_CHECKS)
check-package-short: $(filter-out %-clone %-lto,$(PACKAGE_CHECKS)) ## The same, less two whole builds
check-package: $(PACKAGE_CHECKS) ## Install, vendor and link the library in each promised way

check-size: $(LIBRARY) ## Print what the library adds to a program, by component
	@CC='$(CC)' tests/package/check-size $(LIBRARY) $(PACKAGE)/size

USER_WARNINGS := -Wall -Wextra -Wpedantic -Wconversion -Wundef -Werror
USER_FLAGS := -O2 -g -Iinclude -pthread $(USER_WARNINGS) -Wshadow
# Takes a name, and a compiler with its flags and our archive or object.
run_workout = $(2) $(USER_FLAGS) -o $(PACKAGE)/$(1) && timeout 60 $(PACKAGE)/$(1)
WORKOUT := tests/package/workout.c

$(PACKAGE_CHECKS): | $(PACKAGE)/
$(PACKAGE)/:
	@mkdir -p $@

check-package-clone check-package-archive: check-package-%:
	tests/package/check-install $*

# Each is a compiler and a language, with commas for spaces.
comma := ,
LANGUAGES := $(foreach compiler,gcc clang-22,$(compiler),-xc,-std=c11 $(compiler),-xc,-std=c2x) \
    g++,-xc++,-std=c++17 clang++-22,-xc++,-std=c++17
define check_language
printf '#include "%s"\ntypedef int not_empty;\n' $(ONE_FILE)/sancommon.h | $(1) $(USER_FLAGS) -fsyntax-only -
$(1) $(USER_FLAGS) -fsyntax-only $(HEADER_USERS)
$(call run_workout,macros,$(1) tests/package/macros.c -xnone $(LIBRARY))

endef
ONE_FILE := $(BUILD)/amalgamation
HEADER_USERS := $(patsubst include/sancommon/%.h,$(PACKAGE)/headers/%.c,$(wildcard include/sancommon/*.h))
$(PACKAGE)/headers/%.c:
	@mkdir -p $(@D)
	@printf '#include <sancommon/$*.h>\ntypedef int not_empty;\n' > $@

check-package-headers: $(LIBRARY) $(HEADER_USERS) $(ONE_FILE)/sancommon.h
	$(foreach language,$(LANGUAGES),$(call check_language,$(subst $(comma), ,$(language))))

check-package-links: $(LIBRARY)
	tests/package/check-names $(LIBRARY)
	tests/ports/check-symbols $(LIBRARY) glibc
	$(call run_workout,gc,gcc $(WORKOUT) $(LIBRARY) -Xlinker --gc-sections $(LINK_FLAGS))
	$(call run_workout,static,gcc $(WORKOUT) $(LIBRARY) -static -Xlinker --gc-sections $(LINK_FLAGS))
	$(call run_workout,gcc-lto,gcc -flto $(WORKOUT) $(LIBRARY) $(LINK_FLAGS))
	$(call run_workout,lld-lto,clang-22 -flto -fuse-ld=lld $(WORKOUT) $(LIBRARY) -Xlinker --gc-sections $(LINK_FLAGS))

LTO_CC ?= gcc
LTO_AR ?= gcc-ar
check-package-lto:
	+$(MAKE) library BUILD=$(PACKAGE)/lto CC='$(LTO_CC)' AR=$(LTO_AR) CFLAGS='-O2 -flto'
	$(call run_workout,all-lto,$(LTO_CC) -flto=auto $(WORKOUT) $(PACKAGE)/lto/libsancommon.a -Xlinker --gc-sections)

# The last object is optimized, so that one component's code is inlined into another's.
check-package-amalgamation: $(ONE_FILE)/sancommon.c $(PACKAGE)/plugin_host
	clang-22 $(USER_WARNINGS) -std=c11 -fsyntax-only $<
	aarch64-linux-gnu-gcc $(USER_WARNINGS) -c $< -o $(PACKAGE)/aarch64.o
	aarch64-linux-gnu-gcc $(USER_FLAGS) $(WORKOUT) $(PACKAGE)/aarch64.o -o $(PACKAGE)/aarch64
	timeout 60 qemu-aarch64 -L /usr/aarch64-linux-gnu $(PACKAGE)/aarch64
	musl-gcc $(USER_WARNINGS) -DSCI_TLS=0 -c $< -o $(PACKAGE)/musl.o
	$(call run_workout,musl,musl-gcc $(WORKOUT) $(PACKAGE)/musl.o $(LINK_FLAGS))
	gcc $(USER_WARNINGS) -O2 -fPIC -c $< -o $(PACKAGE)/sancommon.o
	$(call run_workout,one-file,gcc $(WORKOUT) $(PACKAGE)/sancommon.o)
	$(call check_plugin,one-file.so,$(PACKAGE)/sancommon.o)

define check_tsan
$(call run_workout,tsan,$(1) -fsanitize=thread $(WORKOUT) $(LIBRARY))
! timeout 60 $(PACKAGE)/tsan race 2> $(PACKAGE)/race.log
grep -q "Location is global 'unguarded_count'" $(PACKAGE)/race.log
$(1) -c tests/package/last_destructor.c $(USER_FLAGS) -o $(PACKAGE)/last_destructor.o
$(call run_workout,tsan,$(1) -fsanitize=thread $(PACKAGE)/last_destructor.o $(LIBRARY))

endef
check-package-tsan: export TSAN_OPTIONS := halt_on_error=1
check-package-tsan: $(LIBRARY)
	$(foreach compiler,gcc clang-22,$(call check_tsan,$(compiler)))

$(PACKAGE)/plugin_host: tests/package/plugin_host.c | $(PACKAGE)/
	gcc $(USER_FLAGS) $< -o $@

# Takes a file name, and flags that link the whole library.
define check_plugin
gcc $(USER_FLAGS) -fPIC -shared tests/package/plugin.c $(2) -o $(PACKAGE)/$(1)
tests/package/check-names $(PACKAGE)/$(1)
timeout 60 $(PACKAGE)/plugin_host $(abspath $(PACKAGE)/$(1))
endef
check-package-plugin: $(LIBRARY) $(PACKAGE)/plugin_host
	$(call check_plugin,plugin.so,-Xlinker --whole-archive $(LIBRARY) -Xlinker --no-whole-archive)
