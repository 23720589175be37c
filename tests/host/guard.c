/* The re-entry guard. */
#include "support/failures.h"

#include <sancommon/guard.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>

TestSuite(guard, .timeout = 120);

static volatile bool entered;

static void try_to_enter(void)
{
    entered = sc_guard_enter();
    if (entered)
        sc_guard_leave();
}

static void *enter_in_thread(void *unused)
{
    try_to_enter();
    return unused;
}

static void enter_in_handler(int signal)
{
    (void)signal;
    try_to_enter();
}

static void run_thread(void *(*body)(void *))
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, body, NULL), 0);
    pthread_join(thread, NULL);
}

Test(guard, refuses_a_second_entry_until_the_first_has_left)
{
    cr_assert(sc_guard_enter());
    cr_assert_not(sc_guard_enter());
    cr_assert_not(sc_guard_enter());
    sc_guard_leave();
    cr_assert(sc_guard_enter());
}

Test(guard, belongs_to_one_thread)
{
    cr_assert(sc_guard_enter());
    run_thread(enter_in_thread);
    cr_assert(entered);
}

Test(guard, refuses_a_handler_only_while_it_interrupts_guarded_code)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = enter_in_handler}, NULL);
    raise(SIGUSR1);
    cr_assert(entered);
    cr_assert(sc_guard_enter());
    raise(SIGUSR1);
    cr_assert_not(entered);
}

static void *enter_without_memory(void *unused)
{
    fail_from(OS_MAP, 0);
    try_to_enter();
    return unused;
}

Test(guard, refuses_a_thread_that_gets_no_memory)
{
    run_thread(enter_without_memory);
    cr_assert_neq(entered, stop_failing(OS_MAP));
}
