/* Habits of programs that every example must bear. */
#include "support/child.h"

#include <criterion/criterion.h>

TestSuite(hosts, .timeout = 120);

/* The last library in LD_PRELOAD is set up first, as one that the program links would be. */
Test(hosts, may_join_a_thread_that_allocates_in_a_fork_handler)
{
    const char *runtimes[] = {"heap_profiler", "guard_sanitizer", "cpu_profiler"};
    for (size_t i = 0; i < 3; i++) {
        struct outcome run = run_command("timeout 30 env LD_PRELOAD=" RUNTIMES "/%s.so:" BUILD_DIR
                                         "/tests/programs/worker_pool.so " BUILD_DIR
                                         "/tests/programs/heap_workload fork",
                                         runtimes[i]);
        cr_assert(run.exited && run.exit_code == 3, "%s", runtimes[i]);
    }
}
