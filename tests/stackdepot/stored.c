/* An id gives back exactly the stack that was stored, and any loss is marked. */
#include "collide.h"
#include "stacks.h"

#include <criterion/criterion.h>

TestSuite(depot_stored, .timeout = 120);

static sc_depot depot;

static void fill_frames(uintptr_t *pcs, size_t depth)
{
    for (size_t i = 0; i < depth; i++)
        pcs[i] = 0x401000 + 16 * i;
}

static bool keeps_its_id(const uintptr_t *pcs, size_t depth, sc_stack_id id)
{
    /* The second put finds the thread's cursor on another stack. */
    return sc_depot_put(&depot, pcs, depth) == id && sc_depot_put(&depot, &(uintptr_t){7}, 1) &&
           sc_depot_put(&depot, pcs, depth) == id && gives_back(&depot, id, pcs, depth);
}

Test(depot_stored, stacks_with_one_hash_get_different_ids_and_little_room)
{
    enum { STACK_COUNT = 3000 };
    make_hashes_collide(&depot);
    cr_assert(stores_range(&depot, 0, STACK_COUNT));
    cr_assert(stores_range(&depot, 0, STACK_COUNT));
    cr_assert_eq(count_by_walking(&depot), STACK_COUNT);
    cr_assert_lt(sc_depot_get_stats(&depot).mapped_bytes, 1 << 20);
}

Test(depot_stored, deep_stacks_are_whole_up_to_the_limit)
{
    static const size_t depths[] = {255, 256, 1000, SC_STACK_MAX_DEPTH};
    uintptr_t pcs[SC_STACK_MAX_DEPTH];
    fill_frames(pcs, SCI_COUNT(pcs));
    for (size_t i = 0; i < SCI_COUNT(depths); i++) {
        sc_stack_id id = sc_depot_put(&depot, pcs, depths[i]);
        cr_assert(keeps_its_id(pcs, depths[i], id));
        cr_assert_not(sc_depot_is_cut(&depot, id));
    }
}

Test(depot_stored, a_deeper_stack_keeps_its_innermost_frames_and_is_marked)
{
    static uintptr_t pcs[5000];
    fill_frames(pcs, SCI_COUNT(pcs));
    sc_stack_id whole = sc_depot_put(&depot, pcs, SC_STACK_MAX_DEPTH);
    cr_assert(keeps_its_id(pcs, SC_STACK_MAX_DEPTH, whole));
    sc_stack_id cut = sc_depot_put(&depot, pcs, SC_STACK_MAX_DEPTH + 1);
    cr_assert_neq(cut, whole);
    cr_assert(sc_depot_is_cut(&depot, cut));
    cr_assert(gives_back(&depot, cut, pcs, SC_STACK_MAX_DEPTH));
    cr_assert_eq(sc_depot_put(&depot, pcs, SCI_COUNT(pcs)), cut);
}

Test(depot_stored, frames_after_a_zero_are_kept)
{
    const uintptr_t pcs[] = {1, 2, 0, 4, 5, 6, 7, 8, 9, 0, UINTPTR_MAX, 0};
    for (size_t depth = 1; depth <= SCI_COUNT(pcs); depth++)
        cr_assert(gives_back(&depot, sc_depot_put(&depot, pcs, depth), pcs, depth));
}

Test(depot_stored, an_empty_stack_has_no_id_and_is_no_refusal)
{
    cr_assert_eq(sc_depot_put(&depot, NULL, 0), SC_STACK_NONE);
    cr_assert_eq(sc_depot_get_stats(&depot).refused_count, 0);
    cr_assert_eq(sc_depot_get(&depot, put_numbered(&depot, 1), NULL, 0), stack_numbered(1).depth);
    cr_assert_eq(sc_depot_put(&depot, NULL, 0), SC_STACK_NONE);
}

Test(depot_stored, only_a_stack_that_was_put_has_an_id)
{
    uintptr_t pcs[40];
    fill_frames(pcs, SCI_COUNT(pcs));
    sc_stack_id id = sc_depot_put(&depot, pcs, SCI_COUNT(pcs));
    size_t valid_count = 0;
    for (sc_stack_id guess = 0; guess < 1 << 20; guess++)
        valid_count += sc_depot_get(&depot, guess, NULL, 0) != 0;
    cr_assert_eq(valid_count, 1);
    cr_assert_eq(sc_depot_get(&depot, UINT32_MAX, NULL, 0), 0);

    sc_stack_id outer_part = sc_depot_put(&depot, pcs + 8, 32);
    cr_assert_neq(outer_part, id);
    cr_assert(gives_back(&depot, outer_part, pcs + 8, 32));
}

