/* The CPU profiler, on a program that measures out its own CPU time. Load cannot change that. */
#include "examples/preload.h"

#include <criterion/criterion.h>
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
