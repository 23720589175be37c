# The rules that all tests share. A folder's own build.mk lists its programs, seeds and benchmarks.

# Libraries. TEST_LIBRARY has assertions on. An instrumented one cannot be preloaded, linked
# statically or run on a small stack, so programs link PLAIN_LIBRARY, which is never instrumented.

INSTRUMENTATION := $(filter -fsanitize% -fno-sanitize% -fprofile% -fcoverage% --coverage,$(CFLAGS))
TEST_LIBRARY := $(BUILD)$(if $(filter 1,$(ASSERTIONS)),,/asserting)/libsancommon.a
PLAIN_BUILD ?= $(BUILD)$(if $(INSTRUMENTATION),/plain)
PLAIN_LIBRARY := $(if $(INSTRUMENTATION),$(PLAIN_BUILD)/libsancommon.a,$(TEST_LIBRARY))

$(BUILD)/asserting/libsancommon.a: FORCE
	@$(MAKE) -s library BUILD=$(@D) ASSERTIONS=1
ifneq ($(INSTRUMENTATION),)
$(PLAIN_LIBRARY): FORCE
	@$(MAKE) -s all BUILD=$(@D) ASSERTIONS=1 CFLAGS='-O2 -g'
endif

# Suites. The C files of tests/NAME are one Criterion program, which `make test-NAME` runs.

SUITES := $(foreach name,platform $(COMPONENTS) examples failures,$(if $(wildcard tests/$(name)/*.c),$(name)))
TEST_FLAGS := -std=gnu11 -D_GNU_SOURCE $(PRIVATE_FLAGS) -Itests $(WARNINGS) -pthread \
    -DBUILD_DIR='"$(abspath $(BUILD))"' -DSOURCE_DIR='"$(CURDIR)"' \
    -DRUNTIMES='"$(abspath $(PLAIN_BUILD))/examples"'
# Routes these calls through tests/support/failures.c.
WRAP_OS := $(patsubst %,-Xlinker --wrap=sci_os_%,map open create read write)
CRITERION_LIBS ?= -lcriterion
# These are outside libc before glibc 2.34. The library itself needs neither.
TEST_LIBS := -ldl -lrt
objects_in = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)/*.c))

$(BUILD)/tests/%.o: tests/%.c $(BUILD)/settings
	$(if $(word 2,$(CURDIR)),$(error The tests use LD_PRELOAD, so their path may have no spaces))
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS) -MMD -MP -c $< -o $@

$(SUITES:%=$(BUILD)/tests/%/run): $(BUILD)/tests/%/run: $$(call objects_in,tests/%) tests/%/ \
    $(call objects_in,tests/support) $(TEST_LIBRARY)
	$(CC) $(CFLAGS) -pthread $(filter %.o,$^) $(TEST_LIBRARY) $(LDFLAGS) $(SUITE_LIBS) \
	    $(WRAP_OS) $(CRITERION_LIBS) $(TEST_LIBS) -o $@

.PHONY: test $(SUITES:%=test-%)
test: $(SUITES:%=test-%) ## Run the tests; test-NAME runs those in tests/NAME
$(SUITES:%=test-%): test-%: $(BUILD)/tests/%/run
	$(TEST_RUNNER) $< $(TEST_ARGS)

# Programs, which tests and benchmarks run or load. One named BASE[-VARIANT][.so|.o] is built from
# BASE.c or BASE.cpp in a `programs` folder or in tests/bench, with $(flags.BASE) and then
# $(flags.BASE-VARIANT). Sources, objects and archives among its prerequisites are linked in.

PROGRAMS := $(BUILD)/tests/programs
programs = $(addprefix $(PROGRAMS)/,$(1))
# Options for make that leave the programs $(2) of the build $(1) unbuilt. See cannot-run.txt.
without_programs = $(addprefix --assume-old=$(1)/tests/programs/,$(2))
base_of = $(firstword $(subst -, ,$(basename $(1))))
source_of = $(or $(wildcard $(addprefix tests/*/programs/$(1),.c .cpp) $(addprefix tests/bench/$(1),.c .cpp)),$(1).c)
kind_flags.so := -fPIC -shared
kind_flags.o := -fPIC -c

