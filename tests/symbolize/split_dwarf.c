/* Split DWARF, in .dwo files and in packages, and what is said when those are missing or stale. */
#include "formats/dwarf_constants.h"
#include "support/child.h"
#include "symbolize/plugins.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(split_dwarf, .timeout = 120);

enum { FIRST_VERSION = 4, LAST_VERSION = 5 };

/* Copies a plugin to lib.so, with its two .dwo files beside it, and returns the offset of the call.
 * Its skeletons name a folder that does not exist. */
static uint64_t copy_moved_plugin(unsigned version)
{
    enter_scratch_folder();
    shell("cp " PLUGINS "moved%u.so lib.so && cp " PLUGINS "moved%u-*.dwo .", version, version);
    return offset_of_call("./lib.so");
}

static void assert_both_units_are_whole(uint64_t offset)
{
    assert_chain("lib.so", offset);
    sc_place place = look_up_in_file("lib.so", run_plugin("./lib.so", "measure_box").offset);
    cr_assert_eq(place.frame_count, 2, "%s", describe(&place));
    cr_assert_str_eq(place.frames[0].function, "shapes::Box<long>::measure(long)");
}

static void assert_line_and_name_are_apart(uint64_t offset)
{
    sc_place place = look_up_in_file("lib.so", offset);
    cr_assert_eq(place.frame_count, 2, "%s", describe(&place));
    cr_assert_null(place.frames[0].function);
    cr_assert_eq(place.frames[0].line, line_with(PLUGIN_SOURCE, "/* INNER */"));
    cr_assert_str_eq(place.frames[1].function, "outer");
    cr_assert_eq(place.frames[1].line, 0);
}

Test(split_dwarf, finds_dwo_files_where_they_were_built)
{
    enter_scratch_folder();
    shell("cp " PLUGINS "split5.so lib.so");
    assert_chain("lib.so", offset_of_call("./lib.so"));
}

Test(split_dwarf, finds_dwo_files_beside_a_binary_that_was_moved)
{
    for (unsigned version = FIRST_VERSION; version <= LAST_VERSION; version++)
        assert_both_units_are_whole(copy_moved_plugin(version));
}

Test(split_dwarf, reads_compressed_dwo_files)
{
    uint64_t offset = copy_moved_plugin(LAST_VERSION);
    shell("for file in *.dwo; do objcopy --compress-debug-sections=zlib $file || exit; done");
    assert_both_units_are_whole(offset);
}

/* As clang's -gsplit-dwarf=single leaves them. */
Test(split_dwarf, finds_a_unit_in_an_object_file_that_has_its_skeleton_too)
{
    for (unsigned version = FIRST_VERSION; version <= LAST_VERSION; version++) {
        uint64_t offset = copy_moved_plugin(version);
        shell("dwo=moved%u-main.dwo && objcopy --decompress-debug-sections $dwo && "
              "cp " PLUGINS "moved%u-main.o single && "
              "for name in $(readelf -SW $dwo | grep -o '[.]debug_[a-z_]*[.]dwo'); do "
              "  objcopy --dump-section $name=part $dwo && "
              "  objcopy --add-section $name=part single || exit; done && mv single $dwo",
              version, version);
        assert_chain("lib.so", offset);
    }
}

Test(split_dwarf, finds_each_unit_in_a_version_4_package)
{
    uint64_t offset = copy_moved_plugin(FIRST_VERSION);
    shell("dwp *.dwo -o lib.so.dwp && rm *.dwo");
    assert_both_units_are_whole(offset);
}

/* The dwp of binutils cannot make one. This puts other bytes before each part of one unit, and
 * another unit's id in the slot where its own is first looked for. */
Test(split_dwarf, finds_a_unit_in_a_version_5_package)
{
    enum { ID_AT = 12, SLOT_COUNT = 4, GAP = 100 };
    uint64_t offset = copy_moved_plugin(LAST_VERSION), id;
    shell("objcopy --decompress-debug-sections moved5-main.dwo");
    struct bytes dwo = read_whole_file("moved5-main.dwo");
    memcpy(&id, section_of(dwo, ".debug_info.dwo").at + ID_AT, sizeof id);
    free(dwo.at);
    struct {
        uint32_t version, column_count, unit_count, slot_count;
        uint64_t ids[SLOT_COUNT];
        uint32_t rows[SLOT_COUNT], columns[4], offsets[2][4], sizes[2][4];
    } index = {5,
               4,
               2,
               SLOT_COUNT,
               .columns = {DW_SECT_RNGLISTS, DW_SECT_INFO, DW_SECT_ABBREV, DW_SECT_STR_OFFSETS},
               .offsets = {[1] = {GAP, GAP, GAP, GAP}}};
    size_t taken_slot = id % SLOT_COUNT, slot = (id + (id >> 32 | 1)) % SLOT_COUNT;
    index.ids[taken_slot] = id + SLOT_COUNT;
    index.rows[taken_slot] = 1;
    index.ids[slot] = id;
    index.rows[slot] = 2;
    write_whole_file("index", (struct bytes){(uint8_t *)&index, sizeof index});
    shell("objcopy --add-section .debug_cu_index=index moved5-main.dwo lib.so.dwp && rm *.dwo && "
          "for name in rnglists info abbrev str_offsets; do "
          "  objcopy --dump-section .debug_$name.dwo=part lib.so.dwp && test -s part && "
          "  head -c %u /dev/zero | cat - part > moved && rm part && "
          "  objcopy --update-section .debug_$name.dwo=moved lib.so.dwp || "
          "  test $name = rnglists || exit; done",
          GAP);
    assert_chain("lib.so", offset);
}

Test(split_dwarf, finds_a_package_when_the_skeletons_are_in_a_debug_file)
{
    uint64_t offset = copy_moved_plugin(FIRST_VERSION);
    shell("dwp *.dwo -o lib.so.dwp && rm *.dwo && mkdir .debug && "
          "objcopy --only-keep-debug lib.so .debug/lib.debug && "
          "objcopy --strip-all --add-gnu-debuglink=.debug/lib.debug lib.so stripped.so && "
          "mv stripped.so lib.so");
    assert_chain("lib.so", offset);
}

Test(split_dwarf, gives_no_function_the_line_of_another_when_the_dwo_is_missing_or_stale)
{
    for (unsigned version = FIRST_VERSION; version <= LAST_VERSION; version++) {
        uint64_t offset = copy_moved_plugin(version);
        shell("cp moved%u-more.dwo moved%u-main.dwo", version, version);
        assert_line_and_name_are_apart(offset);
        shell("rm *.dwo");
        assert_line_and_name_are_apart(offset);
    }
}

Test(split_dwarf, gives_no_wrong_name_when_version_5_string_offsets_have_no_header)
{
    uint64_t offset = copy_moved_plugin(5);
    shell("objcopy --decompress-debug-sections moved5-main.dwo && "
          "objcopy --dump-section .debug_str_offsets.dwo=whole moved5-main.dwo && "
          "tail -c +9 whole > part && "
          "objcopy --update-section .debug_str_offsets.dwo=part moved5-main.dwo");
    assert_line_and_name_are_apart(offset);
}
