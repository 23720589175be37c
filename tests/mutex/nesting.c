/* Cycles through the library's own locks, each beside a safe case that differs in one thing. */
#include "fixture.h"

#include "process/lock.h"

#include <signal.h>
#include <unistd.h>

TestSuite(lock_nesting, .timeout = 120);

static void print_nothing(void)
{
    sc_printf(NULL, "%s", "");
}

static void lock_and_unlock(void *mutex)
{
    sc_mutex_lock(mutex);
    sc_mutex_unlock(mutex);
}

static sc_violation_kind print_under(sc_mutex *mutex)
{
    sc_mutex_lock(mutex);
    sc_violation_kind kind = violation_of(print_nothing());
    sc_mutex_unlock(mutex);
    return kind;
}

static sc_violation_kind lock_in_report(sc_mutex *mutex)
{
    sc_report_begin();
    sc_violation_kind kind = violation_of(lock_and_unlock(mutex));
    sc_report_end();
    return kind;
}

Test(lock_nesting, reports_a_type_that_is_taken_on_both_sides_of_the_gate)
{
    cr_assert_eq(print_under(&middle), SC_VIOLATION_NONE);
    cr_assert_eq(lock_in_report(&inner), SC_VIOLATION_NONE);
    cr_assert_eq(lock_in_report(&apart), SC_VIOLATION_NONE);
    cr_assert_eq(lock_in_report(&middle), SC_VIOLATION_CYCLE);
    cr_assert_str_eq(last_violation.conflict.name, "the report gate");
    cr_assert_eq(print_under(&inner), SC_VIOLATION_CYCLE);
    cr_assert_eq(last_violation.conflict.mutex, &inner);
}

Test(lock_nesting, follows_the_table_from_one_side_to_the_other)
{
    cr_assert_eq(lock_in_report(&outer), SC_VIOLATION_NONE);
    cr_assert_eq(print_under(&early), SC_VIOLATION_NONE);
    cr_assert_eq(print_under(&inner), SC_VIOLATION_CYCLE);
    cr_assert_eq(print_under(&leaf), SC_VIOLATION_CYCLE);
}

Test(lock_nesting, sees_a_lock_that_is_nested_deeper_inside_a_report)
{
    print_under(&inner);
    sc_report_begin();
    cr_assert(sc_mutex_try_lock(&outer));
    cr_assert_eq(violation_of(sc_mutex_lock(&middle)), SC_VIOLATION_CYCLE);
}

Test(lock_nesting, ignores_calls_that_cannot_wait_for_the_gate)
{
    char text[8];
    sc_writer own = sc_writer_to_buffer(text, sizeof text);
    sc_report_begin();
    cr_assert_eq(print_under(&inner), SC_VIOLATION_NONE);
    sc_report_end();
    sc_mutex_lock(&inner);
    cr_assert_eq(violation_of(sc_printf(&own, "a")), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(sc_report_begin_fatal(), sc_report_end()), SC_VIOLATION_NONE);
}

Test(lock_nesting, keeps_tables_apart_even_at_one_address)
{
    static sc_lock_table reused;
    sc_mutex mutex = SC_MUTEX(&reused, INNER);
    reused = (sc_lock_table)SC_LOCK_TABLE(types);
    cr_assert_eq(print_under(&mutex), SC_VIOLATION_NONE);
    reused = (sc_lock_table)SC_LOCK_TABLE(types);
    cr_assert_eq(lock_in_report(&mutex), SC_VIOLATION_NONE);
}

static void close_a_cycle(void)
{
    print_under(&inner);
    sc_report_begin();
    sc_mutex_lock(&outer);
}

Test(lock_nesting, names_both_halves_of_the_cycle)
{
    struct outcome child = run_in_child(close_a_cycle);
    cr_assert_eq(child.signal, SIGABRT);
    assert_contains(child.errors, "\n  wants: outer (mutex ");
    assert_contains(child.errors,
                    "\n  seen:  the report gate under inner\n         the mutex was taken at ");
    assert_contains(child.errors, "\n  rule:  to wait for outer under the report gate closes a "
                                  "cycle with the report gate under inner\n");
}