$(PROGRAMS)/%.d: ;
$(PROGRAMS)/%: $$(call source_of,$$(call base_of,$$*)) $(BUILD)/settings
	@mkdir -p $(@D)
	$(if $(filter %.cpp,$<),$(CXX) -std=c++17 $(filter-out -std=%,$(TEST_FLAGS)),$(CC) $(TEST_FLAGS)) \
	    $(filter-out $(INSTRUMENTATION),$(CFLAGS)) -O2 -g $(kind_flags$(suffix $*)) -MMD -MP -MF $@.d \
	    $(filter-out $<,$(filter %.c %.o %.so,$^)) $< $(filter %.a,$^) \
	    $(foreach name,$(sort $(call base_of,$*) $(basename $*)),$(flags.$(name))) \
	    $(if $(filter %.o,$@),,$(TEST_LIBS)) -o $@

# Fuzzers. Each tests/fuzz/NAME.c is a libFuzzer target. Its component makes $(BUILD)/seeds/NAME.

FUZZ_CC ?= clang-22
FUZZ_SECONDS ?= 600
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_CFLAGS := -O1 -g -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all

$(BUILD)/fuzz/libsancommon.a: FORCE
	@$(MAKE) -s library BUILD=$(@D) ASSERTIONS=1 CC=$(FUZZ_CC) CFLAGS='$(FUZZ_CFLAGS)'

$(FUZZERS:%=$(BUILD)/fuzz/%): $(BUILD)/fuzz/%: tests/fuzz/%.c $(BUILD)/fuzz/libsancommon.a
	$(FUZZ_CC) $(TEST_FLAGS) $(FUZZ_CFLAGS) -fsanitize=fuzzer $^ $(fuzz_libs.$*) -o $@

.PHONY: fuzz $(FUZZERS:%=fuzz-%)
fuzz: $(FUZZERS:%=fuzz-%) ## Fuzz each parser for FUZZ_SECONDS; fuzz-NAME fuzzes one
$(FUZZERS:%=fuzz-%): fuzz-%: $(BUILD)/fuzz/% $(BUILD)/seeds/%
	@mkdir -p $<.corpus
	@$< -max_total_time=$(FUZZ_SECONDS) -timeout=10 -rss_limit_mb=1024 -artifact_prefix=$<. \
	    -max_len=$(or $(fuzz_bytes.$*),4096) $(FUZZ_FLAGS) $<.corpus $(BUILD)/seeds/$* > $<.log 2>&1 || \
	    { tail -n 60 $<.log; exit 1; }
	@echo "fuzz $*: $$(grep '^Done' $<.log)"

# Benchmarks. A folder adds NAME to BENCHMARKS and defines bench-NAME, which prints our figures
# beside those of the peers that are installed.

MEASURE := $(PROGRAMS)/measure.o
PYTHON ?= /usr/bin/python3
# LLVM's own sanitizer_common, or nothing if libclang-rt-22-dev is not installed.
LLVM_RUNTIME := $(wildcard /usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.ubsan_standalone-$(ARCH).a)
# Expands to $(2) if the header $(1) is installed.
if_installed = $(if $(wildcard /usr/include/$(1) /usr/include/*-linux-gnu/$(1)),$(2))

# Tools that Debian lacks are kept here, outside the checkout.
TOOL_CACHE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/sancommon

include $(wildcard tests/*/build.mk)

.PHONY: bench $(BENCHMARKS:%=bench-%)
bench: ## Measure everything beside the installed peers; bench-NAME measures one part
	@mkdir -p $(BUILD) && : > $(BUILD)/bench.txt
	@for name in $(BENCHMARKS); do \
	    $(MAKE) -s bench-$$name > $(BUILD)/bench.part; status=$$?; \
	    tee -a $(BUILD)/bench.txt < $(BUILD)/bench.part; [ $$status = 0 ] || exit $$status; \
	done
	@echo; echo "Our cost over the peer's, worst first"; grep '^cost' $(BUILD)/bench.txt | LC_ALL=C sort -k2,2nr

-include $(shell find $(BUILD)/tests -name '*.d' 2>/dev/null)