Test(depot_stored, no_place_inside_a_payload_passes_for_an_id)
{
    enum { STACK_COUNT = 100 };
    static const size_t sizes[] = {8, 40, 104, 1000, SC_DEPOT_MAX_PAYLOAD_BYTES};
    for (size_t i = 0; i < SCI_COUNT(sizes); i++) {
        depot.payload_bytes = sizes[i];
        for (uint32_t number = 0; number < STACK_COUNT; number++)
            memset(sc_depot_payload(&depot, put_numbered(&depot, number)), 0xff, sizes[i]);
        size_t valid_count = 0;
        for (sc_stack_id guess = 0; guess < 1 << 20; guess++)
            valid_count += sc_depot_payload(&depot, guess) != NULL;
        cr_assert_eq(valid_count, STACK_COUNT, "with %zu bytes", sizes[i]);
        sc_depot_destroy(&depot);
    }
}

Test(depot_stored, marks_tell_stacks_with_one_hash_apart)
{
    make_hashes_collide(&depot);
    static const uint32_t first[] = {1}, third[] = {4}, fourth[] = {8};
    static const struct sci_stack_marks marks[] = {{0},
                                                   {.is_cut = true},
                                                   {.generation = 1},
                                                   {.generation = UINT32_MAX},
                                                   {.exact = first},
                                                   {.exact = third},
                                                   {.exact = fourth}};
    uintptr_t pcs[20];
    fill_frames(pcs, SCI_COUNT(pcs));
    sc_stack_id ids[SCI_COUNT(marks)];
    for (size_t i = 0; i < SCI_COUNT(marks); i++)
        ids[i] = sci_depot_put_marked(&depot, pcs, SCI_COUNT(pcs), marks[i]);
    size_t wrong_count = 0;
    for (size_t i = 0; i < SCI_COUNT(marks); i++)
        wrong_count += sci_depot_put_marked(&depot, pcs, SCI_COUNT(pcs), marks[i]) != ids[i];
    cr_assert_eq(wrong_count, 0);
    cr_assert_eq(sc_depot_get_stats(&depot).stack_count, SCI_COUNT(marks));
}

Test(depot_stored, a_payload_is_aligned_and_stays_put_as_the_depot_grows)
{
    depot.payload_bytes = 20;
    sc_stack_id id = put_numbered(&depot, 0);
    uint64_t *counter = sc_depot_payload(&depot, id);
    counter[1] = 42;
    cr_assert(stores_range(&depot, 0, 50000));
    cr_assert_eq(sc_depot_payload(&depot, id), counter);
    cr_assert_eq(counter[1], 42);
    uintptr_t address_bits = 0;
    for (id = SC_STACK_NONE; (id = sc_depot_next(&depot, id));)
        address_bits |= (uintptr_t)sc_depot_payload(&depot, id);
    cr_assert_eq(address_bits % 8, 0);
}

Test(depot_stored, a_cursor_is_not_misled_by_other_depots_or_by_a_destroyed_one)
{
    sc_depot depots[3] = {0};
    uint64_t seed = 1;
    size_t wrong_count = 0;
    for (uint32_t number = 0; number < 3000; number++) {
        sc_depot *chosen = &depots[random_below(&seed, SCI_COUNT(depots))];
        if (random_below(&seed, 50) == 0)
            sc_depot_destroy(chosen);
        wrong_count += !stores_range(chosen, number % 40, 1);
    }
    cr_assert_eq(wrong_count, 0);
}

Test(depot_stored, a_push_onto_the_deepest_stack_drops_its_outermost_frame)
{
    static uintptr_t pcs[SC_STACK_MAX_DEPTH + 3];
    fill_frames(pcs, SCI_COUNT(pcs));
    sc_stack_id id = SC_STACK_NONE;
    for (size_t depth = 1; depth <= SCI_COUNT(pcs); depth++) {
        const uintptr_t *innermost = pcs + SCI_COUNT(pcs) - depth;
        id = sci_depot_push(&depot, id, *innermost, 0);
        cr_assert_eq(id, sc_depot_put(&depot, innermost, depth));
        cr_assert_eq(sc_depot_is_cut(&depot, id), depth > SC_STACK_MAX_DEPTH);
    }
    cr_assert_eq(sci_depot_push(&depot, id + 1, 1, 0), SC_STACK_NONE);
    cr_assert_eq(sc_depot_get_stats(&depot).refused_count, 0);
}
