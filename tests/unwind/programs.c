/* Runs the programs in tests/programs whose exact code or linking matters. */
#include "support/child.h"
#include "unwind/programs/unwind_plugin.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>

TestSuite(programs, .timeout = 120);

#define PROGRAM(name) BUILD_DIR "/tests/programs/unwind_" name

static const char *output_of(const char *command)
{
    struct outcome run = run_command("$EMULATOR %s", command);
    cr_assert(succeeded(run), "%s: signal %d\n%s%s", command, run.signal, run.output, run.errors);
    return run.output;
}

Test(programs, unwinds_a_static_pie)
{
    assert_contains(output_of(PROGRAM("linked-static_pie")), "/unwind_linked-static_pie\n");
}

Test(programs, unwinds_static_programs)
{
    assert_contains(output_of(PROGRAM("linked-static")), "/unwind_linked-static\n");
    assert_contains(output_of(PROGRAM("linked-static_no_index")), "-static_no_index\n");
    setenv("NO_DESCRIPTORS", "1", true);
    assert_contains(output_of(PROGRAM("linked-static_no_index")), "-static_no_index\n");
}

Test(programs, unwinds_a_program_with_gaps_between_its_segments)
{
    assert_contains(output_of(PROGRAM("linked-gaps")), "/unwind_linked-gaps\n");
}

Test(programs, tells_plugins_apart_without_the_loaders_help)
{
    const char *output =
        output_of(PROGRAM("linked-no_loader ") PLUGIN_PATH("small") " " PLUGIN_PATH("large"));
    assert_contains(output, "-no_loader\n");
    assert_contains(output, "/unwind_plugin-small.so\n/");
    assert_contains(output, "/unwind_plugin-large.so\n");
}

Test(programs, links_no_table_reader_for_frame_pointers_alone)
{
    const char *symbols = output_of(PROGRAM("pointers_only && nm ") PROGRAM("pointers_only"));
    assert_contains(symbols, "sci_follow_chain");
    assert_lacks(symbols, "sci_eh_find_fde");
    assert_lacks(symbols, "sci_module_look_up");
}

Test(programs, calls_the_stacks_of_main_and_of_a_constructor_whole)
{
    cr_assert_str_eq(output_of(PROGRAM("roots")),
                     "constructor: whole\nmain: whole\nchain: whole\n");
}

Test(programs, needs_no_more_stack_than_documented)
{
    const char *line = output_of(PROGRAM("stack_use"));
    unsigned count = 0;
    size_t bytes;
    for (int length; sscanf(line, "%*s %zu %*u%n", &bytes, &length) == 1; line += length) {
        cr_assert_leq(bytes, 8 << 10, "%s", line);
        count++;
    }
    cr_assert_eq(count, 12);
}

Test(programs, samples_threads_in_malloc_dlopen_fork_and_exceptions)
{
    cr_assert_eq(count_of(output_of(PROGRAM("sampled 1000")), " samples, "), 5);
}

#if defined(__x86_64__)
Test(programs, is_right_at_every_instruction)
{
    cr_assert_gt(strtol(output_of(PROGRAM("steps")), NULL, 10), 5000);
}

Test(programs, finishes_a_threads_first_walk_wherever_a_handler_walks_first)
{
    cr_assert_gt(strtol(output_of(PROGRAM("interrupted first")), NULL, 10), 200);
}

Test(programs, reuses_a_memo_wherever_a_fork_left_its_walk)
{
    cr_assert_gt(strtol(output_of(PROGRAM("interrupted fork")), NULL, 10), 200);
}

Test(programs, finishes_a_capture_wherever_a_handler_captures)
{
    cr_assert_gt(strtol(output_of(PROGRAM("interrupted inside repeated")), NULL, 10), 100);
    cr_assert_gt(strtol(output_of(PROGRAM("interrupted inside new")), NULL, 10), 400);
}

Test(programs, reuses_a_memo_wherever_a_fork_left_its_capture)
{
    cr_assert_gt(strtol(output_of(PROGRAM("interrupted fork new")), NULL, 10), 400);
}
#endif
