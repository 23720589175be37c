# The checks that run over the whole project, and the packages that they need.

# ---- Debian 12 packages, by what needs them ----

TEST_PACKAGES := gcc g++ libcriterion-dev xz-utils zstd
# clang-tidy reads LLVM's headers in the demangler's benchmark.
LINT_PACKAGES := clang-22 clang-format-14 clang-tidy-14 llvm-22-dev
PORT_PACKAGES := musl-tools gcc-i686-linux-gnu libc6-dev-i386-cross g++-aarch64-linux-gnu \
    libc6-dev-arm64-cross qemu-user
CHECK_PACKAGES := lld-22 llvm-22 libclang-rt-22-dev git cmake pkg-config spin gdb strace libc6-dbg \
    dwz zlib1g-dev libzstd-dev liblzma-dev libunwind-dev libtcc-dev python3
# Hosts and peers, for the long checks and the benchmarks. A node or go from elsewhere will do.
OUTSIDE_PACKAGES = luajit libboost-context-dev valgrind linux-perf heaptrack libnsync-dev \
    libabsl-dev libmimalloc-dev redis-server redis-tools libgoogle-perftools4 \
    libstb-dev openjdk-17-dbg $(if $(shell command -v node),,nodejs) $(if $(shell command -v go),,golang-go)

# zig, which links for macOS, is not in Debian.
ZIG_FOLDER := $(TOOL_CACHE)/zig
ZIG ?= $(or $(shell command -v zig),$(ZIG_FOLDER)/bin/zig)

.PHONY: deps deps-ci deps-all
deps: ## Install what `make test` needs, on Debian
	@tools/install-packages $(TEST_PACKAGES)

deps-ci: ## Install what .ci/run needs
	@tools/install-packages $(TEST_PACKAGES) $(LINT_PACKAGES) $(PORT_PACKAGES) $(CHECK_PACKAGES)
	@command -v micromamba >/dev/null || { echo 'Install micromamba, which fetches zig and other compilers.' >&2; exit 1; }
	@command -v $(ZIG) >/dev/null || micromamba create -q -y -p $(ZIG_FOLDER) -c conda-forge zig=0.15

deps-all: deps-ci ## Install what every check and benchmark needs
	@tools/install-packages $(OUTSIDE_PACKAGES)

# ---- Lint. FILES narrows formatting and clang-tidy to some files. ----

STRICT_WARNINGS := -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes -Wmissing-prototypes \
    -Wundef -Wvla -Wformat=2 -Wwrite-strings -Werror
CLANG_FORMAT ?= clang-format-14
CLANG_TIDY ?= clang-tidy-14
FILES ?= $(shell find include src tests examples -name '*.[ch]' -o -name '*.[ch]pp')
TIDY_FLAGS = $(if $(filter %.cpp,$*),-std=c++17 $(filter-out -std=%,$(TEST_FLAGS)),$(TEST_FLAGS))
# How far the analyzer follows each function's paths. Its own default is 225000.
TIDY_NODES ?= 20000
TIDY_LIMITS := -Xclang -analyzer-config -Xclang max-nodes=$(TIDY_NODES) -fno-caret-diagnostics
# Test programs interpose on libc, and misuse the heap on purpose.
PROGRAM_CHECKS := -readability-inconsistent-declaration-parameter-name,-clang-analyzer-optin.portability.UnixAPI,-clang-analyzer-unix.Malloc

.PHONY: format lint lint-format lint-layers lint-tidy lint-warnings
format: ## Format all code
	$(CLANG_FORMAT) -i $(FILES)

lint: lint-format lint-layers lint-tidy lint-warnings ## Check formatting, include order, clang-tidy and strict warnings

lint-format:
	@$(CLANG_FORMAT) --dry-run --Werror $(FILES)

lint-layers: $(LIBRARY)
	@tools/check-layers $(BUILD)

# These need Apple's headers. check-ports compiles them with strict warnings.
MACOS_ONLY := $(call sources,$(addprefix platform/darwin/,memory output threads ulock))
lint-tidy: $(addprefix tidy/,$(filter-out %.h %.hpp $(MACOS_ONLY),$(FILES)))
tidy/%: FORCE
	@$(CLANG_TIDY) --quiet $(if $(findstring /programs/,$*),--checks=$(PROGRAM_CHECKS)) $* -- $(TIDY_FLAGS) $(TIDY_LIMITS) $(FILE_FLAGS)

lint-warnings:
	@$(MAKE) -s all BUILD=$(BUILD)/strict-gcc CC=gcc CFLAGS='-O2 $(STRICT_WARNINGS)'
	@$(MAKE) -s all BUILD=$(BUILD)/strict-clang CC=clang-22 CFLAGS='-O2 $(STRICT_WARNINGS)'

# ---- The tests under ASan with UBSan, and under TSan. Nothing is suppressed. ----

SANITIZER_CC ?= clang-22
# The examples are preloaded, so they cannot be instrumented.
SANITIZER_SUITES ?= $(filter-out examples,$(SUITES))

asan_FLAGS := -fsanitize=address,undefined -fno-sanitize-recover=all
tsan_FLAGS := -fsanitize=thread

# Every test that cannot run under a sanitizer, as SUITE/TEST, below its reason.

