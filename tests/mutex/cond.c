/* The condition variable. */
#include "fixture.h"

#include "platform/os.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

TestSuite(cond, .timeout = 120);

enum { WAITERS = 4, MILLISECOND_NS = 1000000 };

static sc_cond changed, has_room;
/* Under `middle`. */
static unsigned waiting, tickets, served;

static void *take_ticket(void *unused)
{
    sc_mutex_lock(&middle);
    for (waiting++; tickets == 0;)
        sc_cond_wait(&changed, &middle);
    tickets--;
    served++;
    sc_cond_signal(&has_room);
    sc_mutex_unlock(&middle);
    return unused;
}

static void await_waiting(unsigned count)
{
    sc_mutex_lock(&middle);
    while (waiting < count)
        sc_cond_wait_for(&has_room, &middle, MILLISECOND_NS);
    sc_mutex_unlock(&middle);
}

static void issue_tickets(unsigned count, void (*wake)(sc_cond *))
{
    sc_mutex_lock(&middle);
    tickets += count;
    sc_mutex_unlock(&middle);
    wake(&changed);
}

Test(cond, wakes_one_waiter_for_each_signal_and_the_rest_with_a_broadcast)
{
    pthread_t threads[WAITERS];
    for (size_t index = 0; index < WAITERS; index++)
        threads[index] = start_thread(take_ticket, NULL);
    await_waiting(WAITERS);
    issue_tickets(1, sc_cond_signal);
    sc_mutex_lock(&middle);
    while (served == 0)
        sc_cond_wait(&has_room, &middle);
    sc_mutex_unlock(&middle);
    issue_tickets(WAITERS - 1, sc_cond_broadcast);
    for (size_t index = 0; index < WAITERS; index++)
        join_thread(threads[index]);
    cr_assert_eq(served, WAITERS);
}

static void *take_many_tickets(void *count)
{
    errno = EDOM;
    for (uintptr_t round = 0; round < (uintptr_t)count; round++)
        take_ticket(NULL);
    return errno == EDOM ? count : NULL;
}

Test(cond, loses_no_signal_in_a_bounded_queue_and_keeps_errno)
{
    uintptr_t each = repeats(2000);
    pthread_t threads[WAITERS];
    for (size_t index = 0; index < WAITERS; index++)
        threads[index] = start_thread(take_many_tickets, (void *)each);
    for (unsigned round = 0; round < WAITERS * each; round++) {
        sc_mutex_lock(&middle);
        while (tickets > 1)
            sc_cond_wait(&has_room, &middle);
        sc_mutex_unlock(&middle);
        issue_tickets(1, sc_cond_signal);
    }
    for (size_t index = 0; index < WAITERS; index++)
        cr_assert_not_null(join_thread(threads[index]));
    cr_assert_eq(served, WAITERS * each);
}

static void ignore_signal(int number)
{
    (void)number;
}

Test(cond, measures_its_limit_on_the_clock_however_often_it_is_interrupted)
{
    signal(SIGALRM, ignore_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    sc_mutex_lock(&middle);
    cr_assert_not(sc_cond_wait_for(&changed, &middle, 0));
    uint64_t start_ns = sci_os_monotonic_ns();
    cr_assert_not(sc_cond_wait_for(&changed, &middle, 50 * MILLISECOND_NS));
    cr_assert_geq(sci_os_monotonic_ns() - start_ns, 50 * MILLISECOND_NS);
    sc_mutex_assert_held(&middle);
}

static void *issue_one_ticket(void *unused)
{
    usleep(5000);
    issue_tickets(1, sc_cond_signal);
    return unused;
}

Test(cond, waits_as_a_reader_and_with_the_longest_limit)
{
    sc_mutex_read_lock(&middle);
    pthread_t issuer = start_thread(issue_one_ticket, NULL);
    while (tickets == 0)
        cr_assert(sc_cond_wait_for(&changed, &middle, UINT64_MAX - 1));
    cr_assert_eq(violation_of(sc_mutex_read_unlock(&middle)), SC_VIOLATION_NONE);
    join_thread(issuer);
}

Test(cond, checks_the_relock_before_it_sleeps)
{
    cr_assert_eq(violation_of(sc_cond_wait(&changed, &middle)), SC_VIOLATION_NOT_OWNER);
    sc_mutex_lock(&outer);
    sc_mutex_lock(&middle);
    cr_assert_eq(violation_of(sc_cond_wait_for(&changed, &middle, 1)), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(sc_cond_wait(&changed, &outer)), SC_VIOLATION_ORDER);
    sc_report_begin();
    cr_assert_eq(violation_of(sc_cond_wait(&changed, &middle)), SC_VIOLATION_CYCLE);
    sc_mutex_assert_held(&middle);
}

static void use_cond_alone(void)
{
    sc_cond_signal(&changed);
    sc_cond_broadcast(&changed);
    sc_mutex_lock(&middle);
    if (sc_cond_wait_for(&changed, &middle, MILLISECOND_NS))
        abort();
}

static void serve_a_new_waiter(void)
{
    pthread_t waiter = start_thread(take_ticket, NULL);
    await_waiting(2);
    usleep(5000);
    issue_tickets(1, sc_cond_signal);
    join_thread(waiter);
}

static bool works_in_child_of_a_waiting_process(void (*body)(void))
{
    sc_mutex_enrol_for_fork(&middle);
    pthread_t waiter = start_thread(take_ticket, NULL);
    await_waiting(1);
    bool works = succeeded(run_in_child(body));
    issue_tickets(1, sc_cond_signal);
    join_thread(waiter);
    return works;
}

Test(cond, does_not_wait_for_the_waiters_that_a_fork_left_behind)
{
    cr_assert(works_in_child_of_a_waiting_process(use_cond_alone));
}

Test(cond, gives_a_signal_to_a_new_thread_in_a_forked_child)
{
    cr_assert(works_in_child_of_a_waiting_process(serve_a_new_waiter));
}
