/* A program prints the same, and ends the same, with a runtime in it as it does alone. */
#include "host/scenarios.h"

#include <sancommon/sampling.h>
#include <sancommon/signal_wrapper.h>

#include <stdio.h>

TestSuite(signals, .timeout = 120);

/* `ending` is a status, or a negated signal. Returns how many faults the runtime's filter saw. */
static unsigned assert_same_as_alone(const char *scenario, int ending)
{
    struct outcome alone = play("signalled-alone", scenario),
                   guest = play("signalled-guest", scenario);
    cr_assert_eq(alone.exited ? alone.exit_code : -alone.signal, ending, "%s", alone.errors);
    cr_assert_eq(guest.exited ? guest.exit_code : -guest.signal, ending, "%s: %d %d %s", scenario,
                 guest.exit_code, guest.signal, guest.errors);
    cr_assert_str_eq(guest.output, alone.output);
    return count_of(guest.errors, "filtered\n");
}

Test(signals, run_a_handler_on_the_stack_that_it_asked_for_and_add_nothing_there)
{
    cr_assert_eq(assert_same_as_alone("handlers_on_stacks", 0), 2);
}

Test(signals, let_a_handler_change_its_context_and_restore_the_rest)
{
    cr_assert_eq(assert_same_as_alone("handler_changes_context", 0), 1);
}

Test(signals, bring_a_stack_overflow_to_the_filter_and_then_end_as_alone)
{
    cr_assert_geq(assert_same_as_alone("overflow", -SIGSEGV), 1);
    cr_assert_geq(assert_same_as_alone("overflow_in_thread", -SIGSEGV), 1);
    cr_assert_geq(assert_same_as_alone("overflow_with_stackless_handler", -SIGSEGV), 1);
    cr_assert_geq(assert_same_as_alone("overflow_with_handler", 3), 1);
}

Test(signals, bring_a_fault_to_the_filter_however_the_program_blocked_it)
{
    cr_assert_eq(assert_same_as_alone("blocked_by_mask", 0), 2);
    cr_assert_eq(assert_same_as_alone("blocked_in_handlers", 0), 3);
    cr_assert_eq(assert_same_as_alone("blocked_while_waiting", 0), 2);
    cr_assert_eq(assert_same_as_alone("blocked_by_old_calls", 3), 4);
#ifdef __GLIBC__
    cr_assert_eq(assert_same_as_alone("blocked_by_glibc_calls", 0), 2);
#endif
}

Test(signals, follow_siginterrupt_before_and_after_a_handler_is_set)
{
    cr_assert_eq(assert_same_as_alone("asks_for_interruptions", 0), 1);
}

Test(signals, reach_a_thread_that_libc_made)
{
    cr_assert_eq(assert_same_as_alone("blocked_by_libc", 0), 1);
}

Test(signals, reach_a_thread_that_is_older_than_the_runtime)
{
    cr_assert_eq(assert_same_as_alone("blocked_before_the_runtime", 0), 1);
}

Test(signals, still_end_the_process_at_a_blocked_fault_that_no_filter_takes)
{
    cr_assert_eq(assert_same_as_alone("jumps_out_of_faults", -SIGSEGV), 9);
    cr_assert_eq(assert_same_as_alone("faults_in_its_handler", -SIGSEGV), 2);
    cr_assert_eq(assert_same_as_alone("faults_while_blocking", -SIGSEGV), 1);
}

Test(signals, keep_a_fault_that_was_sent_pending_while_the_program_blocks_it)
{
    assert_same_as_alone("sent_while_blocking", 0);
    assert_same_as_alone("sent_during_sample", 0);
    assert_same_as_alone("sent_to_waiting_thread", 0);
    assert_same_as_alone("sent_before_the_runtime", 0);
    assert_same_as_alone("sent_by_its_handler", -SIGSEGV);
}

Test(signals, do_not_take_a_fault_for_blocked_once_its_handler_has_returned)
{
    assert_same_as_alone("sent_after_handler_set_mask", 0);
}

Test(signals, discard_a_pending_signal_that_the_program_then_ignores)
{
    cr_assert_geq(assert_same_as_alone("sent_and_then_ignored", 0), 1);
}

#ifdef __GLIBC__
Test(signals, let_a_fortified_program_jump_down_from_its_signal_stack)
{
    assert_same_as_alone("jumps_down_from_signal_stack", 0);
}
#endif

Test(signals, hand_no_private_signal_to_a_wait_for_every_bit)
{
    assert_same_as_alone("waits_for_every_bit", 0);
}

Test(signals, sample_threads_that_block_everything_and_leave_nothing_pending)
{
    assert_same_as_alone("sampled_while_blocking", 0);
}

#if defined(__x86_64__) && defined(__GLIBC__) && __GLIBC_MINOR__ <= 40
Test(signals, leave_a_thread_asleep_while_another_blocks_even_the_private_signal)
{
    assert_same_as_alone("sleeps_beside_deaf_thread", 0);
}
#endif

Test(signals, give_a_handler_that_blocks_the_dump_signal_the_mask_of_its_wait)
{
    assert_same_as_alone("blocks_dump_signal_in_sigsuspend", 0);
}

#ifdef __x86_64__
Test(signals, resume_no_sleep_that_a_handler_of_the_programs_has_ended)
{
    assert_same_as_alone("asks_for_dump_in_handler", 0);
}
#endif

Test(signals, sample_a_forked_child)
{
    assert_same_as_alone("sampled_in_child", 0);
}

Test(signals, leave_libc_its_setuid_and_its_cancellation)
{
    assert_same_as_alone("shares_private_signal_with_libc", 0);
}

Test(signals, show_the_program_its_own_actions_and_stay_ignored_across_exec)
{
    assert_same_as_alone("sees_only_its_own_actions", 0);
}

Test(signals, filter_an_ignored_signal_again_after_a_spawn)
{
    cr_assert_eq(assert_same_as_alone("ignores_faults_and_spawns", 0), 1);
}

static sc_stack_id take_sample(void *context)
{
    (void)context;
    return SC_STACK_NONE;
}

static void ignore_sample(sc_stack_id sample, int64_t periods)
{
    (void)sample, (void)periods;
}

Test(signals, refuse_to_sample_with_no_handler_or_no_period)
{
    cr_assert_eq(sc_sampling_start(1000, NULL, ignore_sample), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_sampling_start(1000, take_sample, NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_sampling_start(0, take_sample, ignore_sample), SC_INVALID_ARGUMENT);
}
