/* Lookups beside changes: on other threads, suspended, and across fork. */
#include "generated.h"
#include "jit/jit.h"
#include "support/child.h"

#include <sancommon/process.h>

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

TestSuite(concurrency, .timeout = 120);

enum { THREADS = 4 };

static atomic_bool should_stop;
static atomic_uint faults;

static void *cycle_and_check_names(void *code)
{
    char name[64];
    for (unsigned cycle = 0; cycle < 3000; cycle++) {
        sprintf(name, "%p.%u", code, cycle);
        faults += announce(code, name) != SC_OK;
        sc_stack_id stack = capture_through(code);
        faults += sc_jit_withdraw(code) != SC_OK;
        const char *found = name_of_frame(stack, 0);
        faults += strcmp(found, name) != 0 && strcmp(found, "unloaded code") != 0;
    }
    return NULL;
}

Test(concurrency, threads_never_see_each_others_names)
{
    char *code = generate(THREADS + 1), *steady = code + (size_t)THREADS * SLOT_BYTES;
    pthread_t threads[THREADS];
    assert_ok(sc_jit_set_history_limit(2000));
    assert_ok(announce(steady, "steady"));
    for (size_t i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, cycle_and_check_names, code + i * SLOT_BYTES);
    for (size_t i = 0; i < 5000; i++) {
        char *busy = code + i % THREADS * SLOT_BYTES;
        const char *found = name_now(busy);
        cr_assert(!*found || strtoull(found, NULL, 16) == (uintptr_t)busy, "%s", found);
        cr_assert_str_eq(name_of_frame(capture_through(steady), 0), "steady");
    }
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(faults, 0);
}

static sem_t reader_is_inside, reader_may_go_on;

static void *be_slow_reader(void *code)
{
    struct sci_eh_frame frames;
    struct sci_eh_fde fde;
    struct sci_jit_range *pinned = sci_jit_pin_fde((uintptr_t)code, &frames, &fde);
    char before[256];
    size_t size = SCI_MIN(frames.bytes.end - frames.bytes.start, sizeof before);
    memcpy(before, (const void *)frames.bytes.start, size);
    sem_post(&reader_is_inside);
    sem_wait(&reader_may_go_on);
    faults += memcmp(before, (const void *)frames.bytes.start, size) != 0;
    sci_jit_unpin(pinned);
    return NULL;
}

static char *read_code;

/* Withdraws the code that is being read, and exits if others' memory is not reused. */
static void churn_past_reader(void)
{
    size_t settled_bytes = 0;
    faults += sc_jit_withdraw(read_code) != SC_OK;
    for (unsigned cycle = 0; cycle < 20000; cycle++) {
        faults += announce(read_code + cycle % 8, "successor") != SC_OK;
        faults += sc_jit_withdraw(read_code + cycle % 8) != SC_OK;
        settled_bytes = cycle ? settled_bytes : sc_mapped_bytes();
    }
    if (faults > 0 || sc_mapped_bytes() != settled_bytes)
        _exit(1);
}

Test(concurrency, a_suspended_reader_holds_up_nothing_here_or_after_fork)
{
    pthread_t reader;
    read_code = generate(1);
    sem_init(&reader_is_inside, 0, 0);
    sem_init(&reader_may_go_on, 0, 0);
    assert_ok(announce(read_code, "being_read"));
    pthread_create(&reader, NULL, be_slow_reader, read_code);
    sem_wait(&reader_is_inside);
    cr_assert(succeeded(run_in_child(churn_past_reader)));
    churn_past_reader();
    sem_post(&reader_may_go_on);
    pthread_join(reader, NULL);
    cr_assert_eq(faults, 0);
}

static void *cycle_until_stopped(void *code)
{
    while (!should_stop) {
        faults += announce(code, "busy") != SC_OK;
        meet(code);
        faults += sc_jit_withdraw(code) != SC_OK;
    }
    return NULL;
}

static void use_record_in_child(void)
{
    sc_jit_withdraw(read_code);
    bool is_whole = announce(read_code, "child") == SC_OK;
    uint32_t generation = meet(read_code);
    is_whole &= sc_jit_withdraw(read_code) == SC_OK && sc_jit_set_history_limit(1000) == SC_OK;
    _exit(!is_whole || strcmp(name_in(read_code, generation), "child") != 0);
}

Test(concurrency, a_child_can_use_the_record_whatever_other_threads_were_doing)
{
    pthread_t threads[2];
    read_code = generate(2);
    assert_ok(sc_jit_set_history_limit(10000));
    for (size_t i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, cycle_until_stopped, read_code + i * SLOT_BYTES);
    for (unsigned i = 0; i < 100; i++)
        cr_assert(succeeded(run_in_child(use_record_in_child)));
    should_stop = true;
    for (size_t i = 0; i < 2; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(faults, 0);
}

static pthread_mutex_t code_cache = PTHREAD_MUTEX_INITIALIZER;
static sem_t fork_has_begun;
static atomic_bool has_code_cache;

static void lock_code_cache(void)
{
    if (!has_code_cache)
        return;
    sem_post(&fork_has_begun);
    pthread_mutex_lock(&code_cache);
}

static void unlock_code_cache(void)
{
    if (has_code_cache)
        pthread_mutex_unlock(&code_cache);
}

/* It runs before the library's constructors, so its handlers run inside the library's. */
static void register_code_cache(void)
{
    pthread_atfork(lock_code_cache, unlock_code_cache, unlock_code_cache);
}
__attribute__((section(".init_array.00001"),
               used)) static void (*const before_the_library)(void) = register_code_cache;

static void do_nothing(void)
{
}

static void *fork_a_child(void *unused)
{
    faults += !succeeded(run_in_child(do_nothing));
    return unused;
}

Test(concurrency, code_is_announced_under_a_lock_that_a_fork_handler_waits_for)
{
    char *code = map_code(2);
    pthread_t forking;
    sem_init(&fork_has_begun, 0, 0);
    assert_ok(announce_span(code, 1, "earlier"));
    has_code_cache = true;
    pthread_mutex_lock(&code_cache);
    pthread_create(&forking, NULL, fork_a_child, NULL);
    sem_wait(&fork_has_begun);
    assert_ok(announce_span(code + 1, 1, "during_fork"));
    pthread_mutex_unlock(&code_cache);
    pthread_join(forking, NULL);
    cr_assert_eq(faults, 0);
}
