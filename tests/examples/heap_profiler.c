/* The heap profiler, on a program whose allocations are known. */
#include "examples/preload.h"

#include <criterion/criterion.h>

TestSuite(heap_profiler, .timeout = 120);

/* The program also changes directory and closes stderr before it exits. */
static const char *profile(const char *options, const char *command)
{
    return run_workload("heap_profiler", options, command);
}

Test(heap_profiler, counts_each_call_of_the_malloc_family_once)
{
    const char *idle = profile("", "heap_workload"), *busy = profile("", "heap_workload family");
    cr_assert_eq(number_after(busy, "allocations: ") - number_after(idle, "allocations: "), 11);
    cr_assert_eq(number_after(busy, "allocated bytes: ") - number_after(idle, "allocated bytes: "),
                 17376);
    assert_contains(section_of(busy, "8192 bytes in 1 calls from:"), " in use_whole_family ");
    assert_lacks(profile("top=0", "heap_workload family"), "use_whole_family");
}

Test(heap_profiler, loses_no_count_among_threads)
{
    const char *idle = profile("", "heap_workload threads 0");
    const char *busy = profile("top=0", "heap_workload threads 5000");
    cr_assert_eq(number_after(busy, "allocations: ") - number_after(idle, "allocations: "),
                 4 * 5000 * 11);
    assert_lacks(busy, "use_whole_family");
    assert_lacks(busy, "incomplete");
}

Test(heap_profiler, names_the_line_and_thread_of_each_leak)
{
    const char *report = profile("", "heap_workload leak");
    assert_contains(section_of(report, "50000 bytes in 1 blocks never freed, from thread T0:"),
                    marked_line("heap_workload", "main's leak"));
    assert_contains(section_of(report, "21000 bytes in 3 blocks never freed, from thread T1:"),
                    marked_line("heap_workload", "thread's leak"));
    report = profile("top=0:leaks=1", "heap_workload leak");
    cr_assert_eq(count_of(report, "never freed"), 1);
    assert_contains(report, "smaller groups of unfreed blocks are not shown");
}

Test(heap_profiler, shows_a_leak_of_no_bytes)
{
    const char *report = profile("top=0", "heap_workload empty_leak");
    assert_contains(report, "\n0 bytes in 1 blocks never freed");
    assert_lacks(report, "not shown");
}

Test(heap_profiler, leaves_out_suppressed_leaks)
{
    run_command("printf 'leak:^leak_in_thread$\\r\\n' >%s/known", scratch_folder());
    const char *report = profile("top=0:suppressions=known", "heap_workload leak");
    assert_contains(report, "50000 bytes in 1 blocks");
    assert_lacks(report, "21000 bytes");
    assert_contains(report, "1 leak:^leak_in_thread$");
}

Test(heap_profiler, reports_for_each_forked_child_but_not_for_vfork)
{
    cr_assert_str_empty(profile("top=1:leaks=1:log_path=log", "heap_workload fork"));
    const char *counts = run_command("grep -c ^allocations: %s/log.*", scratch_folder()).output;
    cr_assert_eq(count_of(counts, ":1\n"), 11, "%s", counts);
    cr_assert_eq(count_of(profile("", "heap_workload vfork"), "allocations: "), 1);
}

Test(heap_profiler, saves_the_chosen_counter_as_folded_stacks)
{
    assert_contains(
        profile("profile_path=heap:format=folded:counter=inuse_objects", "heap_workload leak"),
        "\nprofile: /");
    const char *folded = run_command("cat %s/heap.*", scratch_folder()).output;
    assert_contains(folded, "main;leak 1\n");
    assert_contains(folded, "leak_in_thread 3\n");
    assert_contains(profile("profile_path=no/folder", "heap_workload"),
                    "cannot save the profile /");
}

Test(heap_profiler, does_not_start_the_program_with_a_bad_option)
{
    struct outcome run = run_preloaded("heap_profiler", "tpo=3", "heap_workload");
    cr_assert(run.exited && run.exit_code == 1);
    cr_assert_str_empty(run.output);
    assert_contains(run.errors, "HEAP_PROFILER_OPTIONS: \"tpo\" is an unknown option");
}
