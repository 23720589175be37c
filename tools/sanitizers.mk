# Runs the tests with the library built under ASan and UBSan, and under TSan. Nothing is suppressed.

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

# The short form leaves these out too. They are slow, or run only uninstrumented programs.
SLOW_WHEN_SANITIZED := interruptions/* signals/*_after_every_instruction_of_* \
    signals/survives_a_fork_from_a_handler_* */*_thousand_children_* scaling/* \
    depot_races/others_finish_* mutex_fork/frees_enrolled_* announcing/keeps_a_hundred_thousand_* \
    */*child_forked_* concurrency/a_child_* programs/*
SHORT_ASAN_SUITES := $(filter-out failures,$(SANITIZER_SUITES))
SHORT_TSAN_SUITES := $(filter mutex stackdepot thread_registry runtime,$(SANITIZER_SUITES))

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
	    PLAIN_BUILD=$(BUILD)/plain CC=$(SANITIZER_CC) CFLAGS='-O1 -g $($*_FLAGS)' \
	    TEST_ARGS='$(sanitizer_filter) $(TEST_ARGS)'; status=$$?; \
	for log in $$(grep -lsE 'Sanitizer:|runtime error:' $(sanitizer_log).*); do \
	    cat $$log; status=1; \
	done; exit $$status
