/* Habits of programs that every example must bear. */
#include "support/child.h"

#include <criterion/criterion.h>

#define WORKLOAD BUILD_DIR "/tests/programs/heap_workload"

TestSuite(hosts, .timeout = 120);

static const char *const runtimes[] = {"heap_profiler",  "guard_sanitizer", "cpu_profiler",
                                       "thread_history", "leak_checker",    "crash_reporter"};
enum { RUNTIME_COUNT = sizeof runtimes / sizeof *runtimes };

/* `starter` runs the workload, and `others` are preloaded after the runtime. */
static void assert_each_runs(const char *starter, const char *others, const char *arguments)
{
    for (size_t i = 0; i < RUNTIME_COUNT; i++) {
        struct outcome run =
            run_command("timeout 60 %s env LEAK_CHECKER_OPTIONS=exitcode=0 LD_PRELOAD=" RUNTIMES
                        "/%s.so:%s " WORKLOAD " %s",
                        starter, runtimes[i], others, arguments);
        cr_assert(run.exited && run.exit_code == 3, "%s: %d %s", runtimes[i], run.exit_code,
                  run.errors);
    }
}

/* The last library in LD_PRELOAD is set up first, as one that the program links would be. */
Test(hosts, may_join_a_thread_that_allocates_in_a_fork_handler)
{
    assert_each_runs("", BUILD_DIR "/tests/programs/worker_pool.so", "fork");
}

Test(hosts, may_run_in_a_sandbox_that_kills_on_process_vm_readv_and_ptrace)
{
    assert_each_runs(BUILD_DIR "/tests/programs/sandboxed", "", "leak");
}

Test(hosts, may_have_a_second_runtime)
{
    assert_each_runs("", RUNTIMES "/crash_reporter.so", "leak");
    struct outcome run =
        run_command("exec env LD_PRELOAD=" RUNTIMES "/cpu_profiler.so:" RUNTIMES
                    "/crash_reporter.so " BUILD_DIR "/tests/programs/crashing overflows_in_thread");
    assert_contains(run.errors, "cpu_profiler: process");
    assert_contains(run.errors, "SUMMARY: crash_reporter: stack-overflow");
}
