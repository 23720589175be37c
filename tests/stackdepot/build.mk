# It steps through the depot's own code, so that is compiled in, with no instrumentation.
$(BUILD)/tests/programs/suspended_put: tests/programs/suspended_put.c tests/stackdepot/stacks.h \
    $(wildcard src/stackdepot/*.[ch] src/platform/*/lanes.h)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) -O2 -g -Wl,-z,now $(filter %.c,$^) -o $@

ifeq ($(ARCH),x86_64)
test-stackdepot: $(BUILD)/tests/programs/suspended_put
endif
