SOAK_SECONDS ?= 600
SOAK := $(BUILD)/tests/soak

# The steps look for their own frames and lines.
$(SOAK)/%.o: FILE_FLAGS := -g -fno-optimize-sibling-calls

$(SOAK)/%.so: tests/programs/report_plugin.c
	@mkdir -p $(@D)
	$(CC) -O0 -g -DENTRY=$* -fPIC -shared -Wl,--build-id $< -o $@

$(SOAK)/soak: $(call objects_in,tests/soak) $(BUILD)/tests/support/child.o $(LIBRARY)
	$(CC) $(CFLAGS) -pthread $^ $(LDFLAGS) -o $@

.PHONY: soak
soak: ## Mix threads, signals, fork, dlopen, generated code and reports for SOAK_SECONDS
soak: $(SOAK)/soak $(patsubst %,$(SOAK)/%.so,first other third)
	@$< $(SOAK_SECONDS)
