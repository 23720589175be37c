/* The frames at an address, in each layout of DWARF, and from symbol tables alone. */
#include "support/child.h"
#include "symbolize/plugins.h"

#include <sancommon/report.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>

TestSuite(frames, .timeout = 120);

static sc_place name_call(struct call call)
{
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0), SC_OK);
    cr_assert_eq(place.module_offset, call.offset);
    return place;
}

Test(frames, gives_each_inlined_call_its_own_line_in_every_layout)
{
    static const char *const kinds[] = {"dwarf2",      "dwarf3", "dwarf4", "dwarf5", "dwarf64",
                                        "unoptimized", "lto",    "zlib",   "zdebug", "dead4",
                                        "dead5",       "noid",   "mixed",  "zstd",   "padded",
                                        "split4",      "split5"};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        char path[4096];
        snprintf(path, sizeof path, PLUGINS "%s.so", kinds[i]);
        struct call call = run_plugin(path, "outer");
        sc_place loaded = name_call(call), on_disk = look_up_in_file(path, call.offset);
        cr_assert(has_whole_chain(&loaded, "outer"), "%s", describe(&loaded));
        cr_assert(has_whole_chain(&on_disk, "outer"), "%s", describe(&on_disk));
        cr_assert_str_eq(loaded.module, path);
    }
}

Test(frames, gives_the_column_of_each_call)
{
    sc_place place = name_call(run_plugin(PLUGINS "dwarf5.so", "outer"));
    cr_assert_eq(place.frames[0].column, sizeof "    uintptr_t address = ");
    cr_assert_eq(place.frames[1].column, sizeof "        in_block = ");
    cr_assert_eq(place.frames[2].column, sizeof "    return ");
}

Test(frames, gives_cxx_names_both_demangled_and_raw)
{
    struct call call = run_plugin(PLUGINS "mixed.so", "measure_box");
    for (unsigned round = 0; round < 2; round++) {
        sc_place place = name_call(call);
        cr_assert_eq(place.frame_count, 2, "%s", describe(&place));
        cr_assert_str_eq(place.frames[0].function, "shapes::Box<long>::measure(long)");
        cr_assert_str_eq(place.frames[0].raw_function, "_ZN6shapes3BoxIlE7measureEl");
        cr_assert_eq(
            place.frames[0].line,
            line_with(SOURCE_DIR "/tests/symbolize/programs/symbols_plugin_more.cpp", "MEASURE"));
        cr_assert_str_eq(place.frames[1].function, "measure_box");
    }
}

Test(frames, never_names_live_code_after_discarded_code)
{
    static const char *const paths[] = {PLUGINS "dead4.so", PLUGINS "dead5.so"};
    for (size_t i = 0; i < 2; i++) {
        uint64_t call = offset_of_call(paths[i]);
        /* This reaches back into start-up code, which has no debug data of its own. */
        for (uint64_t offset = call - 200; offset < call; offset++) {
            sc_place place = look_up_in_file(paths[i], offset);
            assert_lacks(describe(&place), "discarded");
            if (place.frame_count && place.frames[0].line)
                assert_lacks(describe(&place), "_clones");
            sc_place_release(&place);
        }
    }
}

static const char *const rival_plugins[] = {PLUGINS "rivals4.so", PLUGINS "rivals5.so"};
#define RIVALS_SOURCE SOURCE_DIR "/tests/symbolize/programs/symbols_rivals.cpp"

/* Returns the number of bytes in a function whose innermost frame has the line with `word`. */
static unsigned count_bytes_at_line(const char *path, const char *function, const char *word)
{
    const char *symbol = run_command("nm -S %s | grep ' %s$'", path, function).output;
    char *size;
    uint64_t start = strtoull(symbol, &size, 16), end = start + strtoull(size, NULL, 16);
    unsigned count = 0, line = line_with(RIVALS_SOURCE, word);
    unsigned last_dead_line = line_with(RIVALS_SOURCE, "#ifndef ONLY_DEAD_CODE");
    for (uint64_t offset = start; offset < end; offset++) {
        sc_place place = look_up_in_file(path, offset);
        assert_lacks(describe(&place), "discarded");
        cr_assert(place.frame_count > 0 && place.frames[0].file, "%s", describe(&place));
        cr_assert(place.frames[0].line == 0 || place.frames[0].line > last_dead_line, "%s",
                  describe(&place));
        if (place.frames[0].line == line && strcmp(function, "live") == 0)
            assert_contains(place.frames[0].function, "live_inner");
        count += place.frames[0].line == line;
        sc_place_release(&place);
    }
    return count;
}

Test(frames, tells_live_code_from_discarded_code_at_the_same_addresses)
{
    for (size_t i = 0; i < 2; i++)
        cr_assert_gt(count_bytes_at_line(rival_plugins[i], "live", "/* LIVE */"), 0);
}

Test(frames, gives_folded_functions_the_lines_of_the_first)
{
    for (size_t i = 0; i < 2; i++)
        cr_assert_gt(count_bytes_at_line(rival_plugins[i], "second_twin", "FIRST TWIN"), 0);
}

Test(frames, marks_a_chain_that_is_too_long_and_keeps_both_ends)
{
    struct call call = run_plugin(PLUGINS "deep.so", "deep");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0), SC_TRUNCATED);
    cr_assert_eq(place.frame_count, 256);
    cr_assert_str_eq(place.frames[0].function, "inner");
    cr_assert_str_eq(place.frames[255].function, "deep");
    cr_assert_eq(place.frames[255].line, line_with(PLUGIN_SOURCE, "return fourth_()"));
}

