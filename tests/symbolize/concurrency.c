/* Lookups from several threads, from handlers that interrupt a lookup, and after fork. */
#include "support/child.h"
#include "support/failures.h"
#include "symbolize/plugins.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(concurrency, .timeout = 120);

static struct call call;
static atomic_bool stops;
static atomic_uint wrong_answers, handled_signals;

static void check_one_lookup(void)
{
    sc_place place = {0};
    sc_status status = sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, 0);
    wrong_answers += status != SC_OK || !has_whole_chain(&place, "outer");
    sc_place_release(&place);
}

/* Releasing the cache keeps the thread inside a lookup nearly all the time. */
static void *look_up_until_stopped(void *unused)
{
    while (!stops) {
        check_one_lookup();
        sc_symbols_release();
    }
    return unused;
}

static pthread_t start_busy_thread(void)
{
    if (!call.plugin)
        call = run_plugin(PLUGINS "zlib.so", "outer");
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, look_up_until_stopped, NULL), 0);
    return thread;
}

static void stop_busy_thread(pthread_t thread)
{
    stops = true;
    pthread_join(thread, NULL);
    cr_assert_eq(wrong_answers, 0);
}

Test(concurrency, gives_every_thread_the_whole_answer)
{
    pthread_t first = start_busy_thread(), second = start_busy_thread();
    for (unsigned i = 0; i < 200; i++)
        check_one_lookup();
    stop_busy_thread(first);
    stop_busy_thread(second);
}

static void look_up_in_handler(int number)
{
    (void)number;
    sc_symbols_release();
    check_one_lookup();
    handled_signals++;
}

Test(concurrency, gives_the_whole_answer_in_a_handler_that_interrupts_a_lookup)
{
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = look_up_in_handler}, NULL);
    pthread_t thread = start_busy_thread();
    while (handled_signals < 100) {
        pthread_kill(thread, SIGUSR1);
        usleep(1000);
    }
    stop_busy_thread(thread);
}

static sem_t has_paused, may_resume;

static void pause_in_handler(int number)
{
    (void)number;
    sem_post(&has_paused);
    sem_wait(&may_resume);
    sem_post(&has_paused);
}

Test(concurrency, does_not_wait_for_ever_on_a_thread_stopped_in_a_lookup)
{
    sem_init(&has_paused, 0, 0);
    sem_init(&may_resume, 0, 0);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = pause_in_handler}, NULL);
    pthread_t thread = start_busy_thread();
    for (unsigned i = 0; i < 5; i++) {
        usleep(2000);
        pthread_kill(thread, SIGUSR1);
        sem_wait(&has_paused);
        check_one_lookup();
        sem_post(&may_resume);
        sem_wait(&has_paused);
    }
    stop_busy_thread(thread);
}

static void pause_at_open(void)
{
    sem_post(&has_paused);
    sem_wait(&may_resume);
}

static void *look_up_once(void *unused)
{
    check_one_lookup();
    return unused;
}

/* A wait of 100 ms for each of these lookups would outlast the test. */
Test(concurrency, neither_waits_nor_reads_again_while_a_thread_stays_stopped_in_a_lookup)
{
    pthread_t thread;
    sem_init(&has_paused, 0, 0);
    sem_init(&may_resume, 0, 0);
    call = run_plugin(PLUGINS "zlib.so", "outer");
    check_one_lookup();
    sc_symbols_release();
    run_before_next(OS_OPEN, pause_at_open);
    cr_assert_eq(pthread_create(&thread, NULL, look_up_once, NULL), 0);
    sem_wait(&has_paused);

    check_one_lookup();
    fail_from(OS_READ, 0);
    for (unsigned i = 0; i < 5000; i++)
        check_one_lookup();
    cr_assert_not(stop_failing(OS_READ));
    sem_post(&may_resume);
    stop_busy_thread(thread);

    size_t bytes_after_resuming = sc_mapped_bytes();
    sc_symbols_release();
    check_one_lookup();
    cr_assert_eq(sc_mapped_bytes(), bytes_after_resuming);
}

Test(concurrency, gives_the_whole_answer_while_a_thread_is_stopped_in_each_cache)
{
    enum { STOPPED_COUNT = 4 };
    pthread_t threads[STOPPED_COUNT];
    sem_init(&has_paused, 0, 0);
    sem_init(&may_resume, 0, 0);
    call = run_plugin(PLUGINS "zlib.so", "outer");
    check_one_lookup();
    sc_symbols_release();
    for (size_t i = 0; i < STOPPED_COUNT; i++) {
        run_before_next(OS_OPEN, pause_at_open);
        cr_assert_eq(pthread_create(&threads[i], NULL, look_up_once, NULL), 0);
        sem_wait(&has_paused);
    }
    check_one_lookup();
    for (size_t i = 0; i < STOPPED_COUNT; i++)
        sem_post(&may_resume);
    for (size_t i = 0; i < STOPPED_COUNT; i++)
        stop_busy_thread(threads[i]);
}

Test(concurrency, works_in_a_child_forked_during_a_lookup)
{
    pthread_t thread = start_busy_thread();
    for (unsigned i = 0; i < 50; i++) {
        pid_t child = fork();
        if (child == 0) {
            alarm(60);
            check_one_lookup();
            sc_symbols_release();
            check_one_lookup();
            _exit(wrong_answers != 0);
        }
        int status;
        cr_assert(waitpid(child, &status, 0) == child && status == 0);
    }
    stop_busy_thread(thread);
}
