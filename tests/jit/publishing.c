/* What a debugger would read, checked by the library's own ELF reader and by binutils. */
#include "gdb_interface.h"
#include "generated.h"
#include "support/child.h"
#include "support/failures.h"

#include <sancommon/process.h>

#include <string.h>

TestSuite(publishing, .timeout = 120);

/* These count calls. Being strong, the definition takes the place of the library's. */
static unsigned registered, unregistered;

void __jit_debug_register_code(void);
void __jit_debug_register_code(void)
{
    const char *object = __jit_debug_descriptor.relevant_entry->symfile_addr;
    if (memcmp(object, "\177ELF", 4) == 0)
        ++*(__jit_debug_descriptor.action_flag == 1 ? &registered : &unregistered);
}

static unsigned count_entries(void)
{
    unsigned count = 0;
    struct jit_code_entry *entry = __jit_debug_descriptor.first_entry, *previous = NULL;
    for (; entry; previous = entry, entry = entry->next_entry, count++)
        cr_assert_eq(entry->prev_entry, previous);
    return count;
}

Test(publishing, lists_code_from_publication_to_withdrawal)
{
    char *code = map_code(4);
    cr_assert_eq(__jit_debug_descriptor.version, 1);
    assert_status(sc_jit_publish(code), SC_NOT_FOUND);
    for (size_t i = 0; i < 4; i++)
        assert_ok(announce_span(code + i, 1, "name"));
    for (size_t i = 0; i < 3; i++)
        assert_ok(sc_jit_publish(code + i));
    assert_status(sc_jit_publish(code), SC_ALREADY_EXISTS);
    cr_assert(count_entries() == 3 && registered == 3);

    static const size_t order[] = {1, 2, 0};
    assert_ok(sc_jit_withdraw(code + 3));
    for (unsigned i = 0; i < 3; i++) {
        assert_ok(sc_jit_withdraw(code + order[i]));
        cr_assert(count_entries() == 2 - i && unregistered == i + 1);
    }
}

Test(publishing, builds_an_object_with_the_same_names_lines_and_unwind_data)
{
    enum { SIZE = 400 };
    static char expected[SIZE][64], object[4096];
    char *code = generate(8);
    struct unwind_data data = unwind_data_for(code);
    sc_jit_line lines[] = {{0, 900000, 200, "dir/a.script"},
                           {4, 3, 64, NULL},
                           {70, 67, 0, "b.script"},
                           {300, 2, 1, "dir/a.script"}};
    assert_ok(sc_jit_announce(&(sc_jit_code){code, SIZE, "trace 1", lines, 4, &data, sizeof data}));
    assert_ok(sc_jit_publish(code));
    for (size_t i = 0; i < SIZE; i++)
        strcpy(expected[i], name_now(code + i));
    size_t size = __jit_debug_descriptor.first_entry->symfile_size;
    cr_assert_leq(size, sizeof object);
    memcpy(object, __jit_debug_descriptor.first_entry->symfile_addr, size);
    assert_ok(sc_jit_withdraw(code));

    assert_ok(sc_jit_announce_object(object, size));
    for (size_t i = 0; i < SIZE; i++)
        cr_assert_str_eq(name_now(code + i), expected[i]);
    cr_assert(found_caller(capture_through(code)));
    assert_ok(sc_jit_publish(code));
    cr_assert_arr_eq(__jit_debug_descriptor.first_entry->symfile_addr, object, size);
}

Test(publishing, changes_nothing_when_memory_runs_out)
{
    static char name[40000];
    char *code = map_code(1);
    assert_ok(announce_span(code, 1, (char *)memset(name, 'x', sizeof name - 1)));
    size_t mapped_bytes = sc_mapped_bytes();
    fail_once(OS_MAP, 0);
    assert_status(sc_jit_publish(code), SC_NO_MEMORY);
    cr_assert(count_entries() == 0 && sc_mapped_bytes() == mapped_bytes);
    assert_ok(sc_jit_publish(code));
}

Test(publishing, keeps_gdbs_symbols_in_the_stripped_example)
{
    struct outcome symbols = run_command("nm -D " BUILD_DIR "/tests/programs/jit_stripped");
    assert_contains(symbols.output, "__jit_debug_descriptor");
    assert_contains(symbols.output, "__jit_debug_register_code");
}

Test(publishing, leaves_the_list_of_another_copy_alone)
{
    struct outcome program =
        run_command("cd " BUILD_DIR "/tests/programs && ./jit_debuggee ./jit_debuggee-plugin.so");
    cr_assert(succeeded(program), "%s", program.errors);
}

Test(publishing, is_not_linked_by_a_program_that_only_announces)
{
    struct outcome symbols = run_command("nm " BUILD_DIR "/tests/programs/jit_only");
    assert_contains(symbols.output, "sc_jit_announce");
    assert_lacks(symbols.output, "__jit_debug");
    assert_lacks(symbols.output, "sc_symbolize");
    assert_lacks(symbols.output, "sc_unwind");
}

Test(publishing, the_example_prints_its_generated_frame_twice)
{
    struct outcome example = run_command(BUILD_DIR "/examples/jit");
    cr_assert(succeeded(example), "%s", example.errors);
    cr_assert_eq(count_of(example.output, " in generated_call_back greeting.script:2:5\n"), 2, "%s",
                 example.output);
    cr_assert_eq(count_of(example.output, " in main "), 2, "%s", example.output);
}
