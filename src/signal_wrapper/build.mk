$(BUILD)/src/signal_wrapper/share.o: FILE_FLAGS := $(FOR_SIZE)
