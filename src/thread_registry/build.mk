# Only the lifecycle, the queries and sc_registry_self are hot.
$(patsubst %,$(BUILD)/src/thread_registry/%.o,destroy fork freeze reap): FILE_FLAGS := -Os
