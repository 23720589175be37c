test-modules: $(patsubst %,$(PROGRAMS)/modules_plugin-%.so,old new old_far_id new_far_id holes prelinked \
    debug_frame debug_frame_zlib)

flags.modules_plugin = -DNAME=$(if $(findstring new,$*),new,old)_code -Wl,--build-id=none \
    $(if $(findstring far_id,$*),$(FAR_BUILD_ID)) $(if $(findstring debug_frame,$*),$(NO_EH_FRAME))
FAR_BUILD_ID := -Wl,--build-id,--section-start=.note.gnu.build-id=0x100000
NO_EH_FRAME := -fno-asynchronous-unwind-tables -fno-unwind-tables
flags.modules_plugin-holes := -Wl,-z,max-page-size=0x200000,-z,separate-code,-z,norelro
# No flag sets the base address in every linker.
LINKER_VERSION = $(shell $(CC) -Wl,--version 2>/dev/null)
flags.modules_plugin-prelinked = -Wl,$(if $(filter LLD mold,$(LINKER_VERSION)),--image-base,-Ttext-segment)=0x30000000
flags.modules_plugin-debug_frame_zlib := -gz

$(PROGRAMS)/modules: $(MEASURE) $(LIBRARY)
flags.modules := -ldl $(call if_installed,libunwind.h,-DWITH_LIBUNWIND -lunwind)
BENCHMARKS += modules
bench-modules: $(call programs,modules unwind_plugin-small.so unwind_plugin-small_no_id.so)
	@$^
