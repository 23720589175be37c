# These programs depend on their exact code, so they and their library are built with no sanitizer.
UNWIND_BIN := $(BUILD)/tests/programs
UNWIND_CFLAGS := $(filter-out $(INSTRUMENTATION),$(CFLAGS)) -O2 -fomit-frame-pointer
UNWIND_CC = mkdir -p $(@D) && $(CC) $(TEST_FLAGS) $(UNWIND_CFLAGS)

UNWIND_PLUGINS := $(patsubst %,$(UNWIND_BIN)/unwind_plugin_%.so,small large small_no_id large_no_id)
$(UNWIND_PLUGINS): $(UNWIND_BIN)/unwind_plugin_%.so: tests/programs/unwind_plugin.c
	mkdir -p $(@D) && $(CC) -O2 -fPIC -shared -DFRAME_BYTES=$(if $(findstring small,$*),200,1000) \
	    -Wl,--build-id=$(if $(findstring no_id,$*),none,sha1) $< -o $@

UNWIND_SHAPES := $(UNWIND_BIN)/unwind_shapes.o
$(UNWIND_SHAPES): tests/programs/unwind_shapes.c $(BUILD)/settings
	$(UNWIND_CC) -fPIC -c $< -o $@

$(BUILD)/tests/unwind/run: $(UNWIND_SHAPES)
$(BUILD)/tests/unwind/run: SUITE_LIBS := -Wl,--wrap=sci_trail_put
$(BUILD)/tests/unwind/frame_pointers.o: FILE_FLAGS := -fno-omit-frame-pointer

UNWIND_LINK_static := -DSTATIC -static -Wl,--eh-frame-hdr
UNWIND_LINK_static_no_index := -DSTATIC -static -Wl,--no-eh-frame-hdr
UNWIND_LINK_static_pie := -DSTATIC -fPIE -static-pie
UNWIND_LINK_gaps := -no-pie -Wl,-z,max-page-size=0x200000
# Leaves the weak reference unresolved, as it is with musl or an older glibc.
UNWIND_LINK_no_loader := -Wl,--wrap=_dl_find_object
UNWIND_LINKED := $(patsubst %,$(UNWIND_BIN)/unwind_linked_%, \
    static static_no_index static_pie gaps no_loader)
$(UNWIND_LINKED): $(UNWIND_BIN)/unwind_linked_%: tests/programs/unwind_linked.c $(UNWIND_SHAPES) \
    $(PLAIN_LIBRARY)
	$(UNWIND_CC) $(UNWIND_LINK_$*) $^ -o $@

UNWIND_PROGRAMS := $(addprefix $(UNWIND_BIN)/unwind_, \
    stack_use pointers_only $(if $(filter x86_64,$(ARCH)),steps interrupted))
$(UNWIND_PROGRAMS): $(UNWIND_BIN)/%: tests/programs/%.c $(UNWIND_SHAPES) $(PLAIN_LIBRARY)
	$(UNWIND_CC) -Wl,-z,lazy $^ -o $@

$(UNWIND_BIN)/unwind_sampled: tests/programs/unwind_sampled.cpp $(PLAIN_LIBRARY)
	mkdir -p $(@D) && $(CC) $(filter-out -std=%,$(TEST_FLAGS)) -std=c++17 $(UNWIND_CFLAGS) $^ \
	    -lstdc++ -o $@

test-modules: $(UNWIND_PLUGINS)
test-unwind: $(UNWIND_PLUGINS) $(UNWIND_LINKED) $(UNWIND_PROGRAMS) $(UNWIND_BIN)/unwind_sampled

SAMPLING_SECONDS ?= 60
.PHONY: check-unwind check-unwind-sampling
check-unwind: check-unwind-libunwind check-unwind-sampling check-unwind-hosts ## Run all three checks of the unwinder

check-unwind-sampling: $(UNWIND_BIN)/unwind_sampled $(UNWIND_PLUGINS) ## Sample busy threads at 10 kHz for a minute
	timeout $$(($(SAMPLING_SECONDS) + 120)) $< $(SAMPLING_SECONDS)000

$(UNWIND_BIN)/unwind_sampler.so: tests/programs/unwind_sampler.c $(PLAIN_LIBRARY)
	$(UNWIND_CC) -fPIC -fno-plt -shared $^ -o $@

$(UNWIND_BIN)/unwind_tcc $(UNWIND_BIN)/unwind_fibers: $(UNWIND_BIN)/%: tests/programs/%.c
	$(UNWIND_CC) $< $(if $(filter %tcc,$*),-ltcc,-lboost_context) -o $@

UNWIND_SAMPLE := timeout 60 env LD_PRELOAD=$(abspath $(UNWIND_BIN))/unwind_sampler.so
.PHONY: check-unwind-hosts
check-unwind-hosts: $(addprefix $(UNWIND_BIN)/unwind_,sampler.so tcc fibers) ## Sample node, libtcc, LuaJIT and Boost.Context
	@$(UNWIND_SAMPLE) WHOLE_PERCENT=99 node tests/programs/unwind_node.js
	@$(UNWIND_SAMPLE) WHOLE_PERCENT=99 $(UNWIND_BIN)/unwind_tcc
	@$(UNWIND_SAMPLE) luajit tests/programs/unwind_luajit.lua
	@$(UNWIND_SAMPLE) $(UNWIND_BIN)/unwind_fibers