# These take a signal after each instruction, and TSan's own code cannot be stepped through.
tsan_EXCLUDED += interruptions/* signals/*_after_every_instruction_of_* \
    signals/answers_while_the_tables_grow signals/survives_a_fork_from_a_handler_*
# TSan crashes on a thread that it did not see created.
tsan_EXCLUDED += creation/adopts_a_c11_thread creation/adopts_a_timer_thread
# TSan does not see a raw clone, so in the child it takes the parent's threads to be running.
tsan_EXCLUDED += mutex_fork/has_explicit_hooks_that_nest
# TSan turns vfork into fork, which waits for the other fork to end.
tsan_EXCLUDED += identity/does_not_take_a_vfork_child_*

# The signal that stops a thread goes round TSan, and may find that thread inside TSan's own code.
tsan_EXCLUDED += address_map/*_are_stopped stopped_world/* leaks/*

# Its seccomp filter allows only the library's system calls, and a sanitizer makes its own.
asan_EXCLUDED += checked_reads/let_a_first_walk_*
tsan_EXCLUDED += checked_reads/let_a_first_walk_*

# The short form leaves these out too. They are slow, or run only uninstrumented programs.
SLOW_WHEN_SANITIZED := interruptions/* signals/*_after_every_instruction_of_* \
    signals/survives_a_fork_from_a_handler_* */*_thousand_children_* scaling/* \
    depot_races/others_finish_* mutex_fork/frees_enrolled_* announcing/keeps_a_hundred_thousand_* \
    */*child_forked_* concurrency/a_child_* programs/*
SHORT_ASAN_SUITES := $(filter-out failures,$(SANITIZER_SUITES))
SHORT_TSAN_SUITES := $(filter mutex stackdepot thread_registry records,$(SANITIZER_SUITES))

space := $() $()
sanitizer_filter = --filter "!($(subst $(space),|,$(strip none $($*_EXCLUDED) $(TOO_SLOW))))"

# Findings go to files, so that one also counts in a child that its test expects to abort.
# die_after_fork=0 lets the child of a threaded process start threads.
sanitizer_log = $(abspath $(BUILD))/$*/findings
sanitizer_options = ASAN_OPTIONS=log_path=$(sanitizer_log):abort_on_error=1 \
    UBSAN_OPTIONS=log_path=$(sanitizer_log):print_stacktrace=1 \
    TSAN_OPTIONS=log_path=$(sanitizer_log):halt_on_error=1:die_after_fork=0

.PHONY: check-sanitizers check-sanitizers-short check-asan check-tsan
check-sanitizers: ## Run the tests under ASan with UBSan, and under TSan
	@$(MAKE) -s check-asan
	@$(MAKE) -s check-tsan

check-sanitizers-short: export FEWER_REPEATS := 1
check-sanitizers-short: ## The same, less the slowest tests
	@$(MAKE) -s check-asan SANITIZER_SUITES='$(SHORT_ASAN_SUITES)' TOO_SLOW='$(SLOW_WHEN_SANITIZED)'
	@$(MAKE) -s check-tsan SANITIZER_SUITES='$(SHORT_TSAN_SUITES)' TOO_SLOW='$(SLOW_WHEN_SANITIZED)'

check-asan check-tsan: check-%:
	@rm -f $(sanitizer_log).*
	@$(sanitizer_options) $(MAKE) -s $(SANITIZER_SUITES:%=test-%) BUILD=$(BUILD)/$* \
	    PLAIN_BUILD=$(BUILD)/plain ASSERTIONS=1 CC=$(SANITIZER_CC) CFLAGS='-O1 -g $($*_FLAGS)' \
	    TEST_ARGS='$(sanitizer_filter) $(TEST_ARGS)'; status=$$?; \
	for log in $$(grep -lsE 'Sanitizer:|runtime error:' $(sanitizer_log).*); do \
	    cat $$log; status=1; \
	done; exit $$status

# ---- Line coverage, by component ----
# The counters live in a mapped file, so a child that aborts, is killed or calls _exit still counts.
# They are atomic: most lines' counts are differences, so a lost update could mark a line as run.
# Programs that link PLAIN_LIBRARY do not count.

COVERAGE_CC ?= clang-22
LLVM_COV ?= llvm-cov-22
LLVM_PROFDATA ?= llvm-profdata-22
COVERAGE_SUITES ?= $(filter-out examples,$(SUITES))
COVERAGE := $(abspath $(BUILD))/coverage
COVERAGE_CFLAGS := -O1 -g -fprofile-instr-generate -fcoverage-mapping -fprofile-continuous \
    -fprofile-update=atomic
COVERAGE_DATA = $(COVERAGE)/libsancommon.a -instr-profile $(COVERAGE)/all.profdata

.PHONY: coverage coverage-run coverage-report
coverage: ## Measure line coverage by component; the lines are in build/coverage/lines.txt
	@rm -rf $(COVERAGE)/counts
	@$(MAKE) -s coverage-run
	@$(MAKE) -s coverage-report

coverage-run: export FEWER_REPEATS := 1
coverage-run:
	@LLVM_PROFILE_FILE=$(COVERAGE)/counts/%m%c.profraw $(MAKE) -s $(COVERAGE_SUITES:%=test-%) \
	    BUILD=$(BUILD)/coverage PLAIN_BUILD=$(BUILD)/plain ASSERTIONS=1 CC=$(COVERAGE_CC) \
	    CFLAGS='$(COVERAGE_CFLAGS)'

coverage-report:
	@$(LLVM_PROFDATA) merge $(COVERAGE)/counts -o $(COVERAGE)/all.profdata
	@$(LLVM_COV) show $(COVERAGE_DATA) -show-instantiations=false > $(COVERAGE)/lines.txt
	@$(LLVM_COV) export $(COVERAGE_DATA) -format=lcov | awk -v root=$(CURDIR)/src/ -f tools/coverage.awk

.PHONY: check-planted
check-planted: ## Plant a bug for each kind of check, in a copy of the sources, and see it caught
	+@tests/planted/plant.sh $(BUILD)/planted $(PLANTED)
