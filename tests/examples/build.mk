WORKLOADS := $(addprefix $(BUILD)/tests/programs/,heap_workload heap_bugs cpu_workload \
    signal_habits)

$(WORKLOADS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -O2 -g -fno-builtin -fno-inline -fno-optimize-sibling-calls \
	    -fno-unroll-loops -pthread $< -o $@

$(BUILD)/tests/programs/worker_pool.so: tests/programs/worker_pool.c
	@mkdir -p $(@D)
	$(CC) -O2 -fno-builtin -fPIC -shared -pthread $< -o $@
test-examples: $(BUILD)/tests/programs/worker_pool.so

test-examples: $(if $(INSTRUMENTATION),$(PLAIN_LIBRARY),examples)
$(BUILD)/tests/examples/%.o: FILE_FLAGS := -DRUNTIMES='"$(abspath $(PLAIN_BUILD))/examples"'
tidy/tests/examples/%: FILE_FLAGS := -DRUNTIMES='""'

# The tutorial's blocks of C, from 0: the hooks, and then each step.
$(BUILD)/tests/examples/tutorial_%.c: docs/tutorial.md
	@mkdir -p $(@D)
	awk '/^```$$/ { copy = 0 } copy; /^```c$$/ { copy = blocks++ == $* }' $< > $@

$(BUILD)/tests/examples/tracker_%.so: $(BUILD)/tests/examples/tutorial_0.c \
    $(BUILD)/tests/examples/tutorial_%.c $(PLAIN_LIBRARY)
	$(CC) -O2 -g -fPIC -shared -Iinclude $(WARNINGS) -Werror $^ -o $@

test-examples: $(WORKLOADS) $(patsubst %,$(BUILD)/tests/examples/tracker_%.so,1 2 3)

GO ?= go
PYTHON ?= /usr/bin/python3
.PHONY: check-examples
check-examples: examples $(WORKLOADS) ## Run the examples on real programs, beside outside tools
	GO=$(GO) PYTHON=$(PYTHON) tests/examples/outside_tools.sh $(BUILD) $(PARTS)
