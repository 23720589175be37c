JIT_PROGRAMS := $(BUILD)/tests/programs
test-jit: $(BUILD)/examples/jit $(addprefix $(JIT_PROGRAMS)/, \
    jit_module.o jit_only jit_stripped jit_debuggee jit_plugin.so)

$(JIT_PROGRAMS)/jit_module.o: tests/programs/jit_module.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -fPIC -ffunction-sections -fomit-frame-pointer -fno-stack-protector \
	    -fasynchronous-unwind-tables -c $< -o $@

$(JIT_PROGRAMS)/jit_only: tests/programs/jit_only.c $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(CFLAGS) $^ $(LDFLAGS) -o $@

$(JIT_PROGRAMS)/jit_cycles: tests/programs/jit_cycles.c $(BUILD)/tests/bench/measure.o $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(CFLAGS) $^ $(LDFLAGS) -o $@

$(JIT_PROGRAMS)/jit_stripped: $(BUILD)/examples/jit
	@mkdir -p $(@D)
	strip $< -o $@

$(JIT_PROGRAMS)/jit_plugin.so: JIT_DEBUGGEE_FLAGS := -DPLUGIN -fPIC -shared -s
$(JIT_PROGRAMS)/jit_debuggee $(JIT_PROGRAMS)/jit_plugin.so: tests/programs/jit_debuggee.c $(LIBRARY)
	@mkdir -p $(@D)
	$(CC) $(TEST_FLAGS) $(CFLAGS) $(JIT_DEBUGGEE_FLAGS) $^ $(GDB_SYMBOL_FLAGS) $(LDFLAGS) -o $@

.PHONY: check-jit
check-jit: ## Debug generated code with gdb, and run a million announcements
check-jit: $(BUILD)/examples/jit $(addprefix $(JIT_PROGRAMS)/, \
    jit_stripped jit_cycles jit_module.o jit_debuggee jit_plugin.so)
	@tests/jit/check_gdb.sh $(BUILD)
	@$(JIT_PROGRAMS)/jit_cycles
