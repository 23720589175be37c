/* The CPU profiler, on a program that measures out its own CPU time. Load cannot change that. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(cpu_profiler, .timeout = 120);

static const char *profile(const char *options, const char *command)
{
    return run_workload("cpu_profiler", options, command);
}

Test(cpu_profiler, ranks_the_functions_of_all_threads)
{
    const char *report = profile("profile_path=cpu:format=folded", "cpu_workload 100");
    const char *heavy = strstr(report, "  heavy\n"), *medium = strstr(report, "  medium\n");
    cr_assert(heavy && medium > heavy && strstr(medium, "  light\n"), "%s", report);
    unsigned long long samples = number_after(report, "samples: ");
    cr_assert(samples > 150 && samples < 350, "%s", report);
    assert_contains(run_command("cat %s/cpu.*", scratch_folder()).output, "main;heavy;burn ");
}

Test(cpu_profiler, gives_a_forked_child_only_its_own_samples)
{
    profile("log_path=log", "cpu_workload 50 fork");
    const char *child =
        run_command("cat $(grep -l in_child %s/log.*) </dev/null", scratch_folder()).output;
    cr_assert_eq(count_of(child, "cpu_profiler: process"), 1);
    assert_lacks(child, "heavy");
}

Test(cpu_profiler, reports_on_a_way_out_that_runs_no_destructor)
{
    cr_assert_eq(count_of(profile("", "cpu_workload 1 fork _Exit"), "samples: "), 2);
}

Test(cpu_profiler, samples_threads_that_allocate_and_fork)
{
    cr_assert_eq(count_of(profile("frequency=10000", "heap_workload fork"), "samples: "), 11);
    cr_assert_eq(count_of(profile("", "heap_workload vfork"), "samples: "), 1);
}

/* Reads a line such as "   50.0%        125  elsewhere". */
static unsigned long samples_of(const char *report, const char *function)
{
    char ending[32];
    snprintf(ending, sizeof ending, "  %s\n", function);
    const char *at = strstr(report, ending);
    while (at && *at != '%')
        at--;
    return at ? strtoul(at + 1, NULL, 10) : 0;
}

/* Adds up the stacks of the saved folded profile that `grep` picks. */
static unsigned long long sampled_ms(const char *grep_arguments)
{
    const char *sum = run_command("grep -h %s %s/cpu.* | awk '{n += $NF} END {print 4 * n}'",
                                  grep_arguments, scratch_folder())
                          .output;
    return strtoull(sum, NULL, 10);
}

/* On a busy machine one sample may stand for many threads, and it may fall in a thread's start or
 * end. So these count whole threads, and not functions. */
static void assert_shares_are_right(const char *command)
{
    const char *report = profile("profile_path=cpu:format=folded", command);
    unsigned long long brief_ms = number_after(report, "brief ms: ");
    unsigned long long long_ms = number_after(report, "long ms: ");
    unsigned long long in_brief = sampled_ms("-v -e main -e work_at_length");
    unsigned long long in_long = sampled_ms("work_at_length");
    cr_assert(in_brief > brief_ms * 2 / 3 && in_brief < brief_ms * 3 / 2, "%llu: %s", in_brief,
              report);
    cr_assert(in_long > long_ms * 2 / 3 && in_long < long_ms * 3 / 2, "%llu: %s", in_long, report);
}

Test(cpu_profiler, gives_threads_that_live_for_less_than_a_tick_their_share)
{
    assert_shares_are_right("cpu_threads short");
}

Test(cpu_profiler, gives_none_of_their_share_to_longer_threads)
{
    assert_shares_are_right("cpu_threads mixed");
}

/* The work is worth 125 samples. */
static void assert_samples_the_work(const char *command)
{
    const char *report = profile("", command);
    cr_assert_gt(samples_of(report, "elsewhere"), 50, "%s: %s", command, report);
}

Test(cpu_profiler, finds_a_thread_that_passed_no_hook)
{
    assert_samples_the_work("cpu_threads libc busy");
    assert_samples_the_work("cpu_threads clone busy");
}

Test(cpu_profiler, finds_such_a_thread_while_the_others_sleep_or_admits_the_gap)
{
    /* Before 6.4, Linux cannot signal whichever thread is running. */
    if (succeeded(run_command("printf '6.4\\n%%s\\n' $(uname -r) | sort -CV"))) {
        assert_samples_the_work("cpu_threads aio");
        assert_samples_the_work("cpu_threads clone");
    } else {
        assert_contains(profile("", "cpu_threads aio"), "incomplete: ");
    }
}

Test(cpu_profiler, samples_whatever_the_mask_and_hands_a_daemon_no_sample)
{
    assert_samples_the_work("cpu_threads daemon");
    assert_samples_the_work("cpu_threads inherited");
    assert_samples_the_work("cpu_threads handler");
}

Test(cpu_profiler, goes_on_sampling_once_a_thread_has_been_cancelled)
{
    assert_samples_the_work("cpu_threads cancel");
}

Test(cpu_profiler, spares_a_thread_whose_tls_is_not_libcs_and_admits_the_gap)
{
    assert_contains(profile("", "cpu_threads tls"), "has no samples");
    assert_contains(profile("", "cpu_threads tls busy"), "has no samples");
}

/* An old glibc's clock is coarse in any case. */
Test(cpu_profiler, leaves_the_cpu_clocks_as_fine_as_they_are_alone)
{
    const char *alone = run_command(BUILD_DIR "/tests/programs/cpu_threads clocks").errors;
    assert_contains(alone, "clock 2 is fine");
    assert_contains(profile("", "cpu_threads clocks"), alone);
}

Test(cpu_profiler, admits_time_that_it_could_not_sample)
{
    assert_contains(section_of(profile("", "cpu_threads hidden"), "incomplete: "),
                    "has no samples");
    assert_lacks(profile("", "cpu_threads daemon"), "incomplete: ");
}

Test(cpu_profiler, says_when_there_is_no_timer)
{
    struct outcome run =
        run_command("prlimit --sigpending=0 env LD_PRELOAD=" RUNTIMES "/cpu_profiler.so " BUILD_DIR
                    "/tests/programs/cpu_workload 1");
    cr_assert_eq(run.exit_code, 3);
    assert_contains(run.errors, "incomplete: the kernel had no timer for 2 threads");
}

Test(cpu_profiler, dumps_at_an_interval_and_goes_on_sampling)
{
    const char *report = profile("dump_interval_ms=100:top=1", "cpu_threads daemon");
    cr_assert_geq(count_of(report, "samples: "), 2, "%s", report);
    const char *last = report;
    for (const char *next; (next = strstr(last + 1, "samples: "));)
        last = next;
    cr_assert_gt(samples_of(last, "elsewhere"), 50, "%s", report);
}
