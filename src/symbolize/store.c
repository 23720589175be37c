/* Takes memory for a binary's readers, and charges it to their allowance. */
#include "symbolize/store.h"

#include "base/bytes.h"

SCI_COLD bool sci_store_fail(struct sci_store *store, sc_status trouble)
{
    if (store->trouble == SC_OK)
        store->trouble = trouble;
    return false;
}

static bool charge_for_memory(struct sci_store *store, size_t held_bytes, uint64_t size_bytes)
{
    /* The cache is brought within its limit only between lookups. */
    const uint64_t max_excess_bytes = 1 << 30;
    uint64_t total_bytes = held_bytes + size_bytes;
    if (total_bytes > max_excess_bytes && total_bytes - max_excess_bytes > store->max_cache_bytes)
        return sci_store_fail(store, SC_LIMIT_REACHED);
    return sci_store_spend(store, size_bytes);
}

static void *take_from_arena(struct sci_store *store, struct sci_arena *arena, uint64_t size_bytes)
{
    if (!charge_for_memory(store, arena->mapped_bytes, size_bytes))
        return NULL;
    void *memory = sci_arena_take(arena, SCI_MAX(size_bytes, 1));
    if (!memory)
        sci_store_fail(store, SC_NO_MEMORY);
    return memory;
}

void *sci_store_take(struct sci_store *store, uint64_t size_bytes)
{
    return take_from_arena(store, &store->cache, size_bytes);
}

void *sci_store_keep(struct sci_store *store, uint64_t size_bytes)
{
    return take_from_arena(store, &store->index, size_bytes);
}

void *sci_store_add(struct sci_store *store, struct sci_array *array, size_t item_bytes,
                    size_t count)
{
    if (!charge_for_memory(store, array->mapped_bytes, item_bytes * count))
        return NULL;
    void *items = sci_array_add(array, item_bytes, count);
    if (!items)
        sci_store_fail(store, SC_NO_MEMORY);
    return items;
}

void *sci_store_take_records(struct sci_store *store, size_t record_bytes)
{
    size_t size_bytes = store->new_records.count * record_bytes;
    void *records = sci_store_take(store, size_bytes);
    if (records && size_bytes)
        sci_copy(records, store->new_records.items, size_bytes);
    return records;
}

size_t sci_store_mapped_bytes(const struct sci_store *store)
{
    return store->index.mapped_bytes + store->cache.mapped_bytes + store->new_ranges.mapped_bytes +
           store->new_records.mapped_bytes;
}

void sci_store_evict(struct sci_store *store)
{
    sci_arena_release(&store->cache);
    sci_array_release(&store->new_ranges);
    sci_array_release(&store->new_records);
}

void sci_store_release(struct sci_store *store)
{
    sci_store_evict(store);
    sci_arena_release(&store->index);
}
