/* One-time initialization. */
#include "fixture.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(once, .timeout = 120);

static sc_once_flag flag;
static unsigned calls;

static void count_slowly(void *counter)
{
    usleep(5000);
    ++*(unsigned *)counter;
}

/* The later threads find the work done, and so take no lock. */
static void *initialize_and_read(void *turn)
{
    usleep((uintptr_t)turn < 6 ? 0 : 50000);
    return (void *)(uintptr_t)(sc_once(&flag, count_slowly, &calls) == SC_OK ? calls : 0);
}

Test(once, runs_once_and_makes_the_others_wait)
{
    pthread_t threads[8];
    for (size_t index = 0; index < 8; index++)
        threads[index] = start_thread(initialize_and_read, (void *)index);
    for (size_t index = 0; index < 8; index++)
        cr_assert_eq(join_thread(threads[index]), (void *)1);
}

static void call_again(void *status)
{
    *(sc_status *)status = sc_once(&flag, count_slowly, &calls);
}

Test(once, refuses_to_wait_for_its_own_thread)
{
    sc_status inner_status = SC_OK;
    cr_assert_eq(sc_once(&flag, call_again, &inner_status), SC_OK);
    cr_assert_eq(inner_status, SC_REENTERED);
    cr_assert_eq(calls, 0);
}

static atomic_bool inside, may_end;

static void end_thread_inside(void *unused)
{
    inside = true;
    while (!may_end)
        usleep(100);
    pthread_exit(unused);
}

static void *abandon_initialization(void *unused)
{
    sc_once(&flag, end_thread_inside, NULL);
    return unused;
}

static void initialize_or_abort(void)
{
    if (initialize_and_read(NULL) != (void *)1)
        abort();
}

Test(once, starts_over_when_the_initializing_thread_is_gone)
{
    pthread_t thread = start_thread(abandon_initialization, NULL);
    while (!inside)
        usleep(100);
    cr_assert(succeeded(run_in_child(initialize_or_abort)));
    may_end = true;
    join_thread(thread);
    cr_assert_eq(initialize_and_read(NULL), (void *)1);
}
