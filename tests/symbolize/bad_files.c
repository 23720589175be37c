/* Cut, corrupt, absurd and changing files give fewer names, and never a wrong one. */
#include "support/child.h"
#include "support/random.h"
#include "symbolize/plugins.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(bad_files, .timeout = 120);

static sc_status look_up_in_memory(struct bytes object, sc_place *place, uint64_t offset)
{
    struct sci_binary binary = {.memory = object.at, .memory_bytes = object.size};
    return look_up_in_binary(binary, place, offset);
}

Test(bad_files, says_why_a_file_cannot_be_opened)
{
    enter_scratch_folder();
    shell("mkfifo pipe && : > empty");
    size_t mapped_bytes = sc_mapped_bytes();
    sc_symbol_file *file;
    cr_assert_eq(sc_symbol_file_open("missing", &file), SC_NOT_FOUND);
    cr_assert_eq(sc_symbol_file_open("pipe", &file), SC_NOT_FOUND);
    cr_assert_eq(sc_symbol_file_open(".", &file), SC_NOT_FOUND);
    cr_assert_eq(sc_symbol_file_open("empty", &file), SC_BAD_FORMAT);
    cr_assert_eq(sc_symbol_file_open(PLUGIN_SOURCE, &file), SC_BAD_FORMAT);
    cr_assert_eq(sc_symbol_file_open(PLUGINS "mixed.so.o", &file), SC_UNSUPPORTED);
    cr_assert_null(file);
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
}

Test(bad_files, keeps_the_build_id_of_a_file_whose_end_is_cut_off)
{
    enter_scratch_folder();
    uint64_t offset = offset_of_call(PLUGINS "dwarf5.so");
    shell("head -c 1000 " PLUGINS "dwarf5.so > cut.so");
    sc_place place = look_up_in_file("cut.so", offset);
    cr_assert_eq(place.frame_count, 0);
    cr_assert_str_eq(place.build_id, look_up_in_file(PLUGINS "dwarf5.so", offset).build_id);
}

Test(bad_files, gives_no_wrong_name_when_any_section_is_cut_short)
{
    uint64_t offset = offset_of_call(PLUGINS "dwarf5.so");
    struct bytes file = read_whole_file(PLUGINS "dwarf5.so");
    const Elf64_Ehdr *header = (Elf64_Ehdr *)file.at;
    Elf64_Shdr *sections = (Elf64_Shdr *)(file.at + header->e_shoff);
    sc_place place = {0};
    for (Elf64_Shdr *section = sections; section < sections + header->e_shnum; section++) {
        uint64_t size = section->sh_size;
        for (section->sh_size = 0; section->sh_size < size; section->sh_size += 1 + size / 100) {
            cr_assert_eq(look_up_in_memory(file, &place, offset), SC_OK);
            cr_assert(has_nothing_wrong(&place), "%s", describe(&place));
        }
        section->sh_size = size;
    }
    free(file.at);
}

Test(bad_files, notices_any_flipped_bit_in_compressed_data)
{
    uint64_t offset = offset_of_call(PLUGINS "zlib.so");
    struct bytes file = read_whole_file(PLUGINS "zlib.so"), info = section_of(file, ".debug_info");
    sc_place place = {0};
    size_t refusals = 0;
    for (size_t i = 0; i < info.size; i++) {
        info.at[i] ^= (uint8_t)(1 << i % 8);
        look_up_in_memory(file, &place, offset);
        cr_assert(has_nothing_wrong(&place), "byte %zu: %s", i, describe(&place));
        refusals += has_symbol_only(&place, "outer");
        info.at[i] ^= (uint8_t)(1 << i % 8);
    }
    cr_assert_gt(refusals, info.size / 2);
    free(file.at);
}

