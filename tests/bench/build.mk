# Each NAME.mk here defines the target bench-NAME, which prints our figures beside those of the
# peers that are installed. They run one after another, so that none disturbs the next.

BENCHMARKS := $(basename $(notdir $(filter-out %/build.mk,$(wildcard tests/bench/*.mk))))
BENCH_SUPPORT := $(BUILD)/tests/bench/measure.o
# LLVM's own sanitizer_common, or nothing if libclang-rt-22-dev is not installed.
LLVM_RUNTIME := $(wildcard \
    /usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.ubsan_standalone-$(ARCH).a)
# Expands to $(2) if the header $(1) is installed.
if_installed = $(if $(wildcard /usr/include/$(1) /usr/include/*-linux-gnu/$(1)),$(2))

.PHONY: bench $(BENCHMARKS:%=bench-%)
bench: ## Measure everything beside the installed peers; bench-NAME measures one part
	@for name in $(BENCHMARKS); do $(MAKE) -s bench-$$name || exit; done

include $(BENCHMARKS:%=tests/bench/%.mk)
