WORKLOADS := $(addprefix $(BUILD)/tests/programs/,heap_workload heap_bugs cpu_workload)

$(WORKLOADS): $(BUILD)/%: %.c
	@mkdir -p $(@D)
	$(CC) -D_GNU_SOURCE -O2 -g -fno-builtin -fno-inline -fno-optimize-sibling-calls -pthread $< -o $@

# A runtime that was built with a sanitizer cannot be preloaded, so those builds test a plain one.
ifeq ($(findstring -fsanitize,$(CFLAGS)),)
RUNTIMES := $(BUILD)/examples
test-examples: examples
else
RUNTIMES := $(BUILD)/plain/examples
test-examples: plain-examples
.PHONY: plain-examples
plain-examples:
	@$(MAKE) -s examples BUILD=$(BUILD)/plain CFLAGS='-O2 -g'
endif
$(BUILD)/tests/examples/%.o: FILE_FLAGS := -DRUNTIMES='"$(abspath $(RUNTIMES))"'
tidy/tests/examples/%: FILE_FLAGS := -DRUNTIMES='""'
test-examples: $(WORKLOADS)

GO ?= go
PYTHON ?= /usr/bin/python3
.PHONY: check-examples
check-examples: examples $(WORKLOADS) ## Run the examples on real programs, beside outside tools
	GO=$(GO) PYTHON=$(PYTHON) tests/examples/outside_tools.sh $(BUILD) $(PARTS)
