/* Memory is measured and bounded, and running out is a result that harms nothing stored. */
#include "stacks.h"
#include "support/failures.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <errno.h>

TestSuite(depot_limits, .timeout = 120);

static sc_stack_id ids[100000];

/* Puts stacks up to the first refusal, and returns how many were stored. */
static uint32_t fill(sc_depot *depot, uint32_t limit)
{
    uint32_t count = 0;
    while (count < limit && (ids[count] = put_numbered(depot, count)))
        count++;
    return count;
}

static bool still_serves(sc_depot *depot, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
        if (!gives_numbered(depot, ids[i], i) || put_numbered(depot, i) != ids[i])
            return false;
    return true;
}

Test(depot_limits, a_full_depot_refuses_new_stacks_and_serves_old_ones)
{
    static const size_t bounds[] = {8192, 65536, 100001, 1 << 20, 3 << 20};
    for (size_t i = 0; i < sizeof bounds / sizeof *bounds; i++) {
        size_t mapped_before = mapped_with_cursors();
        sc_depot depot = {.max_bytes = bounds[i]};
        uint32_t count = fill(&depot, sizeof ids / sizeof *ids);
        cr_assert_geq(count, (bounds[i] - 4096) / 120, "%u in %zu bytes", count, bounds[i]);
        cr_assert_eq(put_numbered(&depot, count), SC_STACK_NONE);
        cr_assert(still_serves(&depot, count));

        sc_depot_stats stats = sc_depot_get_stats(&depot);
        cr_assert_eq(stats.stack_count, count);
        cr_assert_eq(count_by_walking(&depot), count);
        cr_assert_eq(stats.refused_count, 2);
        cr_assert_leq(stats.mapped_bytes, bounds[i]);
        cr_assert_eq(stats.mapped_bytes, sc_mapped_bytes() - mapped_before);
        sc_depot_destroy(&depot);
        cr_assert_eq(sc_mapped_bytes(), mapped_before);
    }
}

Test(depot_limits, settings_that_cannot_work_refuse_every_stack)
{
    sc_depot depots[] = {SC_DEPOT(1, 0), SC_DEPOT(4096, 0), SC_DEPOT(16384, 16384),
                         SC_DEPOT(0, SC_DEPOT_MAX_PAYLOAD_BYTES + 1), SC_DEPOT(0, SIZE_MAX)};
    for (size_t i = 0; i < sizeof depots / sizeof *depots; i++) {
        cr_assert_eq(put_numbered(&depots[i], 0), SC_STACK_NONE);
        sc_depot_stats stats = sc_depot_get_stats(&depots[i]);
        cr_assert_eq(stats.refused_count, 1);
        cr_assert_leq(stats.mapped_bytes, depots[i].max_bytes);
    }
}

Test(depot_limits, a_large_bound_maps_little_in_advance)
{
    sc_depot depot = {.max_bytes = SIZE_MAX};
    cr_assert(stores_range(&depot, 0, 100));
    cr_assert_lt(sc_depot_get_stats(&depot).mapped_bytes, 640 << 10);
}

Test(depot_limits, each_failed_mapping_leaves_earlier_stacks_intact)
{
    enum { STACK_COUNT = 10000 };
    unsigned successes = 0;
    for (bool has_failed = true; has_failed; successes++) {
        size_t mapped_before = mapped_with_cursors();
        sc_depot depot = {.max_bytes = 1 << 20};
        errno = EDOM;
        fail_from(OS_MAP, successes);
        uint32_t count = fill(&depot, STACK_COUNT);
        bool serves = still_serves(&depot, count);
        has_failed = stop_failing(OS_MAP);
        cr_assert_eq(errno, EDOM);
        cr_assert(serves);
        cr_assert_eq(sc_depot_get_stats(&depot).refused_count, count < STACK_COUNT);
        cr_assert_eq(sc_depot_get_stats(&depot).mapped_bytes, sc_mapped_bytes() - mapped_before);

        cr_assert(stores_range(&depot, 0, STACK_COUNT));
        cr_assert(still_serves(&depot, count));
        cr_assert_eq(count_by_walking(&depot), STACK_COUNT);
        sc_depot_destroy(&depot);
        cr_assert_eq(sc_mapped_bytes(), mapped_before);
    }
    cr_assert_gt(successes, 5);
}

