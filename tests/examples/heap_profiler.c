/* The heap profiler, on a program whose allocations are known. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

#define PLUGIN BUILD_DIR "/tests/programs/heap_plugin.so"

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
    assert_contains(profile("profile_path=new/folder/heap", "heap_workload"), "/new/folder/heap.");
    cr_assert(succeeded(run_command("test -f %s/new/folder/heap.*", scratch_folder())));
    assert_contains(profile("profile_path=/dev/null/heap", "heap_workload"),
                    "cannot save the profile /");
}

/* Adds up the numbers that start the lines which hold `words`. */
static unsigned long long sum_of_lines(const char *text, const char *words)
{
    unsigned long long sum = 0;
    for (const char *found = text; (found = strstr(found, words)); found++)
        sum += strtoull((const char *)memrchr(text, '\n', (size_t)(found - text)) + 1, NULL, 10);
    return sum;
}

Test(heap_profiler, gives_the_peak_and_only_the_sites_that_held_it)
{
    const char *report = profile("", "heap_workload peak");
    cr_assert_eq(number_after(report, "\npeak bytes: "), 8000000);
    assert_contains(section_of(report, "\n5000000 bytes at the peak from:"), " in rise_to_peak ");
    assert_contains(section_of(report, "\n3000000 bytes at the peak from:"),
                    " in hold_across_peak ");
    cr_assert_eq(count_of(report, "at the peak"), 2);
}

Test(heap_profiler, has_sites_that_add_up_to_the_peak_among_threads)
{
    const char *report = profile("top=1000", "heap_workload threads 5000");
    cr_assert_eq(sum_of_lines(report, " at the peak"), number_after(report, "\npeak bytes: "));
}

static void assert_near(const char *report, const char *label, double truth, double error)
{
    double estimate = (double)number_after(report, label);
    cr_assert(estimate > truth - error && estimate < truth + error, "%s%f", label, estimate);
}

Test(heap_profiler, estimates_each_site_from_samples)
{
    const char *report = profile("sample_bytes=8K", "heap_workload alternate");
    assert_near(report, "\nallocations: ", 2e6, 2e5);
    assert_near(report, "\nallocated bytes: ", 1024e6, 1e7);
    assert_near(report, "\nunfreed bytes: ", 250e6, 1e7);
    assert_near(report, "\npeak bytes: ", 250e6, 1e7);
    /* The small blocks' site comes second. */
    const char *second = strstr(strstr(report, " calls from:"), "\n\n");
    cr_assert(atof(second) > 21.6e6 && atof(second) < 26.4e6, "%s", report);
    assert_lacks(report, "incomplete");
    report = profile("sample_bytes=512K", "heap_workload peak");
    assert_contains(report, "\n5000000 bytes at the peak from:");
    assert_contains(report, "\nunfreed bytes: 0\n");
}

Test(heap_profiler, fits_a_pipe_unless_asked_for_more)
{
    const char *report = profile("", "heap_workload wide_leak");
    cr_assert_lt(strlen(report), 52 << 10);
    assert_contains(section_of(report, "100 bytes in 1 blocks never freed"), " frames left out>");
    assert_contains(report, "smaller groups of unfreed blocks are not shown");
    profile("leaks=256:log_path=log", "heap_workload wide_leak");
    cr_assert_str_eq(run_command("grep -c ' in main ' %s/log.*", scratch_folder()).output, "276\n");
}

Test(heap_profiler, follows_a_plugin_that_binds_deeply)
{
    const char *report = profile("", "heap_workload deep_plugin " PLUGIN);
    assert_contains(section_of(report, "\n99999 bytes in 1 blocks never freed"), " in swap_block ");
    assert_lacks(report, "54321 bytes in 1 blocks");
    assert_lacks(report, "incomplete");
}

