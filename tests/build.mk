# Each folder in SUITES is one Criterion program. A folder's own build.mk may give
# `$(BUILD)/tests/NAME/run` more prerequisites or SUITE_LIBS, and `test-NAME` programs to run.

SUITES := $(notdir $(wildcard $(addprefix tests/, \
    platform $(COMPONENTS) demangle jit examples failures reference)))
TEST_FLAGS := -std=gnu11 -D_GNU_SOURCE $(PRIVATE_FLAGS) -Itests $(WARNINGS) -pthread \
    -DBUILD_DIR='"$(abspath $(BUILD))"' -DSOURCE_DIR='"$(CURDIR)"'
TEST_SUPPORT := $(patsubst %.c,$(BUILD)/%.o,$(wildcard tests/support/*.c))
# Routes these seam calls through tests/support/failures.c.
WRAP_SEAM := $(patsubst %,-Xlinker --wrap=sci_os_%,map open create read write)
CRITERION_LIBS ?= -lcriterion
objects_in = $(patsubst %.c,$(BUILD)/%.o,$(wildcard $(1)/*.c))

# An instrumented library cannot be preloaded, linked statically or run on a small stack. Programs
# that do those things use PLAIN_LIBRARY, which such a build makes apart.
INSTRUMENTATION := $(filter -fsanitize% -fno-sanitize% -fprofile% -fcoverage% --coverage,$(CFLAGS))
ifeq ($(INSTRUMENTATION),)
PLAIN_BUILD := $(BUILD)
else
PLAIN_BUILD ?= $(BUILD)/plain
$(PLAIN_BUILD)/libsancommon.a: FORCE
	@$(MAKE) -s all BUILD=$(@D) CFLAGS='-O2 -g'
endif
PLAIN_LIBRARY := $(PLAIN_BUILD)/libsancommon.a

$(BUILD)/tests/%.o: tests/%.c $(BUILD)/settings
	$(if $(word 2,$(CURDIR)),$(error The tests use LD_PRELOAD, so their path may have no spaces))
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(CPPFLAGS) $(CFLAGS) $(FILE_FLAGS) $(DEPFLAGS) -c $< -o $@

$(SUITES:%=$(BUILD)/tests/%/run): $(BUILD)/tests/%/run: $$(call objects_in,tests/%) \
    $(TEST_SUPPORT) $(LIBRARY)
	$(CC) $(CFLAGS) -pthread $(filter %.o,$^) $(LIBRARY) $(LDFLAGS) $(SUITE_LIBS) \
	    $(WRAP_SEAM) $(CRITERION_LIBS) -o $@

.PHONY: test $(SUITES:%=test-%)
test: $(SUITES:%=test-%) ## Run the tests; test-NAME runs those in tests/NAME
$(SUITES:%=test-%): test-%: $(BUILD)/tests/%/run
	$(TEST_RUNNER) $< $(TEST_ARGS)

include $(wildcard tests/*/build.mk)
