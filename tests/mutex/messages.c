/* How a violation ends the process, at every point in a thread's life. */
#include "fixture.h"

#include "platform/os.h"
#include "support/failures.h"

#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(lock_messages, .timeout = 120);

static void lock_backwards(void)
{
    sc_mutex_read_lock(&inner);
    sc_mutex_lock(&outer);
}

static const char *fatal_message(void (*body)(void))
{
    struct outcome child = run_in_child(body);
    cr_assert_eq(child.signal, SIGABRT, "got: %s", child.errors);
    return child.errors;
}

Test(lock_messages, gives_the_locks_their_places_the_rule_and_the_fix)
{
    const char *message = fatal_message(lock_backwards);
    char expected[128];
    assert_contains(message, "sancommon: lock order violation in thread ");
    snprintf(expected, sizeof expected, "\n  wants: outer (mutex %p)\n         at 0x",
             (void *)&outer);
    assert_contains(message, expected);
    snprintf(expected, sizeof expected, "\n  holds: inner (mutex %p, read)\n         taken at 0x",
             (void *)&inner);
    assert_contains(message, expected);
    assert_contains(message, "\n  rule:  the order table puts outer before inner\n"
                             "  fix:   take outer first, or unlock inner before taking outer\n");
}

Test(lock_messages, words_every_kind)
{
    for (sc_violation_kind kind = SC_VIOLATION_ORDER; kind <= SC_VIOLATION_HOLDER_STOPPED; kind++) {
        char text[512];
        sc_writer writer = sc_writer_to_buffer(text, sizeof text);
        sc_lock_violation violation = {.kind = kind, .wanted.name = "w", .conflict.name = "h"};
        cr_assert_eq(sc_print_lock_violation(&writer, &violation), SC_OK);
        cr_assert_eq(count_of(text, "\n"), 3, "got: %s", text);
        assert_lacks(text, " \n");
    }
    sc_lock_violation unknown = {.kind = SC_VIOLATION_HOLDER_STOPPED + 1};
    cr_assert_eq(sc_print_lock_violation(NULL, &unknown), SC_INVALID_ARGUMENT);
}

__attribute__((noinline)) static void end_with_a_lock_call(void)
{
    sc_mutex_lock(&inner);
}

Test(lock_messages, places_a_lock_in_its_caller_even_at_the_tail)
{
    end_with_a_lock_call();
    cr_assert_eq(violation_of(sc_assert_no_locks_held()), SC_VIOLATION_LOCKS_HELD);
    cr_assert_lt(last_violation.conflict.place - (uintptr_t)end_with_a_lock_call, 64);
}

__attribute__((noinline)) static bool end_with_a_wait(void)
{
    static sc_cond never;
    return sc_cond_wait_for(&never, &outer, 0);
}

Test(lock_messages, places_a_wait_in_its_caller_even_at_the_tail)
{
    sc_mutex_lock(&outer);
    end_with_a_wait();
    cr_assert_eq(violation_of(sc_assert_no_locks_held()), SC_VIOLATION_LOCKS_HELD);
    cr_assert_lt(last_violation.conflict.place - (uintptr_t)end_with_a_wait, 128);
}

static void wait_under_inner(void)
{
    sc_mutex_lock(&outer);
    sc_mutex_lock(&inner);
    end_with_a_wait();
}

Test(lock_messages, says_that_a_wait_takes_its_mutex_again)
{
    assert_contains(fatal_message(wait_under_inner),
                    "fix:   the wait takes outer again, so unlock inner before waiting\n");
}

static void misbehave_in_handler(const sc_lock_violation *violation)
{
    fprintf(stderr, "handler got %s\n", violation->wanted.name);
    sc_mutex_unlock(&leaf);
}

static void ignore_violation(const sc_lock_violation *violation)
{
    (void)violation;
}

