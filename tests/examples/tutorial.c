/* The three steps of docs/tutorial.md, built from the page itself. */
#include "examples/preload.h"

#include <criterion/criterion.h>

TestSuite(tutorial, .timeout = 120);

/* The program closes stderr unless it is given `keep_stderr`. Only step 3 outlasts that. */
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

Test(tutorial, step_2_names_each_block)
{
    const char *report = track(2, "", "leak keep_stderr");
    cr_assert_eq(count_of(report, "7000 bytes leaked at"), 3);
    cr_assert_eq(count_of(report, marked_line("heap_workload", "thread's leak")), 3);
}

Test(tutorial, step_3_groups_blocks_and_takes_options)
{
    assert_contains(track(3, "", "leak"), "21000 bytes leaked from:");
    const char *report = track(3, "top=1", "leak");
    cr_assert_eq(count_of(report, "bytes leaked from:"), 1);
    assert_contains(report, marked_line("heap_workload", "thread's leak"));
}
