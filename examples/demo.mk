# `make demo` needs only a compiler and make. DEMO_XZ names the real program that it looks for.

DEMO_XZ ?= xz
DEMO_PRELOAD := LD_PRELOAD=$(BUILD)/examples/thread_history.so
THREAD_TREE := $(BUILD)/tests/programs/thread_tree

# Its own flags, so that it keeps every frame and carries no sanitizer.
$(THREAD_TREE): tests/programs/thread_tree.c
	@mkdir -p $(@D)
	$(CC) -std=c11 -D_GNU_SOURCE $(WARNINGS) -O0 -g -pthread $< -o $@

.PHONY: demo
demo: $(BUILD)/examples/lock_order $(BUILD)/examples/thread_history.so $(THREAD_TREE) ## Catch a lock violation, and print a program's thread history
	@printf '\n--- examples/lock_order takes two locks against its table, and aborts:\n\n'
	@ulimit -c 0; $(BUILD)/examples/lock_order; test $$? -eq 134
	@if $(DEMO_XZ) -T4 --block-size=1MiB < /dev/null > /dev/null 2>&1; then \
	    printf '\n--- examples/thread_history, preloaded into xz -T4:\n\n'; \
	    head -c 32000000 /dev/zero | $(DEMO_PRELOAD) $(DEMO_XZ) -T4 --block-size=1MiB > /dev/null; \
	else \
	    printf '\n--- examples/thread_history, preloaded into a small thread pool:\n\n'; \
	    $(DEMO_PRELOAD) $(THREAD_TREE); \
	fi