Test(depot_limits, a_thread_with_no_memory_for_cursors_still_puts)
{
    sc_depot depot = {0};
    fail_from(OS_MAP, 1);
    bool stores = stores_range(&depot, 0, 500);
    cr_assert(stop_failing(OS_MAP));
    cr_assert(stores);
    cr_assert(stores_range(&depot, 0, 500));
    cr_assert_eq(count_by_walking(&depot), 500);
}

Test(depot_limits, a_small_depot_takes_a_stack_that_is_larger_than_its_chunks)
{
    sc_depot depot = {.max_bytes = 48 << 10, .payload_bytes = SC_DEPOT_MAX_PAYLOAD_BYTES};
    uintptr_t pcs[SC_STACK_MAX_DEPTH];
    uint64_t seed = 4;
    for (size_t frame = 0; frame < SC_STACK_MAX_DEPTH; frame++)
        pcs[frame] = (uintptr_t)random_next(&seed);
    sc_stack_id id = sc_depot_put(&depot, pcs, SC_STACK_MAX_DEPTH);
    cr_assert(gives_back(&depot, id, pcs, SC_STACK_MAX_DEPTH));
}

Test(depot_limits, frames_that_share_nothing_are_stored_too)
{
    sc_depot depot = {0};
    uint64_t seed = 3;
    size_t wrong_count = 0;
    for (unsigned i = 0; i < 10000; i++) {
        uintptr_t pcs[32];
        for (size_t frame = 0; frame < 32; frame++)
            pcs[frame] = (uintptr_t)random_next(&seed);
        wrong_count += !gives_back(&depot, sc_depot_put(&depot, pcs, 32), pcs, 32);
    }
    cr_assert_eq(wrong_count, 0);
}

Test(depot_limits, stacks_that_differ_in_patterns_of_one_bit_take_no_more_room_than_others)
{
    enum { DEPTH = 14, COUNT = 1 << DEPTH, WORD_BITS = sizeof(uintptr_t) * 8 };
    for (unsigned bit = 0; bit < WORD_BITS; bit++) {
        sc_depot depot = {0};
        for (uint32_t pattern = 0; pattern < COUNT; pattern++) {
            uintptr_t pcs[DEPTH];
            for (size_t frame = 0; frame < DEPTH; frame++)
                pcs[frame] = (uintptr_t)(pattern >> frame & 1) << bit;
            sc_depot_put(&depot, pcs, DEPTH);
        }
        sc_depot_stats stats = sc_depot_get_stats(&depot);
        cr_assert_eq(stats.stack_count, COUNT);
        cr_assert_lt(stats.mapped_bytes, 2 << 20, "bit %u", bit);
        sc_depot_destroy(&depot);
    }
}

Test(depot_limits, stacks_that_end_alike_store_those_frames_once)
{
    enum { CALLERS = 300, INNER_DEPTH = 30, COUNT = CALLERS * CALLERS };
    sc_depot depot = {0};
    size_t wrong_count = 0;
    for (uintptr_t number = 0; number < COUNT; number++) {
        uintptr_t pcs[INNER_DEPTH + 2] = {[INNER_DEPTH] = number % CALLERS, number / CALLERS};
        for (size_t frame = 0; frame < INNER_DEPTH; frame++)
            pcs[frame] = 0x400000 + frame;
        sc_stack_id id = sc_depot_put(&depot, pcs, SCI_COUNT(pcs));
        wrong_count += !gives_back(&depot, id, pcs, SCI_COUNT(pcs));
    }
    cr_assert_eq(wrong_count, 0);
    /* It takes 28 bytes a stack, and 3 more for each clash of three tails' hashes. */
    cr_assert_lt(sc_depot_get_stats(&depot).mapped_bytes, 64 * COUNT);
}

Test(depot_limits, a_destroyed_depot_is_empty_and_keeps_its_settings)
{
    sc_depot depot = {.max_bytes = 1 << 16, .payload_bytes = 8};
    sc_depot_destroy(&depot);
    uint32_t count = fill(&depot, 10000);
    sc_depot_destroy(&depot);
    sc_depot_stats stats = sc_depot_get_stats(&depot);
    cr_assert_eq(stats.stack_count + stats.refused_count + stats.mapped_bytes, 0);
    cr_assert_eq(sc_depot_get(&depot, ids[0], NULL, 0), 0);
    cr_assert_eq(fill(&depot, 10000), count);
}
