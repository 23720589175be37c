/* An id gives back exactly the stack that was stored, and any loss is marked. */
#include "stackdepot/match.h"
#include "stacks.h"

#include <criterion/criterion.h>
#include <stdlib.h>

TestSuite(depot_stored, .timeout = 120);

static sc_depot depot;

/* Enough puts of one stack to earn it a hot copy. */
enum { MANY_PUTS = 3000 };

static void fill_frames(uintptr_t *pcs, size_t depth)
{
    for (size_t i = 0; i < depth; i++)
        pcs[i] = 0x401000 + 16 * i;
}

static bool keeps_its_id(const uintptr_t *pcs, size_t depth, sc_stack_id id)
{
    for (unsigned i = 0; i < MANY_PUTS; i++)
        if (sc_depot_put(&depot, pcs, depth) != id)
            return false;
    return gives_back(&depot, id, pcs, depth);
}

struct trial {
    uint32_t hash;
    uintptr_t frame;
};

static int compare_trials(const void *a, const void *b)
{
    const struct trial *left = a, *right = b;
    return (left->hash > right->hash) - (left->hash < right->hash);
}

/* Sets one frame of two equal stacks to different values that leave their hashes equal. */
static void make_hashes_collide(uintptr_t *a, uintptr_t *b, size_t depth, size_t frame)
{
    static struct trial trials[400000];
    struct sci_depot_store *store = sci_depot_open(&depot);
    uint64_t seed = frame;
    for (size_t i = 0; i < SCI_COUNT(trials); i++) {
        a[frame] = (uintptr_t)random_next(&seed);
        uint32_t hash = sci_depot_finish_hash(sci_depot_hash_frames(store, a, depth), depth);
        trials[i] = (struct trial){hash, a[frame]};
    }
    qsort(trials, SCI_COUNT(trials), sizeof *trials, compare_trials);
    size_t i = 1;
    while (i < SCI_COUNT(trials) &&
           (trials[i - 1].hash != trials[i].hash || trials[i - 1].frame == trials[i].frame))
        i++;
    cr_assert_lt(i, SCI_COUNT(trials));
    a[frame] = trials[i - 1].frame;
    b[frame] = trials[i].frame;
}

Test(depot_stored, stacks_with_one_hash_get_different_ids)
{
    /* In a short stack, in the record, and in the middle and outermost blocks. */
    static const size_t cases[][2] = {{5, 3}, {27, 0}, {27, 12}, {27, 26}};
    for (size_t i = 0; i < SCI_COUNT(cases); i++) {
        size_t depth = cases[i][0];
        uintptr_t a[27], b[27];
        fill_frames(a, depth);
        fill_frames(b, depth);
        make_hashes_collide(a, b, depth, cases[i][1]);
        sc_stack_id a_id = sc_depot_put(&depot, a, depth);
        cr_assert(keeps_its_id(a, depth, a_id));
        sc_stack_id b_id = sc_depot_put(&depot, b, depth);
        cr_assert_neq(a_id, b_id);
        cr_assert(keeps_its_id(b, depth, b_id));
        cr_assert(keeps_its_id(a, depth, a_id));
    }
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
    cr_assert(keeps_its_id(pcs, SCI_COUNT(pcs), id));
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

Test(depot_stored, marks_tell_hot_stacks_apart)
{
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
    for (size_t put = 0; put < SCI_COUNT(marks) * MANY_PUTS; put++) {
        size_t i = put / MANY_PUTS;
        wrong_count += sci_depot_put_marked(&depot, pcs, SCI_COUNT(pcs), marks[i]) != ids[i];
    }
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
