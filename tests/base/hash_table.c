/* The hash table against an array. */
#include "base/hash_table.h"

#include "support/failures.h"
#include "support/random.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>

TestSuite(hash_table, .timeout = 120);

Test(hash_table, agrees_with_an_array_through_random_adds_and_removes)
{
    enum { KEY_COUNT = 3000 };
    static uint64_t model[KEY_COUNT];
    struct sci_hash_table table = {0};
    size_t mapped_before = sc_mapped_bytes(), count = 0;
    uint64_t seed = 1;
    for (uint64_t round = 1; round < 60000; round++) {
        uint64_t index = random_below(&seed, KEY_COUNT), key = index * index << 20;
        uint64_t *value = sci_hash_table_find(&table, key);
        cr_assert_eq(value ? *value : 0, model[index]);
        count -= model[index] != 0;
        model[index] = random_below(&seed, 3) ? round : 0;
        count += model[index] != 0;
        if (model[index])
            *sci_hash_table_add(&table, key) = round;
        else
            sci_hash_table_remove(&table, key);
        cr_assert_eq(table.count, count);
    }
    sci_hash_table_release(&table);
    cr_assert_eq(sc_mapped_bytes(), mapped_before);
}

Test(hash_table, keeps_its_keys_when_it_cannot_grow)
{
    struct sci_hash_table table = {0};
    uint64_t count = 0;
    fail_from(OS_MAP, 1);
    for (uint64_t *value; (value = sci_hash_table_add(&table, count));)
        *value = ++count;
    cr_assert(stop_failing(OS_MAP));
    cr_assert_gt(count, 0);
    for (uint64_t key = 0; key < count; key++)
        cr_assert_eq(*sci_hash_table_find(&table, key), key + 1);
    cr_assert_null(sci_hash_table_find(&table, count));
}
