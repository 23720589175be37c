# For the tests of the heap profiler.
test-examples: $(call programs,heap_plugin.so heap_rival-malloc.so $(addprefix heap_rival-,malloc arena forwarding))
flags.heap_plugin := -fno-builtin -fno-optimize-sibling-calls
flags.heap_rival-malloc := -DOWN_MALLOC
flags.heap_rival-arena := -DOWN_ARENA
