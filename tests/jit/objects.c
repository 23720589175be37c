/* ELF objects from a real compiler, placed in memory as a JIT places them. */
#include "generated.h"
#include "loaded_object.h"
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"

#include <sancommon/process.h>
#include <sancommon/symbolize.h>

#include <string.h>

TestSuite(objects, .timeout = 120);

static sc_status announce_object(const struct object *object)
{
    return sc_jit_announce_object(object->bytes, object->size_bytes);
}

static void assert_whole_stacks(sc_stack_id first, sc_stack_id second)
{
    assert_contains(name_of_frame(first, 0), "inlined_step jit_module.c:4:5 < ");
    assert_contains(name_of_frame(first, 0), " < compiled_first jit_module.c:10:5");
    cr_assert_str_eq(name_of_frame(second, 0), "compiled_second jit_module.c:17:5");
    cr_assert(found_caller(first) && found_caller(second));
}

Test(objects, give_lines_inlined_calls_and_callers_even_after_withdrawal)
{
    struct object object = load_object();
    assert_ok(announce_object(&object));
    memset(object.bytes, 0, sizeof object.bytes);
    sc_stack_id first = capture_through(object.first), second = capture_through(object.second);
    assert_whole_stacks(first, second);
    assert_ok(sc_jit_withdraw(object.second));
    cr_assert_str_empty(name_now(object.first));
    assert_ok(announce_span(object.second, (size_t)3 * PLACE_BYTES, "successor"));
    meet(object.second);
    assert_whole_stacks(first, second);
}

Test(objects, may_have_compressed_sections)
{
    static const char *const paths[] = {BUILD_DIR "/tests/programs/jit_compressed.zlib",
                                        BUILD_DIR "/tests/programs/jit_compressed.zlib-gnu",
                                        BUILD_DIR "/tests/programs/jit_compressed.zstd"};
    for (size_t i = 0; i < 3; i++) {
        struct object object = load_object_from(paths[i]);
        if (strstr(paths[i], "-gnu"))
            cr_assert_not_null(section_named(&object, ".zdebug_info"));
        else
            cr_assert(section_named(&object, ".debug_info")->sh_flags & SHF_COMPRESSED);
        assert_ok(announce_object(&object));
        assert_whole_stacks(capture_through(object.first), capture_through(object.second));
    }
    struct object damaged = load_object_from(paths[0]);
    Elf64_Shdr *info = section_named(&damaged, ".debug_info");
    damaged.bytes[info->sh_offset + info->sh_size - 1] ^= 1;
    assert_status(announce_object(&damaged), SC_BAD_FORMAT);
}

Test(objects, may_be_unaligned_and_may_place_their_unwind_data)
{
    static char unaligned[sizeof(struct object)];
    struct object object = load_object();
    section_named(&object, ".eh_frame")->sh_addr = (uintptr_t)object.first + 4096;
    memcpy(unaligned + 1, object.bytes, object.size_bytes);
    assert_ok(sc_jit_announce_object(unaligned + 1, object.size_bytes));
    assert_whole_stacks(capture_through(object.first), capture_through(object.second));
}

Test(objects, fall_back_to_symbols_if_their_dwarf_is_corrupt)
{
    struct object object = load_object();
    memset(object.bytes + section_named(&object, ".debug_info")->sh_offset, 0xee, 16);
    assert_ok(announce_object(&object));
    assert_contains(name_now(object.first + 1), "compiled_first");
    assert_contains(name_now(object.second + 1), "compiled_second");
}

Test(objects, leave_the_gaps_between_their_sections_free)
{
    struct object object = load_object();
    assert_ok(announce_span(object.second + PLACE_BYTES, PLACE_BYTES, "between"));
    assert_ok(announce_object(&object));
    assert_ok(sc_jit_withdraw(object.first));
    cr_assert_str_eq(name_now(object.second + PLACE_BYTES), "between");
}

Test(objects, are_announced_whole_or_not_at_all)
{
    struct object object = load_object();
    assert_ok(announce_span(object.second, 1, "in_the_way"));
    assert_status(announce_object(&object), SC_ALREADY_EXISTS);
    cr_assert_str_empty(name_now(object.first));
    cr_assert_str_eq(name_now(object.second), "in_the_way");
}

