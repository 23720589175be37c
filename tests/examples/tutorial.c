/* The three steps of docs/tutorial.md, built from the page itself. */
#include "examples/preload.h"

#include <criterion/criterion.h>

TestSuite(tutorial, .timeout = 120);

/* The program closes stderr unless it is given `keep_stderr`. Step 1 does not outlast that. */
static const char *track(unsigned step, const char *options, const char *arguments)
{
    struct outcome run =
        run_command("TRACKER_OPTIONS=%s LD_PRELOAD=" BUILD_DIR
                    "/tests/examples/tracker_%u.so " BUILD_DIR "/tests/programs/heap_workload %s",
                    options, step, arguments);
    cr_assert(run.exited && run.exit_code == 3, "%s", run.errors);
    return run.errors;
}

Test(tutorial, step_1_counts_unfreed_blocks)
{
    unsigned long long idle = number_after(track(1, "", "threads 0 keep_stderr"), "");
    cr_assert_gt(idle, 0);
    cr_assert_eq(number_after(track(1, "", "threads 50 keep_stderr"), ""), idle);
    cr_assert_geq(number_after(track(1, "", "leak keep_stderr"), ""), 4);
}

Test(tutorial, step_2_groups_blocks_by_stack_and_takes_options)
{
    const char *report = track(2, "", "leak");
    assert_contains(section_of(report, "21000 bytes never freed, from:"),
                    marked_line("heap_workload", "thread's leak"));
    report = track(2, "top=1", "leak");
    cr_assert_eq(count_of(report, "bytes never freed, from:"), 1);
    assert_contains(report, marked_line("heap_workload", "main's leak"));
}

Test(tutorial, step_3_reports_only_the_blocks_that_are_lost)
{
    const char *command =
        "LD_PRELOAD=" BUILD_DIR "/tests/examples/tracker_3.so " BUILD_DIR "/tests/programs/leaky";
    struct outcome run = run_command("%s loses", command);
    cr_assert_eq(run.exit_code, 23);
    cr_assert_eq(count_of(run.errors, "1000 bytes lost at"), 3);
    assert_contains(run.errors, marked_line("leaky", "head"));
    assert_contains(run.errors, marked_line("leaky", "tail"));
    assert_lacks(run.errors, "_IO_file_doallocate");
    run = run_command("%s keeps_in_thread", command);
    cr_assert(succeeded(run) && !*run.errors, "%s", run.errors);
}
