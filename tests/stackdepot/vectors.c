/* The vector path against the portable one. On a CPU without vectors, both are the portable one. */
#include "platform/cpu.h"
#include "platform/lanes.h"
#include "stackdepot/match.h"
#include "stacks.h"

#include <criterion/criterion.h>

TestSuite(depot_vectors, .timeout = 120);

SCI_VECTOR_CODE static bool vectors_find_equal(const uintptr_t *a, const uintptr_t *b, size_t count)
{
    return sci_vector_equal(a, b, count);
}

static void fill_randomly(uintptr_t *pcs, size_t count)
{
    uint64_t seed = 1;
    for (size_t i = 0; i < count; i++)
        pcs[i] = (uintptr_t)random_next(&seed);
}

Test(depot_vectors, hashes_agree_at_every_depth_and_alignment)
{
    sc_depot depot = {0};
    const struct sci_depot_store *store = sci_depot_open(&depot);
    uintptr_t pcs[SC_STACK_MAX_DEPTH + 4];
    fill_randomly(pcs, SCI_COUNT(pcs));
    for (size_t depth = SCI_LANE_COUNT; depth <= SC_STACK_MAX_DEPTH; depth++)
        for (size_t first = 0; first < 4; first++)
            cr_assert_eq(sci_depot_hash_frames(store, pcs + first, depth),
                         sci_portable_hash(pcs + first, depth));
}

Test(depot_vectors, each_bit_of_each_frame_counts_and_no_later_one)
{
    bool (*equal)(const uintptr_t *, const uintptr_t *, size_t) =
        sci_cpu_has_vectors() ? vectors_find_equal : sci_portable_equal;
    uintptr_t a[42], b[42];
    fill_randomly(a, SCI_COUNT(a));
    memcpy(b, a, sizeof a);
    size_t wrong_count = 0;
    for (size_t depth = SCI_LANE_COUNT; depth < SCI_COUNT(a); depth++) {
        for (size_t frame = 0; frame <= depth; frame++) {
            for (uintptr_t bit = 1; bit; bit <<= 1) {
                b[frame] = a[frame] ^ bit;
                bool is_past = frame == depth;
                wrong_count += equal(a, b, depth) != is_past;
                wrong_count += sci_portable_equal(a, b, depth) != is_past;
                wrong_count +=
                    (sci_portable_hash(a, depth) == sci_portable_hash(b, depth)) != is_past;
            }
            b[frame] = a[frame];
        }
    }
    cr_assert_eq(wrong_count, 0);
}

Test(depot_vectors, either_path_finds_what_the_other_stored)
{
    sc_depot depot = {0};
    struct sci_depot_store *store = sci_depot_open(&depot);
    bool has_vectors = store->has_vectors;
    uint64_t seed = 2;
    for (uint32_t i = 0; i < 20000; i++) {
        store->has_vectors = has_vectors && random_below(&seed, 2);
        cr_assert(stores_range(&depot, i % 2 ? i / 2 % 1000 : i / 2 % 10, 1));
    }
    cr_assert_eq(sc_depot_get_stats(&depot).stack_count, 1000);
}

/* Recursion makes stacks that differ only in the order of a few values. */
Test(depot_vectors, orders_of_two_frames_rarely_share_a_hash)
{
    enum { DEPTH = 17, BITS = 20 };
    static const uint64_t others[] = {0x401005, UINT64_C(0x100401000), 0};
    for (size_t i = 0; i < SCI_COUNT(others); i++) {
        if ((uintptr_t)others[i] == 0x401000)
            continue;
        static bool is_taken[1 << BITS];
        memset(is_taken, 0, sizeof is_taken);
        size_t shared_count = 0;
        for (uint32_t order = 0; order < 1 << DEPTH; order++) {
            uintptr_t pcs[DEPTH];
            for (size_t frame = 0; frame < DEPTH; frame++)
                pcs[frame] = order >> frame & 1 ? 0x401000 : (uintptr_t)others[i];
            uint32_t hash = sci_depot_finish_hash(sci_portable_hash(pcs, DEPTH), DEPTH);
            shared_count += is_taken[hash >> (32 - BITS)];
            is_taken[hash >> (32 - BITS)] = true;
        }
        /* Chance alone gives about 7,860. */
        cr_assert_lt(shared_count, 10000);
    }
}