Test(frames, prints_a_name_that_needs_escaping_alike_from_the_cache)
{
    enter_scratch_folder();
    shell("objcopy --redefine-sym 'outer=a\nb' " PLUGINS "nodebug.so lib.so");
    struct call call = run_plugin("./lib.so", "outer");
    for (unsigned round = 0; round < 2; round++) {
        char text[1000];
        sc_writer writer = sc_writer_to_buffer(text, sizeof text);
        cr_assert_eq(sc_print_pcs(&writer, &call.return_address, 1, false), SC_OK);
        assert_contains(text, " in a\\x0ab (");
    }
}

Test(frames, moves_only_return_addresses_back)
{
    uintptr_t start = (uintptr_t)dlsym(run_plugin(PLUGINS "dwarf5.so", "outer").plugin, "outer");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, start, SC_EXACT_PC, 0), SC_OK);
    cr_assert_str_eq(place.frames[place.frame_count - 1].function, "outer");
    cr_assert_eq(place.symbol_offset, 0);
    cr_assert_eq(sc_symbolize(&place, start, SC_RETURN_ADDRESS, 0), SC_OK);
    assert_lacks(describe(&place), "\nouter ");
}

Test(frames, falls_back_to_the_symbol_table_and_then_to_the_module)
{
    sc_place place = name_call(run_plugin(PLUGINS "nodebug.so", "outer"));
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));

    struct call call = run_plugin(PLUGINS "stripped.so", "outer");
    place = name_call(call);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));

    /* The static function just outside `outer` lost its symbol. */
    uintptr_t before = call.return_address - 1 - place.symbol_offset - 1;
    cr_assert_eq(sc_symbolize(&place, before, SC_EXACT_PC, 0), SC_OK);
    cr_assert_eq(place.frame_count, 0, "%s", describe(&place));
    cr_assert_str_eq(place.module, PLUGINS "stripped.so");
    assert_contains(run_command("readelf -n %s", place.module).output, place.build_id);
}

Test(frames, names_code_whose_symbol_has_no_size)
{
    struct outcome symbols = run_command("nm " PLUGINS "dwarf5.so | grep ' frame_dummy$'");
    sc_place place = look_up_in_file(PLUGINS "dwarf5.so", strtoull(symbols.output, NULL, 16) + 2);
    cr_assert(has_symbol_only(&place, "frame_dummy"), "%s", describe(&place));
    cr_assert_str_eq(place.frames[0].file, "crtstuff.c");
    cr_assert_eq(place.symbol_offset, 2);
}

Test(frames, gives_the_same_symbols_before_and_after_sorting_them)
{
    uint64_t call = offset_of_call(PLUGINS "nodebug.so");
    sc_symbol_file *file;
    cr_assert_eq(sc_symbol_file_open(PLUGINS "nodebug.so", &file), SC_OK);
    sc_place sorted = {0};
    for (uint64_t offset = call - 400; offset < call + 100; offset++) {
        sc_place scanned = look_up_in_file(PLUGINS "nodebug.so", offset);
        cr_assert_eq(sc_symbol_file_lookup(file, &sorted, offset, SC_EXACT_PC), SC_OK);
        char *expected = strdup(describe(&scanned));
        cr_assert_str_eq(describe(&sorted), expected);
        free(expected);
        sc_place_release(&scanned);
    }
}

Test(frames, names_a_variable_only_when_asked_for_data)
{
    int *table = dlsym(run_plugin(PLUGINS "dwarf5.so", "outer").plugin, "plugin_table");
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, (uintptr_t)&table[7], SC_DATA_ADDRESS, 0), SC_OK);
    cr_assert(has_symbol_only(&place, "plugin_table"), "%s", describe(&place));
    cr_assert_eq(place.symbol_offset, 7 * sizeof *table);
    cr_assert_eq(place.symbol_size, 100 * sizeof *table);
    cr_assert_eq(sc_symbolize(&place, (uintptr_t)&table[7], SC_EXACT_PC, 0), SC_OK);
    cr_assert_eq(place.frame_count, 0);
}

/* Not by dlsym, which on musl does not know the vdso. */
static uintptr_t vdso_function_that_tells_time(void)
{
    enum { MAX_VDSO_BYTES = 1 << 20 };
    struct bytes vdso = {(uint8_t *)getauxval(AT_SYSINFO_EHDR), MAX_VDSO_BYTES};
    struct bytes symbols = section_of(vdso, ".dynsym"), names = section_of(vdso, ".dynstr");
    const Elf64_Sym *symbol = (const Elf64_Sym *)symbols.at;
    for (size_t i = 0; i < symbols.size / sizeof *symbol; i++) {
        if (strstr((const char *)names.at + symbol[i].st_name, "clock_gettime"))
            return (uintptr_t)vdso.at + symbol[i].st_value;
    }
    return 0;
}

Test(frames, names_code_in_the_vdso)
{
    if (!getauxval(AT_SYSINFO_EHDR))
        return; /* Emulators have none. */
    uintptr_t function = vdso_function_that_tells_time();
    cr_assert_neq(function, 0);
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, function, SC_EXACT_PC, 0), SC_OK);
    assert_contains(describe(&place), "clock_gettime");
    cr_assert_str_eq(place.module, "[vdso]");
}

Test(frames, finds_nothing_outside_every_module)
{
    sc_place place = name_call(run_plugin(PLUGINS "dwarf5.so", "outer"));
    cr_assert_eq(sc_symbolize(&place, (uintptr_t)&place, SC_EXACT_PC, 0), SC_NOT_FOUND);
    cr_assert(place.frame_count == 0 && !place.module && !place.build_id && !place.unloaded);
    cr_assert_eq(sc_symbolize(&place, 0, SC_RETURN_ADDRESS, 0), SC_NOT_FOUND);
}
