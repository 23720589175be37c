/* The allocation and thread hooks. The checks are in programs/hooked.c. */
#include "host/scenarios.h"

TestSuite(hooks, .timeout = 120);

Test(hooks, report_each_call_of_the_family_once_with_its_caller_and_keep_errno)
{
    assert_plays("hooked", "family");
    assert_plays("hooked-unoptimized", "family");
}

Test(hooks, leave_a_failed_call_its_error_and_its_old_block)
{
    assert_plays("hooked", "failures");
}

Test(hooks, pass_over_calls_that_the_runtime_does_not_want)
{
    assert_plays("hooked", "sampled");
}

Test(hooks, move_and_free_the_runtimes_own_blocks)
{
    assert_plays("hooked", "supplied");
}

Test(hooks, watch_dlopen_and_dlmopen_and_leave_them_their_caller)
{
    assert_plays("hooked", "opens_plugins");
    assert_plays("hooked-unoptimized", "opens_plugins");
}

Test(hooks, follow_calls_through_libcs_own_handle)
{
    assert_plays("hooked", "calls_through_libc");
}

Test(hooks, record_posix_threads_with_their_creators)
{
    assert_plays("hooked", "creates_threads");
    assert_plays("hooked-unoptimized", "creates_threads");
}

Test(hooks, record_c11_threads_with_their_creators)
{
    assert_plays("hooked", "creates_c11_threads");
    assert_plays("hooked-unoptimized", "creates_c11_threads");
}

Test(hooks, give_each_of_many_threads_its_own_argument)
{
    assert_plays("hooked", "creates_many_threads");
}

#ifdef __GLIBC__
Test(hooks, run_an_early_fork_handler_before_the_enrolled_mutexes_are_taken)
{
    assert_plays("hooked", "forks_after_early_handler");
}

Test(hooks, keep_the_fork_handlers_after_the_destructors_have_run)
{
    assert_plays("hooked", "forks_after_destructors");
}
#endif
