WORKLOADS := heap_workload heap_bugs heap_habits cpu_workload cpu_threads signal_habits leaky crashing
$(foreach name,$(WORKLOADS),$(eval flags.$(name) := -w -fno-builtin -fno-inline \
    -fno-optimize-sibling-calls -fno-unroll-loops))
flags.heap_habits += -ldl
flags.cpu_threads += -ldl -lrt
flags.heap_habits-own_allocator := -DOWN_ALLOCATOR
flags.freeing_plugin := -fno-builtin
flags.leaky_main := -O0 -Wl,-z,now
flags.worker_pool := -fno-builtin

# The tutorial's blocks of C, one for each step.
$(BUILD)/tests/examples/tutorial_%.c: docs/tutorial.md
	@mkdir -p $(@D)
	awk '/^```$$/ { copy = 0 } copy; /^```c$$/ { copy = ++blocks == $* }' $< > $@

$(BUILD)/tests/examples/tracker_%.so: $(BUILD)/tests/examples/tutorial_%.c $(PLAIN_LIBRARY)
	$(CC) -O2 -g -fPIC -shared -Iinclude $(WARNINGS) -Werror $^ -o $@

test-examples: $(if $(INSTRUMENTATION),$(PLAIN_LIBRARY),examples) $(call programs,$(WORKLOADS) worker_pool.so \
    heap_habits-own_allocator freeing_plugin.so lazy_allocator.so listing_allocator.so sandboxed \
    host_tls_plugin.so leaky_main) \
    $(patsubst %,$(BUILD)/tests/examples/tracker_%.so,1 2 3)

GO ?= go
.PHONY: check-examples
check-examples: examples $(call programs,$(WORKLOADS)) ## Run the examples on real programs, beside outside tools
	GO=$(GO) PYTHON=$(PYTHON) tests/examples/outside_tools.sh $(BUILD) $(PARTS)

BENCHMARKS += leak_checker
bench-leak_checker: $(BUILD)/examples/leak_checker.so
	@$(PYTHON) -B tests/bench/leak_checker.py $(abspath $<) $$(gcc -print-file-name=liblsan.so)

BENCHMARKS += cpu_profiler guard_sanitizer
bench-cpu_profiler: $(BUILD)/examples/cpu_profiler.so
	@$(PYTHON) -B tests/bench/samplers.py cpu_profiler $(abspath $<) $$(gcc -print-file-name=libprofiler.so.0)
bench-guard_sanitizer: $(BUILD)/examples/guard_sanitizer.so
	@$(PYTHON) -B tests/bench/samplers.py guard_sanitizer $(abspath $<) \
	    /usr/lib/llvm-22/lib/clang/22/lib/linux/libclang_rt.scudo_standalone-$(ARCH).so \
	    $$(gcc -print-file-name=libasan.so)
