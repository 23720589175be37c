/* One id for each stack, whatever other puts do: race, grow the depot, or never finish. */
#include "models/model.h"
#include "stackdepot/match.h"
#include "stackdepot/trail.h"

#include <stdlib.h>
#include <string.h>

/* Stacks 0 and 1 have one hash, and all share their outer frames. */
enum { STACK_COUNT = 3, DEPTH = 10, DEPOT_BYTES = 64 << 10 };

static sc_depot depot = {.max_bytes = DEPOT_BYTES};
static uintptr_t stacks[STACK_COUNT][DEPTH];
/* Each row is one thread's. The last is for the signal handler. */
static sc_stack_id ids[MODEL_MAX_THREADS + 1][STACK_COUNT];
static size_t filler_count;

static uint32_t hash_of(const uintptr_t *pcs)
{
    return sci_depot_finish_hash(sci_portable_hash(pcs, DEPTH), DEPTH);
}

static uint32_t hash_with_top(uintptr_t *pcs, uint32_t seed)
{
    pcs[0] = (uintptr_t)sci_depot_mix(sci_depot_mix(sci_depot_mix(seed)));
    return hash_of(pcs);
}

static void make_stacks(void)
{
    enum { SLOTS = 1 << 18 };
    for (size_t stack = 0; stack < STACK_COUNT; stack++)
        for (size_t frame = 0; frame < DEPTH; frame++)
            stacks[stack][frame] = 0x1000 + frame;
    uint32_t *seeds = calloc(SLOTS, sizeof *seeds);
    EXPECT(seeds);
    for (uint32_t seed = 1;; seed++) {
        uint32_t hash = hash_with_top(stacks[0], seed);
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

/* Puts two stacks on a trail, and reads each guess as the unwinder would, with no ordering. */
static void follow_trail(unsigned second_stack)
{
    static struct sci_depot_trail trails[MODEL_MAX_THREADS];
    struct sci_depot_trail *trail = &trails[model_thread_index()];
    struct sci_trail_place place = {0};
    for (unsigned turn = 0; turn < 2; turn++) {
        unsigned stack = turn ? second_stack : 0;
        struct sci_trail_step step = {stacks[stack], DEPTH, turn ? DEPTH - 1 : 0, .sp = 1};
        ids[model_thread_index()][stack] = sci_trail_put(trail, &place, &depot, &step);
        struct sci_depot_store *store = sci_depot_store_of(&depot);
        sc_stack_id guess = sci_trail_guess(trail, &place, store, step.sp);
        if (!guess)
            continue;
        const struct sci_depot_node *node = sci_depot_node_at(store, guess);
        EXPECT(node->outer && sci_depot_words(store, guess)[node->frames[1]] == stacks[0][1]);
    }
}

static void follow_trail_to_second(void)
{
    follow_trail(1);
}

static void follow_trail_to_third(void)
{
    follow_trail(2);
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

static uint32_t chunk_count_of(const sc_depot *of)
{
    return of->store->chunk_count;
}

/* Stops just before the put that would add a chunk, as a twin shows. */
static void fill_first_chunk(void)
{
    make_stacks();
    depot.payload_bytes = 1024;
    sc_depot twin = SC_DEPOT(depot.max_bytes, depot.payload_bytes);
    put_filler(&twin, 0);
    while (chunk_count_of(&twin) == 1)
        put_filler(&twin, ++filler_count);
    for (size_t number = 0; number < filler_count; number++)
        put_filler(&depot, number);
}

/* Leaves stacks 0 and 1 no room in the first level of the index. */
static void fill_root_bucket(void)
{
    make_stacks();
    const struct sci_depot_bucket bucket;
    uintptr_t pcs[DEPTH] = {0};
    for (uint32_t seed = 1; filler_count < SCI_COUNT(bucket.rows) * SCI_COUNT(bucket.rows->slots);
         seed++) {
        if ((hash_with_top(pcs, seed) ^ hash_of(stacks[0])) >> (32 - SCI_LEAST_LEVEL_BITS))
            continue;
        EXPECT(sc_depot_put(&depot, pcs, DEPTH));
        filler_count++;
    }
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
DEPOT_CASE(depot_new_level, .prepare = fill_root_bucket, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_hot_copy, .prepare = heat_first_stack, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_trails, .prepare = make_stacks,
           .threads = {follow_trail_to_second, follow_trail_to_third}, .preemptions = 2);
DEPOT_CASE(depot_in_handler, .prepare = make_stacks, .threads = {put_first, put_second},
           .signal_handler = put_in_handler, .preemptions = 1);
DEPOT_CASE(depot_across_fork, .prepare = make_stacks, .threads = {put_both, fork_and_put},
           .splits_plain_stores = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_first_put, .prepare = make_stacks, .threads = {put_first, put_both},
           .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_new_chunk, .prepare = fill_first_chunk,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_new_level, .prepare = fill_root_bucket,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
