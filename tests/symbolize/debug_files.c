/* Debug data in other files: found where distributions put it, and used only if it belongs. */
#include "support/child.h"
#include "symbolize/binary.h"
#include "symbolize/plugins.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(debug_files, .timeout = 120);

/* Makes lib.so, which links to lib.debug, and returns the offset of the call. */
static uint64_t split_plugin(const char *plugin)
{
    enter_scratch_folder();
    shell("objcopy --only-keep-debug --compress-debug-sections=zlib %s lib.debug && "
          "objcopy --strip-all --add-gnu-debuglink=lib.debug %s lib.so",
          plugin, plugin);
    return offset_of_call(plugin);
}

static void assert_chain(const char *path, uint64_t offset)
{
    sc_place place = look_up_in_file(path, offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
}

static void assert_symbol_only(const char *path, uint64_t offset)
{
    sc_place place = look_up_in_file(path, offset);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
}

/* Looks in lib.so, with ./root in place of /usr/lib/debug. */
static sc_place look_up_under_root(struct sci_build_id build_id, uint64_t offset)
{
    struct sci_binary *binary = sci_binary_create(
        &(struct sci_binary_spec){.paths = {"lib.so"}, .build_id = build_id, .debug_root = "root"});
    sc_place place = {0};
    struct sci_answer answer = {.module_offset = offset};
    cr_assert_eq(sci_binary_name(binary, &place, &answer, SC_EXACT_PC), SC_OK);
    sci_binary_destroy(binary);
    return place;
}

static struct sci_build_id build_id_of(const char *path)
{
    enum { NOTE_HEADER_BYTES = 16 };
    struct bytes file = read_whole_file(path), note = section_of(file, ".note.gnu.build-id");
    struct sci_build_id id =
        sci_build_id_from(note.at + NOTE_HEADER_BYTES, note.size - NOTE_HEADER_BYTES);
    free(file.at);
    return id;
}

Test(debug_files, follows_a_link_to_each_of_its_places)
{
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    assert_chain("lib.so", offset);
    shell("mkdir elsewhere && ln -s ../lib.so elsewhere/link.so");
    assert_chain("elsewhere/link.so", offset);
    shell("mkdir .debug && mv lib.debug .debug");
    assert_chain("lib.so", offset);
    shell("mkdir -p \"root$(pwd -P)\" && mv .debug/lib.debug \"root$(pwd -P)\"");
    assert_symbol_only("lib.so", offset);
    sc_place place = look_up_under_root(build_id_of("lib.so"), offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
}

Test(debug_files, finds_one_by_build_id_even_when_the_binary_is_gone)
{
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    struct sci_build_id id = build_id_of("lib.so");
    const char *text = look_up_in_file("lib.so", offset).build_id;
    shell("mkdir -p root/.build-id/%.2s && mv lib.debug root/.build-id/%.2s/%s.debug && rm lib.so",
          text, text, text + 2);
    sc_place place = look_up_under_root(id, offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));

    shell("cp " PLUGINS "other.so root/.build-id/%.2s/%s.debug", text, text + 2);
    cr_assert_eq(look_up_under_root(id, offset).frame_count, 0);
}

Test(debug_files, refuses_one_with_another_build_id)
{
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    shell("cp " PLUGINS "other.so lib.debug");
    assert_symbol_only("lib.so", offset);
}

Test(debug_files, goes_by_the_checksum_when_there_is_no_build_id)
{
    uint64_t offset = split_plugin(PLUGINS "noid.so");
    assert_chain("lib.so", offset);
    shell("printf x >> lib.debug");
    assert_symbol_only("lib.so", offset);
}

Test(debug_files, checks_one_that_is_far_larger_than_its_binary)
{
    uint64_t offset = split_plugin(PLUGINS "noid.so");
    shell("truncate -s 12M lib.debug && "
          "objcopy --strip-all --add-gnu-debuglink=lib.debug " PLUGINS "noid.so lib.so");
    assert_chain("lib.so", offset);
    shell("truncate -s 2G lib.debug");
    assert_symbol_only("lib.so", offset);
    unlink("lib.debug");
}

Test(debug_files, passes_over_a_link_to_a_pipe_or_to_the_stripped_file)
{
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    shell("mkdir .debug && mv lib.debug .debug && mkfifo lib.debug");
    assert_chain("lib.so", offset);
    shell("objcopy --strip-debug --add-gnu-debuglink=.debug/lib.debug " PLUGINS
          "dwarf5.so lib.so && "
          "ln -sf lib.so lib.debug");
    assert_chain("lib.so", offset);
}

Test(debug_files, takes_symbols_from_one_that_has_no_dwarf)
{
    split_plugin(PLUGINS "nodebug.so");
    struct outcome symbols = run_command("nm lib.debug | grep ' return_address'");
    sc_place place = look_up_in_file("lib.so", strtoull(symbols.output, NULL, 16));
    assert_contains(describe(&place), "\nreturn_address");
}

Test(debug_files, falls_back_from_an_unknown_compression)
{
    enum { ZSTD_COMPRESSION = 2 };
    enter_scratch_folder();
    struct bytes file = read_whole_file(PLUGINS "zlib.so");
    section_of(file, ".debug_info").at[0] = ZSTD_COMPRESSION;
    write_whole_file("lib.so", file);
    free(file.at);
    assert_symbol_only("lib.so", offset_of_call(PLUGINS "zlib.so"));
}

/* The two files are spelled out in tests/symbolize/programs/symbols_shared.S, as dwz lays them out.
 */
Test(debug_files, follows_names_into_an_alternate_file_that_belongs)
{
    enter_scratch_folder();
    shell("cp " PLUGINS "uses_shared.so " PLUGINS "shared.debug .");
    uint64_t offset = strtoull(run_command("nm uses_shared.so | grep ' code$'").output, NULL, 16);
    sc_place place = look_up_in_file("uses_shared.so", offset);
    cr_assert_eq(place.frame_count, 3, "%s", describe(&place));
    cr_assert_str_eq(place.frames[0].function, "shared_string");
    cr_assert_str_eq(place.frames[1].function, "shared_entry");
    cr_assert_eq(place.frames[2].line, 11);

    struct bytes shared = read_whole_file("shared.debug");
    section_of(shared, ".note.gnu.build-id").at[16] ^= 1;
    write_whole_file("shared.debug", shared);
    free(shared.at);
    place = look_up_in_file("uses_shared.so", offset);
    cr_assert(place.frame_count == 3 && !place.frames[0].function && !place.frames[1].function);
    cr_assert_str_eq(place.frames[2].function, "code");
}
