# These run once for each pc, or for rare frames.
$(patsubst %,$(BUILD)/src/unwind/%.o,cfi_expression cfi_program cfi_row all_registers fde rule \
    stack_bounds step): FILE_FLAGS := $(FOR_SIZE)
