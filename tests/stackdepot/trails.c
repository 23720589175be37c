/* A trail changes no id, guesses only its own store's stacks, and wastes little room. */
#include "stackdepot/trail.h"
#include "stacks.h"

#include <criterion/criterion.h>

TestSuite(depot_trails, .timeout = 120);

enum { SP = 0x7000, DEPTH = 20 };

static sc_depot depots[2];
static struct sci_depot_trail trail;
static struct sci_trail_place place;

/* The outermost 8 frames are always the same. `path` chooses the next 8, and `leaf` the rest. */
static sc_stack_id put_on_trail(sc_depot *depot, uintptr_t path, uintptr_t leaf, size_t kept_count)
{
    uintptr_t pcs[DEPTH];
    for (size_t i = 0; i < DEPTH; i++)
        pcs[i] = i < 4 ? leaf >> 4 * i & 15 : i < 12 ? 1000 * path + i : i;
    struct sci_trail_step step = {pcs, DEPTH, kept_count, .sp = SP};
    sc_stack_id id = sci_trail_put(&trail, &place, depot, &step);
    cr_assert(gives_back(depot, id, pcs, DEPTH));
    cr_assert_eq(sc_depot_put(depot, pcs, DEPTH), id);
    return id;
}

static sc_stack_id guess_in(sc_depot *depot)
{
    return sci_trail_guess(&trail, &place, depot->store, SP);
}

Test(depot_trails, a_link_outlasts_puts_of_its_stack)
{
    sc_stack_id ids[2] = {0};
    for (size_t i = 0; i < 100; i++) {
        if (i > 2)
            cr_assert_eq(guess_in(depots), ids[i % 2]);
        memset(trail.turns, 0, sizeof trail.turns);
        ids[i % 2] = put_on_trail(depots, 1, i % 2, 0);
    }
}

Test(depot_trails, a_turn_with_the_right_key_is_no_guess_for_another_store)
{
    put_on_trail(&depots[0], 1, 0, 0);
    put_on_trail(&depots[1], 1, 0, 0);
    sci_trail_enter(&place, depots[0].store);
    uint32_t key = sci_trail_turn_key(&place, SP);
    cr_assert_neq(guess_in(&depots[0]), SC_STACK_NONE);
    cr_assert_eq(sci_trail_turn_for(&trail, key)->key, key);
    sci_trail_turn_for(&trail, key)->store_serial = depots[1].store->serial;
    cr_assert_eq(guess_in(&depots[0]), SC_STACK_NONE);
}

Test(depot_trails, a_chain_that_a_fork_tore_is_dropped_when_no_frame_is_kept)
{
    put_on_trail(depots, 1, 0, 0);
    trail.chain_frames -= SCI_NODE_FRAMES;
    put_on_trail(depots, 2, 0, 0);
}

Test(depot_trails, a_store_that_another_copy_of_the_library_made_is_not_followed)
{
    put_numbered(&depots[1], 0);
    put_on_trail(&depots[0], 1, 0, 0);
    put_on_trail(&depots[0], 1, 0, DEPTH);
    put_on_trail(&depots[0], 1, 0, DEPTH);
    depots[1].store->serial = depots[0].store->serial;
    depots[1].store->maker = NULL;
    cr_assert_eq(guess_in(&depots[1]), SC_STACK_NONE);
    put_on_trail(&depots[1], 1, 1, DEPTH - 4);
    put_on_trail(&depots[0], 2, 1, DEPTH - 4);
}

Test(depot_trails, paths_that_take_turns_store_their_blocks_once)
{
    enum { STACK_COUNT = 60000, RECORD_BYTES = sizeof(struct sci_depot_record) };
    for (size_t i = 0; i < STACK_COUNT; i++)
        put_on_trail(depots, 1 + i % 5, i, i ? SCI_NODE_FRAMES : 0);
    size_t chunk_bytes = 0;
    for (uint32_t i = 0; i < depots->store->chunk_count; i++)
        chunk_bytes += depots->store->chunks[i]->size_bytes;
    cr_assert_lt(chunk_bytes, (size_t)STACK_COUNT * RECORD_BYTES * 3 / 2);
}
