/* The crash reporter, on crashes and on faults that the program survives. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <signal.h>

TestSuite(crash_reporter, .timeout = 120);

/* There must be one report, with every thread in it, and the process must die of `number`. */
static const char *crash(const char *options, const char *command, int number, const char *kind)
{
    struct outcome run = run_preloaded("crash_reporter", options, command);
    cr_assert_eq(run.signal, number, "%s: %s", command, run.errors);
    cr_assert_eq(count_of(run.errors, "ERROR: crash_reporter: "), 1, "%s", run.errors);
    assert_contains(section_of(run.errors, "ERROR: crash_reporter: "), kind);
    assert_contains(section_of(run.errors, "SUMMARY: crash_reporter: "), kind);
    assert_contains(section_of(run.errors, "(bystander):\n"), " in stand_by ");
    assert_contains(run.errors, "(bystander) was created by T0");
    assert_lacks(run.errors, "incomplete");
    return run.errors;
}

Test(crash_reporter, says_what_the_access_was_and_where)
{
    const char *report = crash("", "crashing reads_null", SIGSEGV, "SEGV ");
    assert_contains(report, "on unknown address 0x000000000008 ");
    assert_contains(report, "caused by a READ memory access.");
    assert_contains(report, "address points to the zero page.");
    assert_contains(section_of(report, "SUMMARY: "), marked_line("crashing", "read"));
    assert_contains(section_of(report, "SUMMARY: "), " in reads_null\n");

    report = crash("", "crashing writes_constant", SIGSEGV, "SEGV ");
    assert_contains(report, "caused by a WRITE memory access.");
    assert_lacks(report, "zero page");

    report = crash("", "crashing calls_null", SIGSEGV, "SEGV");
    assert_contains(report, "pc points to the zero page.");
    assert_contains(report, " in calls_null ");
    assert_contains(crash("", "crashing aborts", SIGABRT, "ABRT "), " in aborts ");
}

Test(crash_reporter, folds_an_overflow_on_any_stack_and_shows_what_began_it)
{
    const char *commands[] = {"crashing overflows", "crashing overflows_in_thread",
                              "crashing overflows_on_fiber"};
    for (size_t i = 0; i < 3; i++) {
        const char *report = crash("", commands[i], SIGSEGV, "stack-overflow ");
        assert_contains(report, marked_line("crashing", "recursion"));
        cr_assert_lt(count_of(report, " in ping "), 10, "%s", report);
    }
}

Test(crash_reporter, reports_once_when_threads_crash_together)
{
    const char *report = crash("", "crashing crashes_in_four_threads", SIGSEGV, "SEGV ");
    cr_assert_eq(count_of(report, " in crash_together "), 4, "%s", report);
}

Test(crash_reporter, passes_over_a_fault_unless_the_programs_handler_gives_up)
{
    struct outcome run = run_preloaded("crash_reporter", "", "crashing recovers");
    cr_assert(succeeded(run));
    cr_assert_str_empty(run.errors);
    crash("", "crashing handles_and_gives_up", SIGSEGV, "SEGV ");
}

static void assert_blames_null_read(const char *report)
{
    assert_contains(report, "on unknown address 0x000000000008 ");
    assert_contains(report, "caused by a READ memory access.");
    assert_contains(section_of(report, "SUMMARY: "), marked_line("crashing", "read"));
}

Test(crash_reporter, reports_the_fault_behind_a_signal_that_its_handler_raises_again)
{
    assert_blames_null_read(crash("", "crashing raises_again", SIGSEGV, "SEGV "));
    assert_blames_null_read(crash("", "crashing raises_again_at_once", SIGSEGV, "SEGV "));
    const char *report = crash("", "crashing raises_after_recovery", SIGSEGV, "SEGV ");
    assert_contains(report, "was sent by process");
    assert_lacks(report, "reads_null");
}

Test(crash_reporter, names_the_crash_of_a_program_that_has_no_descriptor_or_memory_left)
{
    assert_blames_null_read(crash("", "crashing runs_out_of_descriptors", SIGSEGV, "SEGV "));
    struct outcome run = run_preloaded("crash_reporter", "", "crashing starts_with_limited_memory");
    cr_assert_eq(run.signal, SIGSEGV);
    assert_blames_null_read(run.errors);
    run = run_preloaded("crash_reporter", "", "crashing runs_out_of_memory");
    assert_contains(section_of(run.errors, "(crashing):\n"), "#1 0x");
}

Test(crash_reporter, reports_a_crash_in_the_last_flush_of_an_exit)
{
    assert_blames_null_read(crash("", "crashing crashes_in_last_flush", SIGSEGV, "SEGV "));
}

Test(crash_reporter, lets_sigquit_end_a_program_whose_pipe_is_full)
{
    cr_assert_eq(run_preloaded("crash_reporter", "", "crashing starts_with_unread_pipe").signal,
                 SIGQUIT);
}

Test(crash_reporter, prints_every_thread_at_each_sigquit_and_passes_it_on)
{
    crash("every_signal=1", "crashing quits", SIGQUIT, "QUIT ");
    struct outcome run = run_preloaded("crash_reporter", "", "crashing handles_quit");
    cr_assert(succeeded(run));
    cr_assert_eq(count_of(run.errors, " in stand_by "), 2);
}

Test(crash_reporter, reports_an_order_to_stop_only_if_asked)
{
    struct outcome run = run_preloaded("crash_reporter", "", "crashing is_terminated");
    cr_assert(run.signal == SIGTERM && !*run.errors);
    assert_contains(crash("every_signal=1", "crashing is_terminated", SIGTERM, "TERM "),
                    "was sent by process");
}
