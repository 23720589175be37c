/* A signal that both a runtime and its host program handle. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <sancommon/signal_wrapper.h>
#include <stdio.h>

TestSuite(shared_signals, .timeout = 120);

static const char *const habits[] = {"sigaction", "signal", "once", "ignore", "vfork", "fork"};
enum { HABIT_COUNT = sizeof habits / sizeof *habits };

/* Returns what the runtime printed. */
static const char *assert_same_as_alone(const char *runtime, int number, const char *habit)
{
    char command[64];
    snprintf(command, sizeof command, "signal_habits %d %s", number, habit);
    struct outcome alone = run_command("exec " BUILD_DIR "/tests/programs/%s", command);
    struct outcome shared = run_preloaded(runtime, "", command);
    assert_contains(alone.output, "action 1 0 0 0");
    cr_assert_str_eq(shared.output, alone.output);
    cr_assert(shared.exit_code == alone.exit_code && shared.signal == alone.signal, "%s", habit);
    return shared.errors;
}

static void assert_finds_bug(const char *habit)
{
    char command[64];
    snprintf(command, sizeof command, "signal_habits %d %s bug", SIGSEGV, habit);
    struct outcome run = run_preloaded("guard_sanitizer", "", command);
    cr_assert_eq(run.exit_code, 1, "%s", habit);
    assert_contains(section_of(run.errors, "accessed by"),
                    marked_line("signal_habits", "stale read"));
}

Test(shared_signals, leave_the_program_its_own_faults)
{
    for (size_t i = 0; i < HABIT_COUNT; i++)
        cr_assert_str_empty(assert_same_as_alone("guard_sanitizer", SIGSEGV, habits[i]));
    cr_assert_str_empty(assert_same_as_alone("guard_sanitizer", SIGSEGV, "stack"));
    cr_assert_str_empty(assert_same_as_alone("guard_sanitizer", SIGSEGV, "none"));
}

Test(shared_signals, bring_the_sanitizer_its_faults_whatever_the_program_does)
{
    for (size_t i = 0; i < HABIT_COUNT; i++)
        assert_finds_bug(habits[i]);
    assert_finds_bug("stack");
    assert_finds_bug("block");
}

Test(shared_signals, bring_samples_only_to_the_profiler)
{
    for (size_t i = 0; i < HABIT_COUNT; i++) {
        const char *report = assert_same_as_alone("cpu_profiler", SIGURG, habits[i]);
        cr_assert_gt(number_after(report, "samples: "), 0, "%s", habits[i]);
    }
    assert_same_as_alone("cpu_profiler", SIGURG, "none");
}

static volatile sig_atomic_t filtered_count;

static bool take_first_signal(void *info, void *context)
{
    return ((siginfo_t *)info)->si_code == SI_TKILL && context && filtered_count++ == 0;
}

static void raise_twice(void)
{
    sc_signal_share(SIGUSR2, take_first_signal);
    raise(SIGUSR2);
    dprintf(1, "survived");
    raise(SIGUSR2);
}

Test(shared_signals, take_the_default_action_when_the_filter_declines)
{
    struct outcome child = run_in_child(raise_twice);
    cr_assert_str_eq(child.output, "survived");
    cr_assert_eq(child.signal, SIGUSR2);
}

Test(shared_signals, refuse_what_cannot_be_shared)
{
    const int numbers[] = {-1, 0, SIGKILL, SIGCHLD, SIGTSTP, SIGRTMIN};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++)
        cr_assert_eq(sc_signal_share(numbers[i], take_first_signal), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_signal_share(SIGUSR2, NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_signal_share(SIGUSR2, take_first_signal), SC_OK);
    cr_assert_eq(sc_signal_share(SIGUSR2, take_first_signal), SC_ALREADY_EXISTS);
}
