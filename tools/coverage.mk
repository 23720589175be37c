# Measures which of the library's lines the tests run, by component.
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
	    BUILD=$(BUILD)/coverage PLAIN_BUILD=$(BUILD)/plain CC=$(COVERAGE_CC) \
	    CFLAGS='$(COVERAGE_CFLAGS)'

coverage-report:
	@$(LLVM_PROFDATA) merge $(COVERAGE)/counts -o $(COVERAGE)/all.profdata
	@$(LLVM_COV) show $(COVERAGE_DATA) -show-instantiations=false > $(COVERAGE)/lines.txt
	@$(LLVM_COV) export $(COVERAGE_DATA) -format=lcov | awk -v root=$(CURDIR)/src/ -f tools/coverage.awk
