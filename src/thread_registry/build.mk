# Only the lifecycle, the queries and sc_registry_self are hot.
$(patsubst %,$(BUILD)/src/thread_registry/%.o,amend destroy fork freeze keys reap): FILE_FLAGS := -Os