static sc_once_flag flag;
static atomic_bool is_initializing;

static void lock_inner_and_stay(void *unused)
{
    (void)unused;
    lock_and_unlock(&inner);
    is_initializing = true;
    for (;;)
        usleep(1000);
}

static void *start_initializing(void *unused)
{
    sc_once(&flag, lock_inner_and_stay, NULL);
    return unused;
}

Test(lock_nesting, reports_a_wait_for_an_initializer_under_a_mutex_that_it_takes)
{
    pthread_detach(start_thread(start_initializing, NULL));
    while (!is_initializing)
        usleep(100);
    sc_mutex_lock(&inner);
    cr_assert_eq(violation_of(sc_once(&flag, lock_and_unlock, &leaf)), SC_VIOLATION_CYCLE);
    cr_assert_str_eq(last_violation.wanted.name, "a running sc_once");
}

Test(lock_nesting, keeps_once_flags_apart_and_forgets_finished_ones)
{
    for (unsigned round = 0; round < 2000; round++) {
        sc_once(&(sc_once_flag){0}, lock_and_unlock, &inner);
        sc_mutex_lock(&inner);
        sc_once(&(sc_once_flag){0}, lock_and_unlock, &leaf);
        sc_mutex_unlock(&inner);
    }
    cr_assert_eq(sc_unchecked_lock_count(), 0);
}

Test(lock_nesting, forgets_and_counts_the_oldest_when_it_has_no_room)
{
    static sc_lock_table tables[600];
    for (size_t index = 0; index < SCI_COUNT(tables); index++) {
        tables[index] = (sc_lock_table)SC_LOCK_TABLE(types);
        cr_assert_eq(print_under(&(sc_mutex)SC_MUTEX(&tables[index], INNER)), SC_VIOLATION_NONE);
    }
    cr_assert_gt(sc_unchecked_lock_count(), 0);
    cr_assert_eq(lock_in_report(&(sc_mutex)SC_MUTEX(&tables[599], INNER)), SC_VIOLATION_CYCLE);
    cr_assert_eq(lock_in_report(&(sc_mutex)SC_MUTEX(&tables[200], INNER)), SC_VIOLATION_CYCLE);
}

static void close_a_cycle_after_a_name_is_gone(void)
{
    char name[] = "a type whose name is too long for the checker to keep";
    const sc_lock_type passing[] = {{.name = "outer", .may_lock = SC_BIT(1)}, {.name = name}};
    sc_lock_table own = SC_LOCK_TABLE(passing);
    print_under(&(sc_mutex)SC_MUTEX(&own, 1));
    name[0] = '#';
    sc_report_begin();
    lock_and_unlock(&(sc_mutex)SC_MUTEX(&own, 0));
}

Test(lock_nesting, keeps_its_own_copy_of_a_name)
{
    assert_contains(run_in_child(close_a_cycle_after_a_name_is_gone).errors,
                    "the report gate under a type whose name is too long for th...\n");
}

Test(lock_nesting, checks_a_thread_that_blocks_every_signal)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    cr_assert_eq(print_under(&inner), SC_VIOLATION_NONE);
    cr_assert_eq(lock_in_report(&inner), SC_VIOLATION_CYCLE);
}

Test(lock_nesting, lets_only_a_fatal_report_take_what_is_printed_under)
{
    cr_assert_eq(print_under(&inner), SC_VIOLATION_NONE);
    sc_report_begin_fatal();
    cr_assert_eq(lock_in_report(&inner), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(lock_and_unlock(&inner)), SC_VIOLATION_NONE);
    sc_report_end();
    cr_assert_eq(lock_in_report(&inner), SC_VIOLATION_CYCLE);
}

static void lock_what_a_stopped_thread_holds(void)
{
    inner.state = 1; /* Held by a writer that never runs. */
    sci_set_world_stopped(true);
    lock_and_unlock(&outer);
    lock_and_unlock(&inner);
}

Test(lock_nesting, reports_a_wait_for_a_thread_that_the_caller_has_stopped)
{
    assert_contains(run_in_child(lock_what_a_stopped_thread_holds).errors,
                    "has stopped the one that holds inner");
}
