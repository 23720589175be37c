/* Debug data in other files: found where distributions put it, and used only if it belongs. */
#include "support/child.h"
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

/* Looks in lib.so, with ./root in place of /usr/lib/debug. */
static sc_place look_up_under_root(struct sci_elf_build_id build_id, uint64_t offset)
{
    struct sci_binary binary = {.path = "lib.so", .build_id = build_id, .debug_root = "root"};
    sc_place place = {0};
    cr_assert_eq(look_up_in_binary(binary, &place, offset), SC_OK);
    return place;
}

static struct sci_elf_build_id build_id_of(const char *path)
{
    enum { NOTE_HEADER_BYTES = 16 };
    struct bytes file = read_whole_file(path), note = section_of(file, ".note.gnu.build-id");
    struct sci_elf_build_id id = {.size = note.size - NOTE_HEADER_BYTES};
    memcpy(id.bytes, note.at + NOTE_HEADER_BYTES, id.size);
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
    struct sci_elf_build_id id = build_id_of("lib.so");
    const char *text = look_up_in_file("lib.so", offset).build_id;
    shell("mkdir -p root/.build-id/%.2s && mv lib.debug root/.build-id/%.2s/%s.debug && rm lib.so",
          text, text, text + 2);
    sc_place place = look_up_under_root(id, offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));

    shell("cp " PLUGINS "other.so root/.build-id/%.2s/%s.debug", text, text + 2);
    cr_assert_eq(look_up_under_root(id, offset).frame_count, 0);
}

Test(debug_files, finds_one_in_each_place_that_debuginfod_caches_in)
{
    static const char *const places[][2] = {{"DEBUGINFOD_CACHE_PATH", "base"},
                                            {"XDG_CACHE_HOME", "base/debuginfod_client"},
                                            {"HOME", "base/.cache/debuginfod_client"},
                                            {"HOME", "base/.debuginfod_client_cache"}};
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    const char *id = look_up_in_file("lib.so", offset).build_id;
    shell("mv lib.debug kept");
    for (size_t i = 0; i < SCI_COUNT(places); i++) {
        shell("mkdir -p %s/%s && cp kept %s/%s/debuginfo", places[i][1], id, places[i][1], id);
        assert_symbol_only("lib.so", offset);
        setenv(places[i][0], "base", 1);
        assert_chain("lib.so", offset);
        shell("cp " PLUGINS "other.so %s/%s/debuginfo", places[i][1], id);
        assert_symbol_only("lib.so", offset);
        shell("rm -r base");
        unsetenv(places[i][0]);
    }
}

Test(debug_files, passes_over_a_path_that_can_never_be_opened)
{
    uint64_t offset = split_plugin(PLUGINS "dwarf5.so");
    shell("mkdir .debug && mv lib.debug .debug && ln -s lib.debug lib.debug");
    assert_chain("lib.so", offset);
}

Test(debug_files, keeps_the_scope_of_a_static_function)
{
    split_plugin(PLUGINS "mixed.so");
    uint64_t offset = address_of_symbol("lib.debug", "_ZN6shapesL5countEv");
    sc_place place = look_up_in_file("lib.so", offset);
    cr_assert_str_eq(place.frames[place.frame_count - 1].function, "shapes::count()");
    cr_assert_neq(place.frames[0].line, 0);
}

/* As Fedora makes it: only the symbols that .dynsym lacks. */
static void make_mini_debug_file(void)
{
    enter_scratch_folder();
    shell("objcopy --only-keep-debug " PLUGINS "dwarf5.so whole && "
          "objcopy -S --keep-symbol=return_address whole mini && xz mini && "
          "objcopy -S --add-section .gnu_debugdata=mini.xz " PLUGINS "dwarf5.so lib.so");
}

Test(debug_files, takes_local_symbols_from_gnu_debugdata)
{
    make_mini_debug_file();
    sc_place place = look_up_in_file("lib.so", address_of_symbol("whole", "return_address") + 1);
    cr_assert(has_symbol_only(&place, "return_address"), "%s", describe(&place));
    assert_symbol_only("lib.so", offset_of_call(PLUGINS "dwarf5.so"));
}

Test(debug_files, takes_nothing_from_damaged_gnu_debugdata)
{
    make_mini_debug_file();
    uint64_t offset = address_of_symbol("whole", "return_address");
    struct bytes file = read_whole_file("lib.so"), packed = section_of(file, ".gnu_debugdata");
    struct sci_binary binary = {.memory = file.at, .memory_bytes = file.size};
    sc_place place = {0};
    size_t refusals = 0;
    for (size_t i = 0; i < packed.size; i++) {
        packed.at[i] ^= (uint8_t)(1 << i % 8);
        cr_assert_eq(look_up_in_binary(binary, &place, offset), SC_OK);
        cr_assert(place.frame_count == 0 || has_symbol_only(&place, "return_address"));
        refusals += place.frame_count == 0;
        packed.at[i] ^= (uint8_t)(1 << i % 8);
    }
    cr_assert_gt(refusals, packed.size / 2);
    free(file.at);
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
    enum { UNKNOWN_COMPRESSION = 3 };
    enter_scratch_folder();
    struct bytes file = read_whole_file(PLUGINS "zlib.so");
    section_of(file, ".debug_info").at[0] = UNKNOWN_COMPRESSION;
    write_whole_file("lib.so", file);
    free(file.at);
    assert_symbol_only("lib.so", offset_of_call(PLUGINS "zlib.so"));
}

/* The two files are spelled out in programs/symbols_shared.S, as dwz lays them out. */
static void follow_names_into_supplement(const char *version, const char *section, size_t id_at)
{
    enter_scratch_folder();
    shell("cp " PLUGINS "uses_shared%s.so lib.so && cp " PLUGINS "shared%s.debug shared.debug",
          version, version);
    uint64_t offset = address_of_symbol("lib.so", "code");
    sc_place place = look_up_in_file("lib.so", offset);
    cr_assert_eq(place.frame_count, 3, "%s", describe(&place));
    cr_assert_str_eq(place.frames[0].function, "shared_string");
    cr_assert_str_eq(place.frames[1].function, "shared_entry");
    cr_assert_eq(place.frames[2].line, 11);

    struct bytes shared = read_whole_file("shared.debug");
    section_of(shared, section).at[id_at] ^= 1;
    write_whole_file("shared.debug", shared);
    free(shared.at);
    place = look_up_in_file("lib.so", offset);
    cr_assert(place.frame_count == 3 && !place.frames[0].function && !place.frames[1].function);
    cr_assert_str_eq(place.frames[2].function, "code");
}

Test(debug_files, follows_names_into_an_alternate_file_that_belongs)
{
    follow_names_into_supplement("4", ".note.gnu.build-id", 16);
}

Test(debug_files, follows_names_into_a_supplementary_file_that_belongs)
{
    follow_names_into_supplement("5", ".debug_sup", 5);
}
