# Model checks: the real code under a deterministic scheduler, and a Spin model of weak memory.

MODELS := $(BUILD)/models
# What check-models adds to each case's own bound on preemptions.
MORE_PREEMPTIONS ?= 1

MODEL_FLAGS := -std=gnu11 -D_GNU_SOURCE -g -Iinclude -Isrc -Itests -DSCI_TLS=0 -DSCI_HOSTED=0 \
    -fno-pie $(WARNINGS)
MODEL_INSTRUMENT := $(CC) $(MODEL_FLAGS) -O1 -fsanitize=thread -ffunction-sections \
    -include models/scheduler/inline_os.h
# Collecting sections drops the code that would need files from the platform interface.
MODEL_LINK := $(CC) -no-pie -Wl,--gc-sections,-T,tests/models/scheduler/state.ld
MODEL_SOURCES := $(filter-out src/output/log.c $(NEEDS_LIBC),$(wildcard tests/models/cases/*.c \
    $(patsubst %,src/%/*.c,base process output mutex stackdepot thread_registry)))
MODEL_OBJECTS := $(MODEL_SOURCES:%.c=$(MODELS)/instrumented/%.o) \
    $(patsubst tests/models/%.c,$(MODELS)/%.o,$(wildcard tests/models/scheduler/*.c))

$(MODELS)/instrumented/%.o: %.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(MODEL_INSTRUMENT) -MMD -MP -c $< -o $@

$(MODELS)/scheduler/%.o: tests/models/scheduler/%.c $(BUILD)/settings
	@mkdir -p $(@D)
	$(CC) $(MODEL_FLAGS) -O2 -MMD -MP -c $< -o $@

$(MODELS)/explore: $(MODEL_OBJECTS) tests/models/scheduler/state.ld
	$(MODEL_LINK) $(MODEL_OBJECTS) -o $@

.PHONY: check-models check-models-short check-models-bugs check-models-spin
MODEL_CHECKS := $(MODELS)/explore check-models-bugs check-models-spin
try_schedules = $< | xargs -P "$$(nproc)" -I CASE $< CASE +$(1)

check-models: $(MODEL_CHECKS) ## Model-check the mutex, depot and registry
	@$(call try_schedules,$(MORE_PREEMPTIONS))

check-models-short: $(MODEL_CHECKS) ## The same with fewer preemptions
	@$(call try_schedules,0)

check-models-bugs: $(addprefix model-bug/, \
    $(shell sed -n 's/^\([a-z][^ ]*\).*/\1/p' tests/models/bugs.txt))
model-bug/%: $(MODELS)/explore FORCE
	@tests/models/plant-bug $* $(MODELS) '$(MODEL_INSTRUMENT)' '$(MODEL_LINK)' $(MODEL_OBJECTS)

# Each model lists its planted bugs in its opening comment. The switch NONE plants none.
spin_switches = NONE $(shell sed -n 's/^ \*  *-D\([A-Z_]*\) .*/\1/p' tests/models/$(1).pml)
check-models-spin: $(addprefix spin/depot/,$(call spin_switches,depot))
spin/%: FORCE
	@CC='$(CC)' tests/models/run-spin $(*D) $(*F) $(MODELS)/spin/$*

-include $(MODEL_OBJECTS:.o=.d)
