$(BUILD)/seeds/jit: $(BUILD)/tests/programs/jit_module.o
	@mkdir -p $@
	@objcopy --change-section-address .text.compiled_first=0x10000 \
	    --change-section-address .text.compiled_second=0x11000 $< $@/object
	@objcopy -O binary --only-section .eh_frame $< $@/frames
