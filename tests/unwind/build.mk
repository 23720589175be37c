UNWIND_PLUGINS := $(patsubst %,$(PROGRAMS)/unwind_plugin-%.so,small large small_no_id large_no_id debug_frame)
flags.unwind_plugin = -g0 -DFRAME_BYTES=$(if $(findstring small,$*),200,1000) \
    -Wl,--build-id=$(if $(findstring no_id,$*),none,sha1)
flags.unwind_plugin-debug_frame := -g -fno-asynchronous-unwind-tables -fno-unwind-tables -fomit-frame-pointer

UNWIND_PROGRAMS := $(addprefix $(PROGRAMS)/unwind_,stack_use pointers_only roots \
    $(if $(filter x86_64,$(CPU)),steps interrupted) \
    $(addprefix linked-,static static_no_index static_pie gaps no_loader))
$(UNWIND_PROGRAMS): $(PROGRAMS)/unwind_shapes.o $(PLAIN_LIBRARY)
$(PROGRAMS)/unwind_sampled $(PROGRAMS)/unwind_sampler.so: $(PLAIN_LIBRARY)
$(foreach name,shapes stack_use pointers_only steps interrupted linked sampled, \
    $(eval flags.unwind_$(name) := -fomit-frame-pointer))
flags.unwind_roots := -fno-omit-frame-pointer
flags.unwind_stack_use += -Wl,-z,lazy
flags.unwind_linked-static := -DSTATIC -static -Wl,--eh-frame-hdr
flags.unwind_linked-static_no_index := -DSTATIC -static -Wl,--no-eh-frame-hdr
flags.unwind_linked-static_pie := -DSTATIC -fPIE -static-pie
# conda-forge's gcc has a specs file that gives every link a search path. A static PIE dies of one.
flags.unwind_linked-static_pie += $(if $(findstring conda,$(shell $(CC) -print-file-name=specs)), \
    -specs=$(BUILD)/built-in.specs)
$(PROGRAMS)/unwind_linked-static_pie: $(BUILD)/built-in.specs
$(BUILD)/built-in.specs: $(BUILD)/settings
	@$(CC) -dumpspecs > $@ 2>/dev/null || true
flags.unwind_linked-gaps := -no-pie -Wl,-z,max-page-size=0x200000
flags.unwind_linked-no_loader := -Wl,--wrap=sci_os_ask_loader

$(BUILD)/tests/unwind/run: $(PROGRAMS)/unwind_shapes.o
$(BUILD)/tests/unwind/frame_pointers.o $(BUILD)/tests/unwind/dead_stacks.o: FILE_FLAGS := -fno-omit-frame-pointer
test-modules: $(UNWIND_PLUGINS)
test-unwind: $(UNWIND_PLUGINS) $(UNWIND_PROGRAMS) $(PROGRAMS)/unwind_sampled

$(BUILD)/seeds/eh_frame: $(PROGRAMS)/unwind_shapes.so $(PROGRAMS)/unwind_plugin-small.so
	@mkdir -p $@
	@for file in $^; do objcopy -O binary -j .eh_frame_hdr -j .eh_frame $$file $@/$${file##*/} || exit; done

.PHONY: check-unwind check-unwind-libunwind check-unwind-sampling check-unwind-hosts
check-unwind: check-unwind-libunwind check-unwind-sampling check-unwind-hosts ## Run all three checks of the unwinder

SAMPLING_SECONDS ?= 60
check-unwind-sampling: $(PROGRAMS)/unwind_sampled $(UNWIND_PLUGINS) ## Sample busy threads at 10 kHz for a minute
	timeout $$(($(SAMPLING_SECONDS) + 120)) $< $(SAMPLING_SECONDS)000

flags.unwind_sampler := -fno-plt
flags.unwind_tcc := -ltcc
flags.unwind_fibers := -lboost_context -rdynamic
UNWIND_SAMPLE := timeout 60 env LD_PRELOAD=$(abspath $(PROGRAMS))/unwind_sampler.so
check-unwind-hosts: $(addprefix $(PROGRAMS)/unwind_,sampler.so tcc fibers) ## Sample node, libtcc, LuaJIT and Boost.Context
	@$(UNWIND_SAMPLE) GENERATED_PERCENT=99 node tests/unwind/programs/unwind_node.js
	@$(UNWIND_SAMPLE) GENERATED_PERCENT=99 $(PROGRAMS)/unwind_tcc
	@$(UNWIND_SAMPLE) luajit -joff tests/unwind/programs/unwind_luajit.lua
	@# Traces have no unwind data, and some samples in the code that they call end there too.
	@$(UNWIND_SAMPLE) GENERATED_PERCENT=0 NATIVE_PERCENT=75 luajit tests/unwind/programs/unwind_luajit.lua
	@$(UNWIND_SAMPLE) $(PROGRAMS)/unwind_fibers

# Takes the stack at every malloc of real programs, beside libunwind and glibc.
BENCHMARKS += unwind
UNWIND_COPIES := $(call programs,unwind_copy-lists.so unwind_copy-captures.so)
$(UNWIND_COPIES): $(LIBRARY)
flags.unwind_copy := -fno-plt
flags.unwind_copy-captures := -DCAPTURES
$(PROGRAMS)/unwind_preload.so: $(MEASURE) | $(UNWIND_COPIES)
flags.unwind_preload := -fno-plt $(abspath $(UNWIND_COPIES)) -lunwind

UNWIND_ROWS := $(call programs,unwind_rows unwind_rows-no_tls)
$(UNWIND_ROWS): $(call programs,unwind_chain-plain.o unwind_chain-pointers.o) $(MEASURE) \
    | $(call programs,unwind_chain-with_id.so unwind_chain-no_id.so)
$(PROGRAMS)/unwind_rows: $(LIBRARY)
$(PROGRAMS)/unwind_rows-no_tls: $(BUILD)/no-tls/libsancommon.a
flags.unwind_rows-no_tls := -DSETTING='", with TLS=none"'
flags.unwind_rows := -fno-omit-frame-pointer -lunwind $(LLVM_RUNTIME) -lm
flags.unwind_chain = -DRUNNER=$(if $(findstring pointers,$*),run_chain_with_frame_pointers,run_plain_chain)
flags.unwind_chain-pointers := -fno-omit-frame-pointer
flags.unwind_chain-no_id := -Wl,--build-id=none

bench-unwind: check-unwind-libunwind $(if $(LLVM_RUNTIME),$(UNWIND_ROWS))
	@$(if $(LLVM_RUNTIME),$(PROGRAMS)/unwind_rows && $(PROGRAMS)/unwind_rows-no_tls '6 frames' && \
	    $(PROGRAMS)/unwind_rows-no_tls shadow,echo The other rows need libclang-rt-22-dev.)
check-unwind-libunwind: $(PROGRAMS)/unwind_preload.so ## Compare our stacks with libunwind's in real programs
	@$(PYTHON) -B tests/bench/unwind_programs.py $(abspath $<)
