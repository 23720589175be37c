/* Exclusion, fairness and lifetime, with threads that compete. */
#include "fixture.h"

#include "platform/os.h"
#include "support/random.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <unistd.h>

TestSuite(contention, .timeout = 120);

enum { THREADS = 8, ROUNDS = 20000 };

static atomic_bool stop;
static atomic_uint faults, writes, started;
static uint64_t twins[2];

static void run_threads(void *(*body)(void *), void (*meanwhile)(void))
{
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        threads[index] = start_thread(body, (void *)index);
    if (meanwhile)
        meanwhile();
    stop = true;
    for (size_t index = 0; index < THREADS; index++)
        join_thread(threads[index]);
}

static void write_twins(bool dawdle)
{
    twins[0]++;
    if (dawdle)
        usleep(1);
    twins[1]++;
    atomic_fetch_add_explicit(&writes, 1, memory_order_relaxed);
    sc_mutex_unlock(&inner);
}

static void *mix_modes(void *number)
{
    uint64_t seed = (uintptr_t)number;
    errno = EDOM;
    for (unsigned round = 0; round < ROUNDS; round++) {
        unsigned choice = random_below(&seed, 1024);
        if (choice % 3 == 0) {
            sc_mutex_read_lock(&inner);
            if (twins[0] != twins[1])
                faults++;
            sc_mutex_read_unlock(&inner);
        } else if (choice % 3 == 1) {
            sc_mutex_lock(&inner);
            write_twins(choice < 8);
        } else if (sc_mutex_try_lock(&inner)) {
            write_twins(false);
        }
    }
    faults += errno != EDOM && errno != EINTR;
    return NULL;
}

Test(contention, keeps_writers_alone_and_errno_intact)
{
    run_threads(mix_modes, NULL);
    cr_assert_eq(faults, 0);
    cr_assert_eq(twins[0], writes);
}

static void lock_in_handler(int signal)
{
    (void)signal;
    if (sc_mutex_try_lock(&inner))
        write_twins(false);
    sc_mutex_lock(&leaf);
    sc_mutex_unlock(&leaf);
}

