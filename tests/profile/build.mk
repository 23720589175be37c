$(PROGRAMS)/stepped_heap: $(PLAIN_LIBRARY)
flags.stepped_heap := -Wl,-z,now
test-profile: $(if $(filter x86_64,$(CPU)),$(PROGRAMS)/stepped_heap)

# For the tests of the heap profiler.
test-examples: $(call programs,heap_plugin.so heap_allocator.so \
    $(addprefix heap_rival-,plain malloc arena forwarding sized))
flags.heap_plugin := -fno-builtin -fno-optimize-sibling-calls
flags.heap_rival-malloc := -DOWN_MALLOC
flags.heap_rival-arena := -DOWN_ARENA
flags.heap_rival-forwarding := -DFORWARDING
# mold would otherwise make the weak sdallocx null when it links.
flags.heap_rival-sized := -DSIZED -Wl,-z,dynamic-undefined-weak

BENCHMARKS += heap_profiler
flags.heap_loops := -fno-builtin
bench-heap_profiler: $(BUILD)/examples/heap_profiler.so $(PROGRAMS)/heap_loops
	@$(PYTHON) -B tests/bench/heap_profiler.py $(abspath $^)
