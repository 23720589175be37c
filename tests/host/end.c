/* The hook for the end of the process, and what becomes of a log on the way there. */
#include "host/scenarios.h"

#include <signal.h>
#include <stdio.h>

TestSuite(end, .timeout = 120);

/* `ending` is a status, or a negated signal. */
static const char *assert_ends(const char *scenario, int ending, const char *printed)
{
    struct outcome run = play("ending", scenario);
    cr_assert_eq(run.exited ? run.exit_code : -run.signal, ending, "%s: %s", scenario, run.errors);
    cr_assert_str_eq(run.errors, printed, "%s: %s", scenario, run.errors);
    return run.output;
}

static void assert_dies(const char *scenario, int number)
{
    char printed[32];
    snprintf(printed, sizeof printed, "\nhook: signal %d\n", number);
    assert_ends(scenario, -number, printed);
}

Test(end, runs_once_after_the_handlers_of_each_kind_of_exit)
{
    cr_assert_str_eq(assert_ends("by_return", 0, "\nhook: exit 0\n"), "buffered\n");
    assert_ends("by_exit", 7, "\nhook: exit 0\n");
    assert_ends("by_underscore_exit", 7, "\nhook: quick exit 0\n");
    assert_ends("by_capital_exit", 7, "\nhook: quick exit 0\n");
    assert_ends("by_quick_exit", 7, "\nhook: quick exit 0\n");
}

Test(end, may_change_the_status_and_still_flushes_the_streams)
{
    cr_assert_str_eq(assert_ends("by_return 23", 23, "\nhook: exit 0\n"), "buffered\n");
    assert_ends("by_underscore_exit 23", 23, "\nhook: quick exit 0\n");
    assert_ends("by_quick_exit 23", 23, "\nhook: quick exit 0\n");
}

Test(end, runs_before_an_exec_but_not_for_a_missing_program)
{
    assert_ends("by_execv", 7, "\nhook: exec 0\n");
    assert_ends("by_execlp", 7, "\nhook: exec 0\n");
    assert_ends("by_execle", 7, "\nhook: exec 0\n");
}

Test(end, runs_again_after_an_exec_that_fails_unexpectedly)
{
    assert_ends("after_failed_exec", 7, "\nhook: exec 0\n\nhook: exit 0\n");
}

/* The exit would not wait for that hook, and so would replace the signal's status. */
Test(end, does_not_run_again_for_another_threads_signal_in_the_last_flush)
{
    assert_ends("by_other_thread_after_exit_hook", -SIGUSR1, "\nhook: exit 0\n");
}

Test(end, runs_again_for_a_signal_in_the_last_flush_only_if_it_asks_to)
{
    assert_ends("by_signal_after_exit_hook", -SIGPIPE, "\nhook: exit 0\n");
    assert_ends("by_signal_that_exit_hook_asks_for", -SIGPIPE,
                "\nhook: exit 0\n\nhook: signal 13\n");
}

Test(end, runs_for_a_fatal_signal_and_keeps_its_status)
{
    assert_dies("by_sigterm 23", SIGTERM);
    assert_dies("by_real_time_signal", SIGRTMIN + 1);
    assert_dies("by_sigterm_in_sigsuspend", SIGTERM);
    assert_dies("by_abort", SIGABRT);
    assert_dies("by_signal_raised_again", SIGTERM);
}

Test(end, runs_for_an_abort_whose_handler_returns)
{
    assert_dies("by_abort_past_a_handler", SIGABRT);
}

Test(end, is_not_cut_short_by_a_timer_that_fires_during_an_exit)
{
    assert_ends("with_timer_running", 7, "\nhook: exit 0\n");
}

Test(end, does_not_let_a_full_pipe_keep_a_signal_from_ending_the_process)
{
    assert_dies("by_sigterm_with_full_pipe", SIGTERM);
}

Test(end, does_not_run_for_a_signal_that_ends_nothing)
{
    assert_ends("after_harmless_signals", 7, "\nhook: exit 0\n");
}

Test(end, is_not_cut_short_by_another_thread)
{
    assert_dies("against_another_thread", SIGTERM);
}

Test(end, runs_in_a_forked_child_but_not_in_a_vfork_child)
{
    assert_ends("after_children", 7, "\nhook: quick exit 0\n\nhook: exit 0\n");
}

Test(end, reaches_a_pipe_that_the_program_closes_on_its_way_out)
{
    assert_contains(play("ending", "closing_in_exit_handler 2>&1 | cat").output, "hook: exit");
    assert_contains(play("ending", "closing_before_exit 2>&1 | cat").output, "hook: exit");
}

/* The program lives until `cat` ends, and `cat` ends once every writer of its pipe has let go. */
Test(end, holds_no_pipe_that_a_running_program_has_let_go_and_reports_to_a_file)
{
    struct outcome run = run_command(
        "d=$(mktemp -d) && mkfifo $d/in && { TMPDIR=$d " HOST_PROGRAMS
        "ending running_on 2>&1 <$d/in | "
        "timeout 30 cat 3>$d/in; echo status $?; cat $d/sancommon-report.*; rm -r $d; }");
    cr_assert_str_eq(run.output, "status 0\nhook: exit 0\n");
}
