/* Sorts and searches ranges. It has a merge sort of its own, since base/sort.h is not stable, and
 * gains nothing from the few long ascending runs in which linkers leave addresses. */
#include "symbolize/ranges.h"

#include "base/bytes.h"

void sci_table_begin(struct sci_cache *cache)
{
    cache->scratch[SCI_SCRATCH_RANGES].count = cache->scratch[SCI_SCRATCH_RECORDS].count = 0;
}

bool sci_table_add_range(struct sci_cache *cache, uint64_t low, uint64_t high, uint32_t value)
{
    struct sci_range *range = sci_scratch_add(cache, SCI_SCRATCH_RANGES, sizeof *range, 1);
    if (range)
        *range = (struct sci_range){.low = low, .high = high, .value = value};
    return range != NULL;
}

static size_t end_of_range_run(const struct sci_range *ranges, size_t start, size_t count)
{
    size_t end = start + 1;
    while (end < count && ranges[end - 1].low <= ranges[end].low)
        end++;
    return SCI_MIN(end, count);
}

/* Merges each pair of ascending runs, and returns how many pairs there were. */
static size_t merge_range_runs(const struct sci_range *from, struct sci_range *to, size_t count)
{
    size_t pair_count = 0;
    for (size_t start = 0; start < count; pair_count++) {
        size_t middle = end_of_range_run(from, start, count);
        size_t end = end_of_range_run(from, middle, count);
        size_t left = start, right = middle;
        while (left < middle && right < end) {
            bool takes_right = from[right].low < from[left].low;
            to[start++] = from[takes_right ? right : left];
            right += takes_right;
            left += !takes_right;
        }
        for (size_t rest = left < middle ? left : right; start < end;)
            to[start++] = from[rest++];
    }
    return pair_count;
}

static const struct sci_range *range_or_outer_holding(const struct sci_range *range,
                                                      uint64_t address)
{
    while (range && range->high <= address)
        range = range->to_outer ? range - range->to_outer : NULL;
    return range;
}

/* Sorts the ranges in `from` into `to`, and spoils `from`. */
static void sort_ranges_into(struct sci_range *from, struct sci_range *to, size_t count)
{
    while (merge_range_runs(from, to, count) > 1)
        merge_range_runs(to, from, count);
    for (size_t i = 0; i < count; i++) {
        const struct sci_range *outer = i ? range_or_outer_holding(&to[i - 1], to[i].low) : NULL;
        to[i].to_outer = outer ? (uint32_t)(&to[i] - outer) : 0;
    }
}

void *sci_table_take(struct sci_cache *cache, struct sci_cache_key key, size_t header_bytes,
                     size_t record_bytes)
{
    const struct sci_array *ranges = &cache->scratch[SCI_SCRATCH_RANGES];
    const struct sci_array *records = &cache->scratch[SCI_SCRATCH_RECORDS];
    size_t records_at = header_bytes + ranges->count * sizeof(struct sci_range);
    char *item = sci_cache_take(cache, key, records_at + records->count * record_bytes);
    if (!item)
        return NULL;
    struct sci_range *sorted = (void *)(item + header_bytes);
    sort_ranges_into(ranges->items, sorted, ranges->count);
    if (records->count)
        sci_copy(item + records_at, records->items, records->count * record_bytes);
    struct sci_range_table *table = (void *)item;
    *table = (struct sci_range_table){sorted, ranges->count, item + records_at, records->count};
    return item;
}

const struct sci_range *sci_range_before(const struct sci_range_table *table, uint64_t address)
{
    const struct sci_range *range = table->ranges;
    if (table->range_count == 0 || range->low > address)
        return NULL;
    for (size_t count = table->range_count; count > 1; count -= count / 2) {
        /* One of these is read next. */
        __builtin_prefetch(&range[count / 4]);
        __builtin_prefetch(&range[count / 2 + count / 4]);
        range += (range[count / 2].low <= address) * (count / 2);
    }
    return range;
}

const struct sci_range *sci_range_holding(const struct sci_range_table *table, uint64_t address)
{
    return range_or_outer_holding(sci_range_before(table, address), address);
}

const struct sci_range *sci_range_outside(const struct sci_range *range, uint64_t address)
{
    return range->to_outer ? range_or_outer_holding(range - range->to_outer, address) : NULL;
}

uint32_t sci_least_value_at(const struct sci_range_table *table, uint64_t address, uint32_t floor)
{
    uint32_t least = SCI_NO_VALUE;
    for (const struct sci_range *range = sci_range_holding(table, address); range;
         range = sci_range_outside(range, address)) {
        if (range->value >= floor && range->value < least)
            least = range->value;
    }
    return least;
}
