/* Cached tables of address ranges, which may nest or overlap, and of the records they lead to. */
#ifndef SCI_SYMBOLIZE_RANGES_H
#define SCI_SYMBOLIZE_RANGES_H

#include "base/bytes.h"
#include "symbolize/cache.h"

struct sci_range {
    uint64_t low, high; /* `high` is not included. */
    uint32_t value;
    uint32_t to_outer; /* How many ranges back the last one is that holds `low`, or 0. */
};

struct sci_range_table {
    const struct sci_range *ranges; /* Sorted by `low`, and then in the order they were added. */
    size_t range_count;
    const void *records;
    size_t record_count;
};

#define SCI_NO_VALUE UINT32_MAX

/* One table is built at a time: begin, add ranges and records, and take it. */
void sci_table_begin(struct sci_cache *cache);
bool sci_table_add_range(struct sci_cache *cache, uint64_t low, uint64_t high, uint32_t value);

/* Copies a record. Returns its index, or SCI_NO_VALUE. */
static inline uint32_t sci_table_add_record(struct sci_cache *cache, const void *record,
                                            size_t record_bytes)
{
    void *added = sci_scratch_add(cache, SCI_SCRATCH_RECORDS, record_bytes, 1);
    if (!added)
        return SCI_NO_VALUE;
    sci_copy(added, record, record_bytes);
    return (uint32_t)(cache->scratch[SCI_SCRATCH_RECORDS].count - 1);
}

/* Returns an unpublished item that starts with a struct of `header_bytes`, whose first member is
 * the table, or returns NULL. */
void *sci_table_take(struct sci_cache *cache, struct sci_cache_key key, size_t header_bytes,
                     size_t record_bytes);

/* Returns the last range that starts at or before `address`, or NULL. */
const struct sci_range *sci_range_before(const struct sci_range_table *table, uint64_t address);
/* Returns the last range that holds `address`, or NULL. */
const struct sci_range *sci_range_holding(const struct sci_range_table *table, uint64_t address);
/* Returns the last range before `range` that holds `address` too, or NULL. */
const struct sci_range *sci_range_outside(const struct sci_range *range, uint64_t address);
/* Returns the least value from `floor` up among the ranges that hold `address`, or SCI_NO_VALUE. */
uint32_t sci_least_value_at(const struct sci_range_table *table, uint64_t address, uint32_t floor);

#endif