Test(bad_files, survives_random_damage_and_leaks_nothing)
{
    uint64_t offset = offset_of_call(PLUGINS "dwarf5.so"), seed = 1;
    struct bytes file = read_whole_file(PLUGINS "dwarf5.so");
    struct bytes damaged = read_whole_file(PLUGINS "dwarf5.so");
    size_t start = (size_t)(section_of(file, ".comment").at - file.at);
    size_t mapped_bytes = sc_mapped_bytes(), unharmed = 0;
    for (unsigned round = 0; round < 2000; round++) {
        memcpy(damaged.at, file.at, file.size);
        for (unsigned i = 0; i <= round % 16; i++)
            damaged.at[start + random_below(&seed, (uint32_t)(file.size - start))] =
                (uint8_t)random_next(&seed);
        sc_place place = {0};
        cr_assert_eq(look_up_in_memory(damaged, &place, offset), SC_OK);
        unharmed += has_whole_chain(&place, "outer");
        sc_place_release(&place);
    }
    cr_assert(unharmed > 0 && unharmed < 2000);
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    free(file.at);
    free(damaged.at);
}

Test(bad_files, refuses_debug_data_that_expands_absurdly)
{
    enter_scratch_folder();
    /* One unit whose 32 MB of zeros shrink to 32 KB. */
    enum { UNIT_BYTES = 32 << 20 };
    struct bytes file = read_whole_file(PLUGINS "dwarf5.so"),
                 info = section_of(file, ".debug_info");
    struct bytes huge = {memcpy(calloc(UNIT_BYTES, 1), info.at, info.size), UNIT_BYTES};
    memcpy(huge.at, &(uint32_t){UNIT_BYTES - 4}, 4);
    write_whole_file("info", huge);
    free(huge.at);
    free(file.at);
    shell("objcopy --update-section .debug_info=info " PLUGINS "dwarf5.so big.so && "
          "objcopy --compress-debug-sections=zlib big.so lib.so && rm info");

    uint64_t offset = offset_of_call(PLUGINS "dwarf5.so");
    sc_place place = look_up_in_file("lib.so", offset);
    cr_assert(has_symbol_only(&place, "outer"), "%s", describe(&place));
    place = look_up_in_file("big.so", offset);
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
    unlink("big.so");
}

/* A data lookup reads the headers and no DWARF, so the change falls between two reads. The padded
 * plugins are too large for the first to bring in all that the second needs. */
static sc_place look_up_after_change(const char *plugin, const char *change)
{
    enter_scratch_folder();
    shell("cp %s lib.so && touch -d 2020-01-01 lib.so", plugin);
    sc_symbol_file *file;
    sc_place place = {0};
    uint64_t offset = offset_of_call(plugin);
    cr_assert_eq(sc_symbol_file_open("lib.so", &file), SC_OK);
    cr_assert_eq(sc_symbol_file_lookup(file, &place, offset, SC_DATA_ADDRESS), SC_OK);
    shell("%s", change);
    cr_assert_eq(chdir("/"), 0);
    cr_assert_eq(sc_symbol_file_lookup(file, &place, offset, SC_EXACT_PC), SC_OK, "%s", change);
    sc_symbol_file_close(file);
    return place;
}

Test(bad_files, gives_no_names_from_a_file_that_changed_between_lookups)
{
    static const char *const changes[] = {
        "rm lib.so",
        "truncate -s 5000 lib.so",
        "cat " PLUGINS "other.so > lib.so",
        "cat " PLUGINS "other_noid.so > lib.so",
        "cp " PLUGINS "other.so new && mv new lib.so",
        "rm lib.so && mkfifo lib.so",
    };
    for (size_t i = 0; i < sizeof changes / sizeof *changes; i++) {
        cr_assert_eq(look_up_after_change(PLUGINS "padded.so", changes[i]).frame_count, 0);
        cr_assert_eq(look_up_after_change(PLUGINS "padded_noid.so", changes[i]).frame_count, 0);
    }
}

Test(bad_files, goes_on_with_a_file_that_is_still_the_same_build)
{
    sc_place place = look_up_after_change(PLUGINS "padded.so", "cp lib.so new && mv new lib.so");
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
    place = look_up_after_change(PLUGINS "padded_noid.so", "chmod 700 lib.so");
    cr_assert(has_whole_chain(&place, "outer"), "%s", describe(&place));
}
