/* Tables of address ranges, which may nest or overlap. */
#ifndef SCI_SYMBOLIZE_RANGES_H
#define SCI_SYMBOLIZE_RANGES_H

#include "symbolize/store.h"

struct sci_range {
    uint64_t low, high; /* `high` is not included. */
    uint32_t value;
    /* How many places back the last range is that holds `low`, or 0. */
    uint32_t to_outer;
};

struct sci_ranges {
    const struct sci_range *items;
    size_t count;
};

bool sci_ranges_add(struct sci_store *store, struct sci_array *ranges, uint64_t low, uint64_t high,
                    uint32_t value);
/* Makes a table of `ranges` in place. Those with one start keep their order. Empty on failure. */
struct sci_ranges sci_ranges_sort(struct sci_store *store, struct sci_array *ranges);
/* Makes a table in the cache of the store's new_ranges. Empty on failure. */
struct sci_ranges sci_ranges_take(struct sci_store *store);

/* Returns the last range that starts at or before `address`, or NULL. */
const struct sci_range *sci_ranges_before(struct sci_ranges ranges, uint64_t address);
/* Returns the last range that holds `address`, or NULL. */
const struct sci_range *sci_ranges_find(struct sci_ranges ranges, uint64_t address);
/* Returns the last range before `range` that holds `address`, as `range` does, or NULL. */
const struct sci_range *sci_ranges_find_outer(const struct sci_range *range, uint64_t address);

#define SCI_NO_VALUE UINT32_MAX
/* Returns the least value from `floor` up among the ranges that hold `address`, or SCI_NO_VALUE. */
uint32_t sci_ranges_least_value(struct sci_ranges ranges, uint64_t address, uint32_t floor);

#endif
