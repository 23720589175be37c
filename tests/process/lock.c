/* The library's own lock: exclusion, time limits, and the waits that could never end. */
#include "process/lock.h"
#include "support/child.h"

#include <sancommon/mutex.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

TestSuite(lock, .timeout = 120);

static struct sci_lock outer, inner;
static uint64_t counter;

static void *count_under_lock(void *unused)
{
    for (unsigned round = 0; round < 50000; round++) {
        enum sci_lock_result result = sci_lock_acquire(&inner, SCI_RANK_RECORDS);
        if (counter++ % 5000 == 0)
            usleep(100);
        sci_lock_release(&inner, result);
    }
    return unused;
}

Test(lock, excludes_other_threads)
{
    pthread_t threads[4];
    for (size_t index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, count_under_lock, NULL);
    for (size_t index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
    cr_assert_eq(counter, 200000);
}

Test(lock, never_waits_for_its_own_thread)
{
    cr_assert_eq(sci_lock_acquire(&inner, SCI_RANK_RECORDS), SCI_LOCK_TAKEN);
    cr_assert_eq(sci_lock_acquire(&inner, SCI_RANK_RECORDS), SCI_LOCK_REENTERED);
    sci_lock_release(&inner, SCI_LOCK_REENTERED);
    cr_assert(sci_lock_is_held(&inner));
}

static atomic_bool is_holding;
static void (*holder_goes_on)(void);

static void *hold_outer(void *unused)
{
    sci_lock_acquire(&outer, SCI_RANK_REGISTRY);
    is_holding = true;
    if (holder_goes_on)
        holder_goes_on();
    while (!holder_goes_on)
        pause();
    sci_lock_release(&outer, SCI_LOCK_TAKEN);
    return unused;
}

/* The holder keeps the lock for ever, or else until `then` returns. */
static pthread_t start_holder(void (*then)(void))
{
    pthread_t holder;
    holder_goes_on = then;
    pthread_create(&holder, NULL, hold_outer, NULL);
    while (!is_holding)
        usleep(100);
    return holder;
}

static void take_over_lock(void)
{
    if (sci_lock_acquire(&outer, SCI_RANK_REGISTRY) != SCI_LOCK_ORPHANED)
        abort();
}

Test(lock, passes_from_a_thread_that_a_fork_left_behind)
{
    start_holder(NULL);
    cr_assert(succeeded(run_in_child(take_over_lock)));
    cr_assert_eq(sci_lock_acquire_within(&outer, SCI_RANK_REGISTRY, 0), SCI_LOCK_TIMED_OUT);
}

static void ignore_signal(int number)
{
    (void)number;
}

Test(lock, measures_its_limit_on_the_clock_however_often_it_is_interrupted)
{
    start_holder(NULL);
    signal(SIGALRM, ignore_signal);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    uint64_t start_ns = sci_os_monotonic_ns();
    cr_assert_eq(sci_lock_acquire_within(&outer, SCI_RANK_REGISTRY, 200), SCI_LOCK_TIMED_OUT);
    cr_assert_geq(sci_os_monotonic_ns() - start_ns, 200000000);
}

Test(lock, does_not_wait_for_a_thread_that_the_caller_has_stopped)
{
    start_holder(NULL);
    sci_set_world_stopped(true);
    cr_assert_eq(sci_lock_acquire(&outer, SCI_RANK_ONCE), SCI_LOCK_TIMED_OUT);
}

static enum sci_lock_result handler_result, holder_result;

static void take_inner(void)
{
    holder_result = sci_lock_acquire(&inner, SCI_RANK_RECORDS);
    sci_lock_release(&inner, holder_result);
}

static void linger(void)
{
    usleep(30000);
}

static void take_outer_in_handler(int number)
{
    (void)number;
    handler_result = sci_lock_acquire(&outer, SCI_RANK_REGISTRY);
    sci_lock_release(&outer, handler_result);
}

static enum sci_lock_result go_against_the_order_in_a_handler(void (*holder_then)(void))
{
    signal(SIGUSR1, take_outer_in_handler);
    sci_lock_acquire(&inner, SCI_RANK_RECORDS);
    pthread_t holder = start_holder(holder_then);
    raise(SIGUSR1);
    sci_lock_release(&inner, SCI_LOCK_TAKEN);
    pthread_join(holder, NULL);
    return handler_result;
}

Test(lock, has_a_handler_give_way_to_an_owner_that_waits_for_it)
{
    cr_assert_eq(go_against_the_order_in_a_handler(take_inner), SCI_LOCK_TIMED_OUT);
    cr_assert_eq(holder_result, SCI_LOCK_TAKEN);
}

Test(lock, has_a_handler_wait_for_an_owner_that_is_only_slow)
{
    cr_assert_eq(go_against_the_order_in_a_handler(linger), SCI_LOCK_TAKEN);
}

static sc_lock_table table = SC_LOCK_TABLE(((const sc_lock_type[]){{.name = "user's"}}));
static sc_mutex mutex = SC_MUTEX(&table, 0);

/* As a signal handler may, when it interrupts the holder. */
static void take_mutex(void)
{
    sc_mutex_lock(&mutex);
    sc_mutex_unlock(&mutex);
}

Test(lock, gives_way_to_an_owner_that_waits_for_the_callers_mutex)
{
    sc_mutex_lock(&mutex);
    pthread_t holder = start_holder(take_mutex);
    cr_assert_eq(sci_lock_acquire(&outer, SCI_RANK_REGISTRY), SCI_LOCK_TIMED_OUT);
    sc_mutex_unlock(&mutex);
    pthread_join(holder, NULL);
}

static void go_against_the_order(void)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    sci_lock_acquire(&inner, SCI_RANK_RECORDS);
    sci_lock_acquire(&outer, SCI_RANK_REGISTRY);
}

static void keep_the_order(void)
{
    sci_lock_acquire(&outer, SCI_RANK_REGISTRY);
    sci_lock_acquire(&inner, SCI_RANK_RECORDS);
}

Test(lock, asserts_the_order_outside_handlers)
{
    cr_assert(succeeded(run_in_child(keep_the_order)));
    assert_contains(run_in_child(go_against_the_order).errors, "wait_keeps_order");
}

static void count_stop(void)
{
    counter++;
}

Test(lock, defers_a_stop_until_no_brief_lock_is_held)
{
    static struct sci_lock freeze;
    sci_lock_acquire(&freeze, SCI_RANK_FREEZE);
    cr_assert_not(sci_lock_defer(count_stop));
    keep_the_order();
    cr_assert(sci_lock_defer(count_stop));
    sci_lock_release(&outer, SCI_LOCK_TAKEN);
    cr_assert_eq(counter, 0);
    sci_lock_release(&inner, SCI_LOCK_TAKEN);
    cr_assert_eq(counter, 1);
    sci_lock_release(&freeze, SCI_LOCK_TAKEN);
    cr_assert_eq(counter, 1);
}
