/* Puts that race with other threads, with signal handlers and with fork. */
#include "platform/os.h"
#include "stacks.h"
#include "support/child.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(depot_races, .timeout = 120);

enum { THREAD_COUNT = 4, RACED_COUNT = 20000 };

static sc_depot depot;
static pthread_t threads[THREAD_COUNT];
static sc_stack_id raced_ids[THREAD_COUNT][RACED_COUNT];
static atomic_uint next_number, wrong_count, handled_count;
static atomic_bool should_stop;

static void start_threads(void *(*body)(void *))
{
    for (size_t i = 0; i < THREAD_COUNT; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, body, raced_ids[i]), 0);
}

static void join_threads(void)
{
    should_stop = true;
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(wrong_count, 0);
}

/* A thread that has to store a stack is slower than one that finds it, so the threads bunch up. */
static void *put_the_same_stacks(void *own_ids)
{
    sc_stack_id *ids = own_ids;
    for (uint32_t number = 0; number < RACED_COUNT; number++) {
        ids[number] = put_numbered(&depot, number);
        if (ids[number] && !gives_numbered(&depot, ids[number], number))
            wrong_count++;
        if (put_numbered(&depot, number % 8) != ids[number % 8])
            wrong_count++;
        atomic_uint *payload = sc_depot_payload(&depot, ids[number]);
        if (payload)
            atomic_fetch_add_explicit(payload, 1, memory_order_relaxed);
    }
    return NULL;
}

Test(depot_races, threads_that_race_get_one_id_for_each_stack)
{
    depot.payload_bytes = sizeof(atomic_uint);
    start_threads(put_the_same_stacks);
    join_threads();
    for (size_t i = 1; i < THREAD_COUNT; i++)
        cr_assert_arr_eq(raced_ids[i], raced_ids[0], sizeof raced_ids[0]);
    for (sc_stack_id id = SC_STACK_NONE; (id = sc_depot_next(&depot, id));)
        wrong_count += *(atomic_uint *)sc_depot_payload(&depot, id) != THREAD_COUNT;
    cr_assert_eq(wrong_count, 0);
    cr_assert_eq(count_by_walking(&depot), RACED_COUNT);
    cr_assert_eq(sc_depot_get_stats(&depot).stack_count, RACED_COUNT);
}

static pthread_barrier_t measured;

/* Lets the test measure memory between the making of this thread's cursors and its puts. */
static void *put_once_measured(void *own_ids)
{
    mapped_with_cursors();
    pthread_barrier_wait(&measured);
    pthread_barrier_wait(&measured);
    return put_the_same_stacks(own_ids);
}

Test(depot_races, threads_that_race_stay_within_the_bound_and_leak_nothing)
{
    for (unsigned round = 0; round < 5; round++) {
        depot.max_bytes = 256 << 10;
        pthread_barrier_init(&measured, NULL, THREAD_COUNT + 1);
        start_threads(put_once_measured);
        pthread_barrier_wait(&measured);
        size_t mapped_before = sc_mapped_bytes();
        pthread_barrier_wait(&measured);
        join_threads();
        pthread_barrier_destroy(&measured);
        cr_assert_gt(sc_depot_get_stats(&depot).refused_count, 0);
        cr_assert_leq(sc_mapped_bytes() - mapped_before, depot.max_bytes);
        sc_depot_destroy(&depot);
        cr_assert_eq(sc_mapped_bytes(), mapped_before);
    }
}

static bool is_a_numbered_stack(sc_stack_id id)
{
    uintptr_t number = 0;
    return sc_depot_get(&depot, id, &number, 1) && gives_numbered(&depot, id, (uint32_t)number);
}

Test(depot_races, a_walk_during_puts_meets_only_whole_stacks)
{
    start_threads(put_the_same_stacks);
    for (sc_stack_id id = SC_STACK_NONE; sc_depot_get_stats(&depot).stack_count < RACED_COUNT;)
        for (sc_stack_id next; (next = sc_depot_next(&depot, id)); id = next)
            wrong_count += !is_a_numbered_stack(next);
    join_threads();
}

static void store_a_new_stack(void)
{
    if (!stores_range(&depot, atomic_fetch_add_explicit(&next_number, 1, memory_order_relaxed), 1))
        wrong_count++;
}

static void store_in_handler(int signal_number)
{
    (void)signal_number;
    /* The stack that the interrupted code is likely to be storing, and one of its own. */
    wrong_count += !stores_range(&depot, next_number - 1, 1);
    store_a_new_stack();
    handled_count++;
}

Test(depot_races, a_timer_handler_stores_stacks_while_its_thread_does)
{
    store_a_new_stack();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = store_in_handler}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    while (handled_count < 200)
        store_a_new_stack();
    signal(SIGALRM, SIG_IGN);
    cr_assert_eq(wrong_count, 0);
    cr_assert_eq(count_by_walking(&depot), next_number);
}

/* Each fork is allowed a burst of new stacks, so that the depot stays small enough to fork fast. */
static atomic_uint allowed_count;

static void *store_new_stacks_in_bursts(void *unused)
{
    while (!should_stop) {
        if (next_number < allowed_count)
            store_a_new_stack();
        else
            usleep(50);
    }
    return unused;
}

static void fork_repeatedly(unsigned fork_count, unsigned burst, bool (*in_child)(void))
{
    raced_ids[0][0] = put_numbered(&depot, UINT32_MAX);
    start_threads(store_new_stacks_in_bursts);
    for (unsigned i = 0; i < fork_count; i++) {
        unsigned number = next_number;
        allowed_count = number + burst;
        while (next_number == number)
            sched_yield();
        pid_t child = fork();
        if (child == 0)
            _exit(!in_child() || !gives_numbered(&depot, raced_ids[0][0], UINT32_MAX));
        int status = -1;
        waitpid(child, &status, 0);
        cr_assert_eq(status, 0);
    }
    join_threads();
}

static bool store_what_others_were_storing(void)
{
    return stores_range(&depot, next_number - THREAD_COUNT, 20);
}

Test(depot_races, each_of_a_thousand_children_can_store_stacks)
{
    /* ThreadSanitizer makes each fork take tens of milliseconds. */
    fork_repeatedly(sci_race_detector_is_present() ? 50 : repeats(1000), 100,
                    store_what_others_were_storing);
}

static bool double_the_depot(void)
{
    size_t mapped_bytes = sc_depot_get_stats(&depot).mapped_bytes;
    return stores_range(&depot, 0, 2 * next_number + 10000) &&
           sc_depot_get_stats(&depot).mapped_bytes > mapped_bytes;
}

Test(depot_races, a_child_forked_during_growth_grows_the_depot_again)
{
    fork_repeatedly(12, 1500, double_the_depot);
}

#ifdef __x86_64__
Test(depot_races, others_finish_while_a_put_is_suspended_at_any_instruction)
{
    struct outcome outcome = run_command(BUILD_DIR "/tests/programs/suspended_put");
    cr_assert(succeeded(outcome), "%s%s", outcome.output, outcome.errors);
    cr_assert_eq(count_of(outcome.output, "instructions"), 6, "%s", outcome.output);
}
#endif
