/* One id for each stack, whatever other puts do: race, grow the depot, or never finish. */
#include "models/model.h"
#include "stackdepot/match.h"

#include <stdlib.h>
#include <string.h>

/* Stacks 0 and 1 have one hash, and all share their outer frames. */
enum { STACK_COUNT = 3, DEPTH = 10, DEPOT_BYTES = 64 << 10 };

static sc_depot depot = {.max_bytes = DEPOT_BYTES};
static uintptr_t stacks[STACK_COUNT][DEPTH];
/* Each row is one thread's. The last is for the signal handler. */
static sc_stack_id ids[MODEL_MAX_THREADS + 1][STACK_COUNT];
static size_t filler_count;

static uint32_t hash_with_top(uintptr_t *pcs, uint32_t seed)
{
    pcs[0] = (uintptr_t)sci_depot_mix(sci_depot_mix(sci_depot_mix(seed)));
    return sci_depot_finish_hash(sci_portable_hash(pcs, DEPTH), DEPTH) | SCI_HASH_TOP_BIT;
}

/* A put takes a step for each empty hint below its own, so the bucket must be an early one. It must
 * also be one that the first doubling adds. */
static bool is_in_good_bucket(uint32_t hash)
{
    uint32_t bucket = (hash - SCI_HASH_TOP_BIT) >> (30 - SCI_ROOT_HINT_BITS);
    return bucket < 16 && bucket % 2 == 1;
}

static void make_stacks(void)
{
    enum { SLOTS = 1 << 16 };
    for (size_t stack = 0; stack < STACK_COUNT; stack++)
        for (size_t frame = 0; frame < DEPTH; frame++)
            stacks[stack][frame] = 0x1000 + frame;
    uint32_t *seeds = calloc(SLOTS, sizeof *seeds);
    EXPECT(seeds);
    for (uint32_t seed = 1;; seed++) {
        uint32_t hash = hash_with_top(stacks[0], seed);
        if (!is_in_good_bucket(hash))
            continue;
        if (seeds[hash % SLOTS] && hash_with_top(stacks[1], seeds[hash % SLOTS]) == hash)
            break;
        seeds[hash % SLOTS] = seed;
    }
    free(seeds);
}

static void put_as(unsigned row, unsigned stack)
{
    uintptr_t pcs[DEPTH];
    sc_stack_id id = sc_depot_put(&depot, stacks[stack], DEPTH);
    EXPECT(sc_depot_get(&depot, id, pcs, DEPTH) == DEPTH);
    EXPECT(memcmp(pcs, stacks[stack], sizeof pcs) == 0);
    EXPECT(!ids[row][stack] || ids[row][stack] == id);
    ids[row][stack] = id;
}

static void put_first(void)
{
    put_as(model_thread_index(), 0);
}

static void put_second(void)
{
    put_as(model_thread_index(), 1);
}

static void put_both(void)
{
    put_second();
    put_first();
}

static void put_in_handler(void)
{
    put_as(MODEL_MAX_THREADS, 1);
    put_as(MODEL_MAX_THREADS, 0);
}

static void fork_and_put(void)
{
    if (model_fork())
        put_both();
}

/* Meets ids with no ordering but the depot's own. */
static void walk_stacks(void)
{
    uintptr_t pcs[DEPTH];
    for (sc_stack_id id = 0; (id = sc_depot_next(&depot, id));) {
        EXPECT(sc_depot_get(&depot, id, pcs, DEPTH) == DEPTH);
        EXPECT(!memcmp(pcs, stacks[0], sizeof pcs) || !memcmp(pcs, stacks[1], sizeof pcs));
    }
}

static void expect_one_id_each(void)
{
    for (unsigned stack = 0; stack < STACK_COUNT; stack++) {
        put_as(MODEL_MAX_THREADS, stack);
        for (unsigned row = 0; row < MODEL_MAX_THREADS; row++)
            EXPECT(!ids[row][stack] || ids[row][stack] == ids[MODEL_MAX_THREADS][stack]);
    }
    EXPECT(sc_depot_get_stats(&depot).stack_count <= filler_count + STACK_COUNT);
    EXPECT(sc_depot_get_stats(&depot).mapped_bytes <= depot.max_bytes);
}

static void put_filler(sc_depot *into, size_t number)
{
    EXPECT(sc_depot_put(into, &(uintptr_t){number}, 1));
}

/* Fills the depot to just before the put that would change `measure`, as a twin shows. */
static void fill_to_brink(uint32_t (*measure)(struct sci_depot_store *))
{
    make_stacks();
    sc_depot twin = SC_DEPOT(depot.max_bytes, depot.payload_bytes);
    put_filler(&twin, 0);
    for (uint32_t before = measure(twin.store); measure(twin.store) == before;)
        put_filler(&twin, ++filler_count);
    for (size_t number = 0; number < filler_count; number++)
        put_filler(&depot, number);
}

static uint32_t chunk_count_of(struct sci_depot_store *store)
{
    return store->chunk_count;
}

static void fill_first_chunk(void)
{
    depot.payload_bytes = 1024;
    fill_to_brink(chunk_count_of);
}

static void fill_buckets(void)
{
    fill_to_brink(sci_depot_bucket_mask);
}

static void heat_first_stack(void)
{
    make_stacks();
    sc_depot twin = SC_DEPOT(depot.max_bytes, 0);
    EXPECT(sc_depot_put(&twin, stacks[0], DEPTH));
    for (int32_t budget = twin.store->copy_budget_bytes; twin.store->copy_budget_bytes == budget;) {
        EXPECT(sc_depot_put(&depot, stacks[0], DEPTH));
        EXPECT(sc_depot_put(&twin, stacks[0], DEPTH));
    }
}

#define DEPOT_CASE(name, ...) MODEL_CASE(name, .conclude = expect_one_id_each, __VA_ARGS__)

DEPOT_CASE(depot_first_puts, .prepare = make_stacks, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_three_threads, .prepare = make_stacks,
           .threads = {put_first, put_second, put_first}, .preemptions = 1);
DEPOT_CASE(depot_walked, .prepare = make_stacks, .threads = {put_both, walk_stacks},
           .preemptions = 2);
DEPOT_CASE(depot_new_chunk, .prepare = fill_first_chunk, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_more_buckets, .prepare = fill_buckets, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_hot_copy, .prepare = heat_first_stack, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_in_handler, .prepare = make_stacks, .threads = {put_first, put_second},
           .signal_handler = put_in_handler, .preemptions = 1);
DEPOT_CASE(depot_across_fork, .prepare = make_stacks, .threads = {put_both, fork_and_put},
           .splits_plain_stores = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_first_put, .prepare = make_stacks, .threads = {put_first, put_both},
           .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_new_chunk, .prepare = fill_first_chunk,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_more_buckets, .prepare = fill_buckets, .threads = {put_first, put_both},
           .may_stop_for_ever = true, .preemptions = 1);
