/* Sorts and searches ranges. Most arrive in a few ascending runs, which a merge sort exploits. */
#include "symbolize/ranges.h"

#include "base/bytes.h"

bool sci_ranges_add(struct sci_store *store, struct sci_array *ranges, uint64_t low, uint64_t high,
                    uint32_t value)
{
    struct sci_range *range = sci_store_add(store, ranges, sizeof *range, 1);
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
static struct sci_ranges sort_ranges_into(struct sci_range *from, struct sci_range *to,
                                          size_t count)
{
    while (merge_range_runs(from, to, count) > 1)
        merge_range_runs(to, from, count);
    for (size_t i = 0; i < count; i++) {
        const struct sci_range *outer = i ? range_or_outer_holding(&to[i - 1], to[i].low) : NULL;
        to[i].to_outer = outer ? (uint32_t)(&to[i] - outer) : 0;
    }
    return (struct sci_ranges){to, count};
}

struct sci_ranges sci_ranges_sort(struct sci_store *store, struct sci_array *ranges)
{
    size_t count = ranges->count;
    store->new_ranges.count = 0;
    struct sci_range *copy =
        count ? sci_store_add(store, &store->new_ranges, sizeof *copy, count) : NULL;
    if (!copy)
        return (struct sci_ranges){0};
    sci_copy(copy, ranges->items, count * sizeof *copy);
    return sort_ranges_into(copy, ranges->items, count);
}

struct sci_ranges sci_ranges_take(struct sci_store *store)
{
    size_t count = store->new_ranges.count;
    struct sci_range *table = sci_store_take(store, count * sizeof *table);
    return sort_ranges_into(store->new_ranges.items, table, table ? count : 0);
}

const struct sci_range *sci_ranges_before(struct sci_ranges ranges, uint64_t address)
{
    if (ranges.count == 0 || ranges.items[0].low > address)
        return NULL;
    const struct sci_range *range = ranges.items;
    for (size_t count = ranges.count; count > 1; count -= count / 2)
        range += (range[count / 2].low <= address) * (count / 2);
    return range;
}

const struct sci_range *sci_ranges_find(struct sci_ranges ranges, uint64_t address)
{
    return range_or_outer_holding(sci_ranges_before(ranges, address), address);
}

const struct sci_range *sci_ranges_find_outer(const struct sci_range *range, uint64_t address)
{
    return range->to_outer ? range_or_outer_holding(range - range->to_outer, address) : NULL;
}

uint32_t sci_ranges_least_value(struct sci_ranges ranges, uint64_t address, uint32_t floor)
{
    uint32_t least = SCI_NO_VALUE;
    for (const struct sci_range *range = sci_ranges_find(ranges, address); range;
         range = sci_ranges_find_outer(range, address)) {
        if (range->value >= floor && range->value < least)
            least = range->value;
    }
    return least;
}
