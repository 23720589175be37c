fuzz-eh_frame: FUZZ_FLAGS := -max_len=4096

$(BUILD)/seeds/eh_frame: tests/programs/unwind_shapes.c tests/programs/unwind_plugin.c
	@mkdir -p $@
	@for compiler in gcc $(FUZZ_CC); do for source in $^; do \
	    seed=$@/$$compiler-$$(basename $$source .c); \
	    $$compiler -O2 -fPIC -shared $$source -o $$seed && \
	    objcopy -O binary -j .eh_frame_hdr -j .eh_frame $$seed || exit; \
	done; done