Test(heap_profiler, says_when_the_program_has_an_allocator_of_its_own)
{
    assert_contains(profile("", "heap_rival-malloc"),
                    "\nincomplete: the program has its own malloc");
    assert_contains(profile("", "heap_rival-arena"),
                    "\nincomplete: operator new has a heap of its");
    assert_lacks(profile("", "heap_rival-forwarding"), "incomplete");
    assert_contains(profile("", "heap_workload own_memory 80"),
                    " MB of the program's memory is not");
    assert_lacks(profile("", "heap_workload own_memory 20"), "incomplete");
}

Test(heap_profiler, says_when_glibcs_debugging_malloc_comes_first)
{
    const char *report =
        run_command("LD_PRELOAD='libc_malloc_debug.so.0 " RUNTIMES "/heap_profiler.so' " BUILD_DIR
                    "/tests/programs/heap_workload")
            .errors;
    /* Before glibc 2.34 there is no such library. */
    if (strstr(report, "libc_malloc_debug.so.0"))
        assert_lacks(report, "incomplete");
    else
        assert_contains(report, "\nincomplete: the program has its own malloc");
}

static const char *profile_over_allocator(const char *command)
{
    return run_command("LD_PRELOAD='" RUNTIMES "/heap_profiler.so " BUILD_DIR
                       "/tests/programs/heap_allocator.so' " BUILD_DIR "/tests/programs/%s",
                       command)
        .errors;
}

Test(heap_profiler, says_when_the_real_allocator_is_called_by_other_names)
{
    assert_lacks(profile_over_allocator("heap_workload"), "incomplete");
    assert_contains(profile_over_allocator("heap_rival-plain"), "\nincomplete: operator new has");
    assert_contains(profile_over_allocator("heap_rival-sized"), " by other names than free\n");
    assert_contains(profile_over_allocator("heap_workload deep_plugin " PLUGIN),
                    "\nincomplete: a module was opened with RTLD_DEEPBIND");
}

Test(heap_profiler, dumps_at_a_signal_whether_the_program_handles_or_blocks_it)
{
    const char *reports =
        profile("dump_signal=sigUsr2:profile_path=dump:top=0", "heap_workload signals");
    /* Two dumps and the end in the parent, and one and the end in the child. */
    cr_assert_eq(count_of(reports, "\n11111 bytes in 1 blocks never freed"), 5, "%s", reports);
}

#if defined(__x86_64__) && __GLIBC_MINOR__ <= 40
Test(heap_profiler, lets_a_sleep_go_on_through_dump_signals_and_still_end)
{
    const char *reports =
        profile("dump_signal=USR2:profile_path=dump:top=0", "heap_workload signalled_sleep");
    cr_assert_geq(count_of(reports, "heap_profiler: process"), 2);
}
#endif

Test(heap_profiler, dumps_at_an_interval_and_cuts_no_sleep_short)
{
    profile("dump_interval_ms=1:profile_path=dump:format=folded:log_path=log",
            "heap_workload sleep");
    cr_assert_geq(atoi(run_command("grep -c '^profile: ' %s/log.*", scratch_folder()).output), 112);
}

Test(heap_profiler, ends_with_the_programs_last_thread_though_it_dumps)
{
    struct outcome run =
        run_preloaded("heap_profiler", "dump_interval_ms=1:profile_path=dump:log_path=log",
                      "heap_workload main_ends_first");
    cr_assert(succeeded(run));
    cr_assert_str_eq(run.output, "done\n");
}

Test(heap_profiler, does_not_start_the_program_with_a_bad_option)
{
    struct outcome run = run_preloaded("heap_profiler", "tpo=3", "heap_workload");
    cr_assert(run.exited && run.exit_code == 1);
    cr_assert_str_empty(run.output);
    assert_contains(run.errors, "HEAP_PROFILER_OPTIONS: \"tpo\" is an unknown option");
    run = run_preloaded("heap_profiler", "dump_signal=SEGV", "heap_workload");
    cr_assert(run.exited && run.exit_code == 1);
    assert_contains(run.errors, "\"dump_signal\" cannot be \"SEGV\"; it takes one of USR1|USR2|");
}
