/* Arrays apart from the heap. */
#include "support/failures.h"

#include <sancommon/array.h>
#include <sancommon/process.h>

#include <criterion/criterion.h>

TestSuite(array, .timeout = 120);

Test(array, keeps_its_items_as_it_grows_and_gives_all_memory_back)
{
    size_t before = sc_mapped_bytes();
    sc_array numbers = {0};
    for (uint32_t i = 0; i < 100000; i++)
        *(uint32_t *)sc_array_add(&numbers, sizeof i, 1) += i;
    cr_assert_eq(numbers.count, 100000);
    for (uint32_t i = 0; i < 100000; i += 999)
        cr_assert_eq(((uint32_t *)numbers.items)[i], i);
    sc_array_destroy(&numbers);
    cr_assert(numbers.count == 0 && sc_mapped_bytes() == before);
}

Test(array, is_unchanged_by_a_request_that_fails)
{
    sc_array bytes = {0};
    char *large = sc_array_add(&bytes, 1, 100 << 20);
    cr_assert(large && large[(100 << 20) - 1] == 0);
    cr_assert_null(sc_array_add(&bytes, 1, SIZE_MAX));
    cr_assert_null(sc_array_add(&bytes, 0, 1));
    fail_once(OS_MAP, 0);
    cr_assert_null(sc_array_add(&bytes, 1, 1));
    cr_assert(bytes.items == large && bytes.count == 100 << 20);
    sc_array_destroy(&bytes);
}
