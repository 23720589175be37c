/* The pool: what it hands out, its bound, and its use from threads, handlers and children. */
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"
#include "support/setting.h"

#include <sancommon/pool.h>
#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

TestSuite(pool, .timeout = 120);

static sc_pool pool;
static atomic_bool stop;

static void expect_filled(const unsigned char *bytes, size_t size, unsigned char value)
{
    for (size_t i = 0; i < size; i++)
        if (bytes[i] != value)
            abort();
}

/* Aborts if a record is not zeroed and aligned, or if another record's owner writes to it. */
static void churn(uint64_t seed, unsigned steps)
{
    struct {
        unsigned char *bytes, mark;
        size_t size;
    } held[16] = {0};
    for (unsigned step = 0; step < steps + 16; step++) {
        __typeof__(held[0]) *slot = &held[step < steps ? random_below(&seed, 16) : step - steps];
        expect_filled(slot->bytes, slot->size, slot->mark);
        if (sc_pool_free(&pool, slot->bytes) != SC_OK)
            abort();
        if (step >= steps)
            continue;
        slot->size = random_below(&seed, step % 64 ? 40 : 3000);
        slot->bytes = sc_pool_allocate(&pool, slot->size);
        if (!slot->bytes || (uintptr_t)slot->bytes % 16)
            abort();
        expect_filled(slot->bytes, slot->size, 0);
        memset(slot->bytes, slot->mark = (unsigned char)random_next(&seed), slot->size);
    }
}

static void *churn_until_stopped(void *seed)
{
    do
        churn((uintptr_t)seed, 20000);
    while (!stop);
    return NULL;
}

Test(pool, keeps_records_of_every_size_apart)
{
    size_t before = baseline_bytes(), sizes[600], count = 0;
    for (size_t size = 0; size < 530; size++)
        sizes[count++] = size;
    for (size_t size = 1024; size <= SC_POOL_MAX_RECORD_BYTES; size *= 8)
        sizes[count++] = size - 8, sizes[count++] = size - 7;
    sizes[count++] = SC_POOL_MAX_RECORD_BYTES;
    unsigned char *records[600];
    for (size_t i = 0; i < count; i++) {
        cr_assert_not_null(records[i] = sc_pool_allocate(&pool, sizes[i]));
        memset(records[i], (int)i, sizes[i]);
    }
    for (size_t i = 0; i < count; i++) {
        expect_filled(records[i], sizes[i], (unsigned char)i);
        cr_assert_eq(sc_pool_free(&pool, records[i]), SC_OK);
    }
    cr_assert_null(sc_pool_allocate(&pool, SC_POOL_MAX_RECORD_BYTES + 1));
    cr_assert_null(sc_pool_allocate(&pool, SIZE_MAX));
    sc_pool_destroy(&pool);
    cr_assert_eq(sc_mapped_bytes(), before);
    cr_assert_not_null(sc_pool_allocate(&pool, 1));
}

static void *free_record(void *record)
{
    sc_pool_free(&pool, record);
    return NULL;
}

Test(pool, stays_within_its_bound_and_reuses_what_another_thread_freed)
{
    size_t before = baseline_bytes(), count = 0;
    pool.max_bytes = 300000;
    void *last = NULL;
    for (void *record; (record = sc_pool_allocate(&pool, 24)); count++)
        last = record;
    cr_assert_leq(sc_mapped_bytes() - before, pool.max_bytes);
    cr_assert_gt(count, pool.max_bytes / 32 * 9 / 10);
    pthread_t thread;
    pthread_create(&thread, NULL, free_record, last);
    pthread_join(thread, NULL);
    cr_assert_eq(sc_pool_allocate(&pool, 24), last);
    cr_assert_null(sc_pool_allocate(&(sc_pool){.max_bytes = 100}, 1));
}

static void *free_all_records(void *list)
{
    for (void **record = list; *record; record++)
        sc_pool_free(&pool, *record);
    return NULL;
}

Test(pool, lets_a_thread_keep_back_only_a_few_free_records)
{
    enum { COUNT = 1000 };
    void *records[COUNT + 1] = {0};
    for (size_t i = 0; i < COUNT; i++)
        records[i] = sc_pool_allocate(&pool, 24);
    pthread_t thread;
    pthread_create(&thread, NULL, free_all_records, records);
    pthread_join(thread, NULL);
    size_t refused_count = 0, reused_count = 0;
    for (size_t i = 0; i < COUNT; i++)
        refused_count += sc_pool_free(&pool, records[i]) == SC_INVALID_ARGUMENT;
    for (size_t i = 0; i < COUNT; i++)
        reused_count += (char *)sc_pool_allocate(&pool, 24) <= (char *)records[COUNT - 1];
    cr_assert_eq(refused_count, COUNT);
    cr_assert_geq(reused_count, COUNT - 16);
}

Test(pool, refuses_a_second_free_and_the_record_of_another_pool)
{
    sc_pool other = {0};
    void *record = sc_pool_allocate(&pool, 8);
    cr_assert_eq(sc_pool_free(&other, record), SC_INVALID_ARGUMENT);
    cr_assert_not_null(sc_pool_allocate(&other, 8));
    cr_assert_eq(sc_pool_free(&other, record), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_pool_free(&pool, record), SC_OK);
    cr_assert_eq(sc_pool_free(&pool, record), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_pool_allocate(&pool, 8), record);
    cr_assert_neq(sc_pool_allocate(&pool, 8), record);
}

Test(pool, recovers_from_each_failed_mapping)
{
    size_t before = baseline_bytes();
    for (unsigned successes = 0; successes < 4; successes++) {
        fail_once(OS_MAP, successes);
        unsigned refusals = 0;
        for (unsigned i = 0; i < 1000; i++)
            refusals += !sc_pool_allocate(&pool, 240);
        cr_assert(stop_failing(OS_MAP));
        cr_assert_eq(refusals, 1);
        sc_pool_destroy(&pool);
        cr_assert_eq(sc_mapped_bytes(), before);
    }
}

static void churn_briefly(void)
{
    churn(99, 200);
}

Test(pool, serves_racing_threads_and_their_forked_children)
{
    pthread_t threads[3];
    for (uintptr_t i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, churn_until_stopped, (void *)i);
    for (unsigned i = 0; i < 20; i++)
        cr_assert(succeeded(run_in_child(churn_briefly)));
    stop = true;
    for (size_t i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
}

static atomic_uint interruptions;

static void churn_in_handler(int signal)
{
    churn(interruptions++ + (unsigned)signal, 4);
}

Test(pool, serves_a_handler_that_interrupts_it)
{
    size_t before = baseline_bytes();
    interrupt_every(200, churn_in_handler);
    while (interruptions < 1000)
        churn(1, 10000);
    interrupt_every(0, SIG_IGN);
    cr_assert_lt(sc_mapped_bytes() - before, 1 << 20);
}

Test(pool, has_room_for_a_large_record_in_three_times_its_rounded_size)
{
    for (size_t size = 64 << 10; size <= SC_POOL_MAX_RECORD_BYTES; size *= 2) {
        pool.max_bytes = 3 * size;
        cr_assert_not_null(sc_pool_allocate(&pool, size - 8), "%zu", size);
        sc_pool_destroy(&pool);
    }
}