static Elf64_Rela *first_relocation(struct object *object)
{
    return (Elf64_Rela *)(object->bytes + section_named(object, ".rela.eh_frame")->sh_offset);
}

#define assert_refused(change, status)                   \
    do {                                                 \
        struct object object = load_object();            \
        change;                                          \
        assert_status(announce_object(&object), status); \
        cr_assert_str_empty(name_now(object.first));     \
    } while (0)
#define SECTION(name) section_named(&object, name)

Test(objects, are_refused_with_a_named_status_if_malformed)
{
    assert_refused(object.size_bytes = 10, SC_BAD_FORMAT);
    assert_refused(object.size_bytes--, SC_BAD_FORMAT);
    assert_refused(object.header.e_ident[EI_CLASS] = ELFCLASS32, SC_BAD_FORMAT);
    assert_refused(object.header.e_shentsize = 40, SC_BAD_FORMAT);
    assert_refused(object.header.e_shnum = 1, SC_BAD_FORMAT);
    assert_refused(object.header.e_shstrndx = 999, SC_BAD_FORMAT);
    assert_refused(object.header.e_machine = EM_RISCV, SC_UNSUPPORTED);
    assert_refused(SECTION(".text.compiled_second")->sh_addr = 0, SC_BAD_FORMAT);
    assert_refused(SECTION(".text.compiled_second")->sh_addr = UINT64_MAX, SC_BAD_FORMAT);
    assert_refused(SECTION(".symtab")->sh_size = UINT64_MAX, SC_BAD_FORMAT);
    assert_refused(SECTION(".eh_frame")->sh_size -= 4, SC_BAD_FORMAT);
    assert_refused(SECTION(".debug_info")->sh_flags |= SHF_COMPRESSED, SC_UNSUPPORTED);
    assert_refused(first_relocation(&object)->r_offset = UINT64_MAX, SC_BAD_FORMAT);
    assert_refused(first_relocation(&object)->r_info |= UINT64_C(1) << 60, SC_BAD_FORMAT);
}

Test(objects, with_random_damage_are_refused_or_can_be_withdrawn)
{
    struct object whole = load_object();
    unsigned accepted = 0, rounds = 2000;
    uint64_t seed = 4;
    for (unsigned round = 0; round < rounds; round++) {
        struct object object = whole;
        for (unsigned i = 0; i < 4; i++)
            object.bytes[random_below(&seed, (uint32_t)object.size_bytes)] =
                (char)random_next(&seed);
        /* Damage may move the code, but one function stays put, to withdraw the object by. */
        Elf64_Shdr *kept = section_named(&whole, ".text.compiled_first");
        memcpy(object.bytes + ((char *)kept - whole.bytes), kept, sizeof *kept);
        object.header = whole.header;
        sc_status status = announce_object(&object);
        name_now(whole.first + 8);
        assert_status(sc_jit_withdraw(whole.first), status == SC_OK ? SC_OK : SC_NOT_FOUND);
        accepted += status == SC_OK;
    }
    cr_assert(accepted > 0 && accepted < rounds);
}

Test(objects, say_so_and_leak_nothing_when_naming_runs_out_of_memory)
{
    struct object object = load_object();
    assert_ok(announce_object(&object));
    size_t mapped_bytes = sc_mapped_bytes();
    bool has_failed = true;
    for (unsigned successes = 0; has_failed; successes++) {
        sc_place place = {0};
        fail_once(OS_MAP, successes);
        sc_status status = sc_symbolize(&place, (uintptr_t)object.second, SC_EXACT_PC, 0);
        has_failed = stop_failing(OS_MAP);
        /* Memory that was only wanted to cache the answer is no loss. */
        bool is_whole = place.frame_count > 0 && place.frames[0].function && place.frames[0].line;
        cr_assert(status == SC_OK ? is_whole : has_failed && status == SC_NO_MEMORY);
        sc_place_release(&place);
        sc_symbols_release();
        cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    }
}