Test(contention, serves_handlers_that_interrupt_waiters)
{
    signal(SIGALRM, lock_in_handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    sigset_t alarm;
    sigemptyset(&alarm);
    sigaddset(&alarm, SIGALRM);
    pthread_t threads[THREADS];
    for (uintptr_t index = 0; index < THREADS; index++)
        threads[index] = start_thread(mix_modes, (void *)index);
    pthread_sigmask(SIG_BLOCK, &alarm, NULL);
    for (size_t index = 0; index < THREADS; index++)
        join_thread(threads[index]);
    cr_assert_eq(faults, 0);
    cr_assert_eq(twins[0], writes);
}

static pthread_barrier_t all_reading;

static void *read_together(void *unused)
{
    started++;
    sc_mutex_read_lock(&inner);
    pthread_barrier_wait(&all_reading);
    sc_mutex_read_unlock(&inner);
    return unused;
}

static void release_to_the_queue(void)
{
    while (started < THREADS)
        usleep(100);
    await_waiter(&inner);
    usleep(20000);
    sc_mutex_unlock(&inner);
}

Test(contention, lets_all_queued_readers_in_together)
{
    pthread_barrier_init(&all_reading, NULL, THREADS);
    sc_mutex_lock(&inner);
    run_threads(read_together, release_to_the_queue);
    cr_assert(sc_mutex_try_lock(&inner));
}

static bool hogs_read;
static atomic_uint hog_turns;

/* The mutex is free only for an instant, and with readers never. */
static void *hog(void *unused)
{
    while (!stop) {
        hogs_read ? sc_mutex_read_lock(&inner) : sc_mutex_lock(&inner);
        hog_turns++;
        usleep(200);
        hogs_read ? sc_mutex_read_unlock(&inner) : sc_mutex_unlock(&inner);
    }
    return unused;
}

static void get_past_the_hogs(void)
{
    for (unsigned round = 0; round < 10; round++) {
        for (unsigned turns = hog_turns; hog_turns < turns + 2 * THREADS;)
            usleep(100);
        unsigned before = hog_turns;
        hogs_read ? sc_mutex_lock(&inner) : sc_mutex_read_lock(&inner);
        cr_assert_lt(hog_turns - before, 20000);
        hogs_read ? sc_mutex_unlock(&inner) : sc_mutex_read_unlock(&inner);
    }
}

Test(contention, does_not_starve_a_reader_among_writers)
{
    run_threads(hog, get_past_the_hogs);
}

Test(contention, does_not_starve_a_writer_among_readers)
{
    hogs_read = true;
    run_threads(hog, get_past_the_hogs);
}

static void *lock_once(void *mutex)
{
    sc_mutex_lock(mutex);
    writes++;
    sc_mutex_unlock(mutex);
    return NULL;
}

/* A claimant gets two milliseconds to answer, which a busy machine may not give it every time. */
Test(contention, makes_newcomers_wait_for_a_waiter_that_has_lost_too_often)
{
    bool waiter_was_first = false;
    for (unsigned round = 0; round < 50 && !waiter_was_first; round++) {
        sc_mutex_lock(&inner);
        pthread_t waiter = start_thread(lock_once, &inner);
        await_claim(&inner);
        sc_mutex_unlock(&inner);
        sc_mutex_lock(&inner);
        waiter_was_first = writes > round;
        sc_mutex_unlock(&inner);
        join_thread(waiter);
    }
    cr_assert(waiter_was_first);
}

/* Counts how often it slept, less once for each 16 ms. */
static void *count_sleeps_of_reader(void *count)
{
    struct rusage before, after;
    getrusage(RUSAGE_THREAD, &before);
    uint64_t start_ns = sci_os_monotonic_ns();
    sc_mutex_read_lock(&inner);
    sc_mutex_read_unlock(&inner);
    getrusage(RUSAGE_THREAD, &after);
    *(long *)count =
        after.ru_nvcsw - before.ru_nvcsw - (long)((sci_os_monotonic_ns() - start_ns) / 16000000);
    return NULL;
}

Test(contention, lets_a_reader_sleep_while_it_stands_back_for_a_writer)
{
    long sleep_count = 0;
    sc_mutex_read_lock(&inner);
    pthread_t writer = start_thread(lock_once, &inner);
    await_claim(&inner);
    pthread_t reader = start_thread(count_sleeps_of_reader, &sleep_count);
    usleep(300000);
    sc_mutex_read_unlock(&inner);
    join_thread(writer);
    join_thread(reader);
    cr_assert_lt(sleep_count, 50);
}

static atomic_bool is_suspended, may_resume;

static void suspend(int signal)
{
    (void)signal;
    is_suspended = true;
    while (!may_resume)
        usleep(100);
}

/* Leaves a thread inside a signal handler, with a claim on `inner`, which the caller holds. */
static pthread_t stop_a_claimant(void)
{
    signal(SIGUSR1, suspend);
    pthread_t waiter = start_thread(lock_once, &inner);
    await_claim(&inner);
    pthread_kill(waiter, SIGUSR1);
    while (!is_suspended)
        usleep(100);
    return waiter;
}

static void resume_claimant(pthread_t waiter)
{
    unsigned before = writes;
    may_resume = true;
    join_thread(waiter);
    cr_assert_eq(writes, before + 1);
}

Test(contention, gives_a_free_mutex_to_others_while_a_waiter_is_stopped)
{
    sc_mutex_lock(&inner);
    pthread_t stopped = stop_a_claimant();
    pthread_t others[] = {start_thread(lock_once, &inner), start_thread(lock_once, &inner)};
    await_waiter(&inner);
    sc_mutex_unlock(&inner);
    lock_once(&inner);
    join_thread(others[0]);
    join_thread(others[1]);
    resume_claimant(stopped);
}

Test(contention, lets_a_try_lock_past_a_stopped_waiter)
{
    sc_mutex_lock(&inner);
    pthread_t stopped = stop_a_claimant();
    sc_mutex_unlock(&inner);
    cr_assert(sc_mutex_try_lock(&inner));
    sc_mutex_unlock(&inner);
    resume_claimant(stopped);
}

static void *read_once(void *mutex)
{
    if (!sc_mutex_try_read_lock(mutex))
        faults++;
    sc_mutex_read_unlock(mutex);
    sc_mutex_read_lock(mutex);
    sc_mutex_read_unlock(mutex);
    return NULL;
}

Test(contention, lets_a_second_reader_past_a_stopped_writer)
{
    sc_mutex_read_lock(&inner);
    pthread_t stopped = stop_a_claimant();
    join_thread(start_thread(read_once, &inner));
    cr_assert_eq(faults, 0);
    sc_mutex_read_unlock(&inner);
    resume_claimant(stopped);
}

static void *lock_and_unmap(void *mutex)
{
    lock_once(mutex);
    munmap(mutex, sizeof(sc_mutex));
    return NULL;
}

Test(contention, lets_the_next_owner_unmap_the_mutex)
{
    for (unsigned round = 0; round < 300; round++) {
        sc_mutex *mutex =
            mmap(NULL, sizeof *mutex, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        sc_mutex_init(mutex, &table, INNER);
        sc_mutex_lock(mutex);
        pthread_t next = start_thread(lock_and_unmap, mutex);
        if (round % 2)
            await_waiter(mutex);
        sc_mutex_unlock(mutex);
        join_thread(next);
    }
    cr_assert_eq(writes, 300);
}
