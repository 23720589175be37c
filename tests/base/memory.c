/* Counted memory, the arena, the array and sorting. */
#include "base/memory.h"
#include "base/sort.h"
#include "support/failures.h"
#include "support/random.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <stdlib.h>
#include <string.h>

TestSuite(memory, .timeout = 120);

Test(memory, counts_whole_pages_and_refuses_absurd_sizes)
{
    size_t before = sc_mapped_bytes();
    void *memory = sci_map(5000);
    cr_assert_eq(sc_mapped_bytes() - before, 8192);
    sci_unmap(memory, 5000);
    cr_assert_null(sci_map(SIZE_MAX));
    cr_assert_null(sci_map(SIZE_MAX - 8192));
    cr_assert_eq(sc_mapped_bytes(), before);
}

Test(memory, gives_aligned_zeroed_arena_pieces_and_takes_them_all_back)
{
    size_t before = sc_mapped_bytes();
    struct sci_arena arena = {0};
    for (size_t size = 1; size < 3000000; size = size * 3 / 2 + 1) {
        char *piece = sci_arena_take(&arena, size);
        cr_assert(piece && (uintptr_t)piece % 16 == 0 && !piece[0] && !piece[size - 1]);
        memset(piece, 1, size);
    }
    cr_assert_null(sci_arena_take(&arena, SIZE_MAX));
    fail_once(OS_MAP, 0);
    cr_assert_null(sci_arena_take(&arena, 1 << 24));
    sci_arena_release(&arena);
    cr_assert_eq(sc_mapped_bytes(), before);
}

Test(memory, keeps_array_items_through_growth_and_failure)
{
    size_t before = sc_mapped_bytes();
    struct sci_array array = {0};
    for (uint32_t value = 0; value < 10000; value++)
        *(uint32_t *)sci_array_add(&array, sizeof value, 1) = value;
    cr_assert_null(sci_array_add(&array, sizeof(uint32_t), SIZE_MAX / 2));
    fail_once(OS_MAP, 0);
    cr_assert_null(sci_array_add(&array, sizeof(uint32_t), 100000));
    cr_assert_eq(array.count, 10000);
    for (uint32_t value = 0; value < 10000; value++)
        cr_assert_eq(((uint32_t *)array.items)[value], value);
    sci_array_release(&array);
    cr_assert_eq(sc_mapped_bytes(), before);
}

enum { ITEM_BYTES = 11 };

static int compare_items(const void *a, const void *b)
{
    return memcmp(a, b, ITEM_BYTES);
}

static bool item_precedes(const void *a, const void *b)
{
    return compare_items(a, b) < 0;
}

Test(memory, sorts_as_qsort_does)
{
    uint64_t seed = 1;
    for (size_t count = 0; count < 100; count++) {
        char ours[100 * ITEM_BYTES], libcs[100 * ITEM_BYTES];
        for (size_t at = 0; at < sizeof ours; at++)
            ours[at] = libcs[at] = (char)random_below(&seed, 2);
        sci_sort(ours, count, ITEM_BYTES, item_precedes);
        qsort(libcs, count, ITEM_BYTES, compare_items);
        cr_assert_arr_eq(ours, libcs, sizeof ours);
    }
}