Test(lock_messages, aborts_when_a_handler_returns_or_offends)
{
    cr_assert_null(sc_set_lock_handler(ignore_violation));
    cr_assert_str_empty(fatal_message(lock_backwards));
    cr_assert_eq(sc_set_lock_handler(misbehave_in_handler), ignore_violation);
    const char *message = fatal_message(lock_backwards);
    cr_assert_eq(count_of(message, "handler got outer"), 1);
    assert_contains(message, "drops: leaf");
}

static bool unlocks_before_ending;

static void *lock_and_end(void *unused)
{
    sc_mutex_lock(&middle);
    if (unlocks_before_ending)
        sc_mutex_unlock(&middle);
    return unused;
}

static void run_ending_thread(void)
{
    join_thread(start_thread(lock_and_end, NULL));
}

Test(lock_messages, names_a_lock_held_at_thread_end)
{
    assert_contains(fatal_message(run_ending_thread), "holds: middle");
    unlocks_before_ending = true;
    cr_assert(succeeded(run_in_child(run_ending_thread)));
}

static pthread_key_t late_key;

static void offend_in_last_round(void *round)
{
    if ((uintptr_t)round <
        (uintptr_t)PTHREAD_DESTRUCTOR_ITERATIONS - sci_race_detector_is_present())
        pthread_setspecific(late_key, (char *)round + 1);
    else
        lock_backwards();
}

static void *arm_late_key(void *unused)
{
    sc_assert_no_locks_held();
    pthread_setspecific(late_key, (void *)1);
    return unused;
}

static void run_late_offender(void)
{
    pthread_key_create(&late_key, offend_in_last_round);
    join_thread(start_thread(arm_late_key, NULL));
}

Test(lock_messages, checks_in_the_last_destructor)
{
    assert_contains(fatal_message(run_late_offender), "puts outer before inner");
}

/* Priority 101 is the library's own, and this object is linked first. */
__attribute__((constructor(101))) static void offend_before_main(void)
{
    if (getenv("OFFEND_BEFORE_MAIN"))
        lock_backwards();
}

static void restart_and_offend(void)
{
    execle("/proc/self/exe", "run", (char *)NULL, (char *[]){"OFFEND_BEFORE_MAIN=1", NULL});
}

Test(lock_messages, checks_before_main)
{
    assert_contains(fatal_message(restart_and_offend), "puts outer before inner");
}

static atomic_bool reporting;

static void *report_and_wait_for_inner(void *unused)
{
    sc_report_begin();
    reporting = true;
    sc_mutex_lock(&inner);
    return unused;
}

static void offend_while_the_gate_is_stuck(void)
{
    sc_mutex_lock(&inner);
    start_thread(report_and_wait_for_inner, NULL);
    while (!reporting)
        usleep(100);
    sc_mutex_lock(&outer);
}

Test(lock_messages, prints_when_the_gate_owner_waits_for_the_offender)
{
    assert_contains(fatal_message(offend_while_the_gate_is_stuck), "fix: ");
}

static void offend_with_no_memory(void)
{
    sc_assert_no_locks_held();
    fail_from(OS_MAP, 0);
    lock_backwards();
}

Test(lock_messages, shows_the_conflict_with_no_memory)
{
    assert_contains(fatal_message(offend_with_no_memory), "holds: inner");
}

Test(lock_messages, locks_unchecked_and_counts_it_with_no_memory_for_records)
{
    fail_from(OS_MAP, 0);
    lock_backwards();
    cr_assert_not(sc_mutex_try_lock(&outer));
    cr_assert(stop_failing(OS_MAP));
    cr_assert_eq(sc_unchecked_lock_count(), 2);
    sc_mutex_assert_held(&outer);
    sc_mutex_unlock(&outer);
    sc_mutex_read_unlock(&inner);
    cr_assert_eq(violation_of(sc_mutex_unlock(&outer)), SC_VIOLATION_NOT_OWNER);
    cr_assert_eq(violation_of(lock_backwards()), SC_VIOLATION_ORDER);
}
