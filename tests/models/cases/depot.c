/* One id for each stack, whatever other puts do: race, grow the depot, or never finish. */
#include "models/model.h"
#include "stackdepot/collide.h"

#include <string.h>

/* The stacks differ in their outermost frame, but for the last, which branches off the first. */
enum { STACK_COUNT = 3, DEPTH = 2, DEPOT_BYTES = 64 << 10 };

static sc_depot depot = {.max_bytes = DEPOT_BYTES};
static const uintptr_t stacks[STACK_COUNT][DEPTH] = {
    {0x1001, 0x1002}, {0x1001, 0x1003}, {0x1004, 0x1002}};
/* Each row is one thread's. The last is for the signal handler. */
static sc_stack_id ids[MODEL_MAX_THREADS + 1][STACK_COUNT];
static size_t filler_count;

static void put_as(unsigned row, unsigned stack)
{
    uintptr_t pcs[DEPTH];
    sc_stack_id id = sc_depot_put(&depot, stacks[stack], DEPTH);
    /* From the tree: sc_depot_get would copy from the cursor that the put has just filled. */
    EXPECT(sci_depot_read(&depot, id, 0, pcs, DEPTH) == DEPTH);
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

static void put_third(void)
{
    put_as(model_thread_index(), 2);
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

static void open_with_one_hash(void)
{
    make_hashes_collide(&depot);
}

/* Stops just before the put that would add a segment, as a twin shows. */
static void fill_first_segment(void)
{
    depot.payload_bytes = 1024;
    sc_depot twin = SC_DEPOT(depot.max_bytes, depot.payload_bytes);
    put_filler(&twin, 0);
    for (size_t first_bytes = twin.mapped_bytes; twin.mapped_bytes == first_bytes;)
        put_filler(&twin, ++filler_count);
    for (size_t number = 0; number < filler_count; number++)
        put_filler(&depot, number);
}

static void fill_first_chunk(void)
{
    put_filler(&depot, filler_count++);
    struct sci_depot_chunk *first = depot.store->chunks[0];
    EXPECT(sci_depot_take_bytes(&depot,
                                (first->size_units - first->used_units) * SCI_CHUNK_UNIT_BYTES, 1));
}

/* The second thread to map a chunk finds less room than the first did. */
static void fill_first_chunk_near_bound(void)
{
    depot.max_bytes = 24 << 10;
    fill_first_chunk();
}

static void fill_first_bucket(void)
{
    make_hashes_collide(&depot);
    while (filler_count < SCI_BUCKET_SLOTS)
        put_filler(&depot, filler_count++);
}

#define DEPOT_CASE(name, ...) MODEL_CASE(name, .conclude = expect_one_id_each, __VA_ARGS__)

DEPOT_CASE(depot_first_puts, .threads = {put_first, put_both}, .preemptions = 2);
DEPOT_CASE(depot_one_hash, .prepare = open_with_one_hash, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_one_outer_frame, .prepare = open_with_one_hash, .threads = {put_first, put_third},
           .preemptions = 2);
DEPOT_CASE(depot_three_threads, .prepare = open_with_one_hash,
           .threads = {put_first, put_second, put_third}, .preemptions = 1);
DEPOT_CASE(depot_walked, .threads = {put_both, walk_stacks}, .preemptions = 2);
DEPOT_CASE(depot_new_chunk, .prepare = fill_first_chunk, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_new_segment, .prepare = fill_first_segment, .threads = {put_first, put_both},
           .preemptions = 2);
DEPOT_CASE(depot_last_chunks, .prepare = fill_first_chunk_near_bound,
           .threads = {put_first, put_second}, .preemptions = 2);
DEPOT_CASE(depot_overflow, .prepare = fill_first_bucket, .threads = {put_first, put_both},
           .preemptions = 1);
DEPOT_CASE(depot_in_handler, .prepare = open_with_one_hash, .threads = {put_both, put_third},
           .signal_handler = put_in_handler, .preemptions = 1);
DEPOT_CASE(depot_across_fork, .prepare = open_with_one_hash, .threads = {put_both, fork_and_put},
           .splits_plain_stores = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_first_put, .threads = {put_first, put_both}, .may_stop_for_ever = true,
           .preemptions = 1);
DEPOT_CASE(depot_stopped_in_new_chunk, .prepare = fill_first_chunk,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_new_segment, .prepare = fill_first_segment,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
DEPOT_CASE(depot_stopped_in_overflow, .prepare = fill_first_bucket,
           .threads = {put_first, put_both}, .may_stop_for_ever = true, .preemptions = 1);
