# These run far less often than the steps of the lifecycle and the queries.
$(patsubst %,$(BUILD)/src/thread_registry/%.o,amend change destroy fork freeze keys owner query \
    reap snapshot) $(BUILD)/src/thread_wrapper/create.o: FILE_FLAGS := $(FOR_SIZE)
