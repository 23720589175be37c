/* The address map: shards, each under its own lock, and the order of their buckets.
 *
 * No fork hook takes these locks. If one did, a host's fork handler that waits for a thread inside
 * malloc would wait for ever. The child repairs a shard when it finds its lock orphaned.
 *
 * All threads share the order's lock, so a map keeps no order until its first search needs one. */
#include <sancommon/address_map.h>

#include "records/address_order.h"

enum {
    ADDRESS_MAP_DEFAULT_MAX_BYTES = 1 << 30,
    ADDRESS_SHARD_BITS = 6,
    ADDRESS_SHARD_COUNT = 1 << ADDRESS_SHARD_BITS,
    /* Each 64 KB of addresses shares a shard. Allocators give each thread regions of its own, so
     * a shard tends to stay in one processor's cache. */
    ADDRESS_REGION_BITS = 16
};

struct address_map_state {
    struct sci_address_shard shards[ADDRESS_SHARD_COUNT];
    struct sci_address_shard order;
    sc_pool pool;
    _Atomic bool is_ordered; /* Every shard is. */
};

static struct address_map_state *address_map_state(sc_address_map *map)
{
    /* Acquire: pairs with the exchange in create_address_map_state. */
    return atomic_load_explicit(SCI_ATOMIC(map->state), memory_order_acquire);
}

static sc_status create_address_map_state(sc_address_map *map)
{
    size_t limit = map->max_bytes ? map->max_bytes : ADDRESS_MAP_DEFAULT_MAX_BYTES;
    size_t own_bytes = sci_align_up(sizeof(struct address_map_state), SCI_PAGE_BYTES);
    if (limit <= own_bytes)
        return SC_LIMIT_REACHED;
    struct address_map_state *fresh = sci_map(own_bytes);
    if (!fresh)
        return SC_NO_MEMORY;
    fresh->pool.max_bytes = limit - own_bytes;
    /* Release: pairs with address_map_state, which a loser also calls next. */
    if (!atomic_compare_exchange_strong_explicit(SCI_ATOMIC(map->state), &(void *){NULL}, fresh,
                                                 memory_order_release, memory_order_relaxed))
        sci_unmap(fresh, own_bytes);
    return SC_OK;
}

static struct sci_address_shard *shard_for(struct address_map_state *state, uintptr_t address)
{
    return &state->shards[sci_hash_index(address >> ADDRESS_REGION_BITS, ADDRESS_SHARD_BITS)];
}

/* The order lists a bucket from before it is made until after it is gone. */

static sc_status order_bucket_if_new(struct address_map_state *state,
                                     struct sci_address_shard *shard, uintptr_t address)
{
    uintptr_t number = address >> SCI_BUCKET_ADDRESS_BITS;
    if (!shard->is_ordered || sci_shard_has_bucket(shard, number))
        return SC_OK;
    return sci_order_add(&state->order, &state->pool, number);
}

static void unorder_bucket_if_gone(struct address_map_state *state, struct sci_address_shard *shard,
                                   uintptr_t address)
{
    uintptr_t number = address >> SCI_BUCKET_ADDRESS_BITS;
    if (shard->is_ordered && !sci_shard_has_bucket(shard, number))
        sci_order_remove(&state->order, &state->pool, number);
}

/* Takes `record` and `pinned` as sci_shard_add does. */
static sc_status add_address(sc_address_map *map, uintptr_t address, const void *record,
                             void **pinned)
{
    if (!address || map->record_bytes > SC_ADDRESS_MAP_MAX_RECORD_BYTES)
        return SC_INVALID_ARGUMENT;
    sc_status status;
    if (SCI_UNLIKELY(!address_map_state(map)) && (status = create_address_map_state(map)) != SC_OK)
        return status;
    struct address_map_state *state = address_map_state(map);
    struct sci_address_shard *shard = shard_for(state, address);
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    status = order_bucket_if_new(state, shard, address);
    if (status == SC_OK)
        status = sci_shard_add(shard, &state->pool, address, record, map->record_bytes, pinned);
    if (status != SC_OK)
        unorder_bucket_if_gone(state, shard, address);
    sci_lock_release(&shard->lock, lock);
    return status;
}

sc_status sc_address_map_add(sc_address_map *map, uintptr_t address, const void *record)
{
    if (map->record_bytes && !record)
        return SC_INVALID_ARGUMENT;
    return add_address(map, address, record, NULL);
}

sc_status sc_address_map_find_or_add(sc_address_map *map, uintptr_t address, void **record)
{
    if (!record)
        return SC_INVALID_ARGUMENT;
    *record = NULL;
    sc_status status = add_address(map, address, NULL, record);
    return status == SC_ALREADY_EXISTS ? SC_OK : status;
}

sc_status sc_address_map_get(sc_address_map *map, uintptr_t address, void *record)
{
    struct address_map_state *state = address_map_state(map);
    if (!state)
        return SC_NOT_FOUND;
    struct sci_address_shard *shard = shard_for(state, address);
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    const void *stored = sci_shard_find(shard, address);
    if (stored && record)
        sci_copy_record(record, stored, map->record_bytes);
    sci_lock_release(&shard->lock, lock);
    return stored ? SC_OK : SC_NOT_FOUND;
}

sc_status sc_address_map_remove(sc_address_map *map, uintptr_t address, void *record)
{
    struct address_map_state *state = address_map_state(map);
    if (!state)
        return SC_NOT_FOUND;
    struct sci_address_shard *shard = shard_for(state, address);
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    bool was_there = sci_shard_remove(shard, &state->pool, address, record);
    if (was_there)
        unorder_bucket_if_gone(state, shard, address);
    sci_lock_release(&shard->lock, lock);
    return was_there ? SC_OK : SC_NOT_FOUND;
}

static sc_status order_shard(struct address_map_state *state, struct sci_address_shard *shard)
{
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    sci_shard_drop_spares(shard, &state->pool);
    sc_status status = SC_OK;
    uintptr_t number;
    for (size_t index = 0;
         !shard->is_ordered && status == SC_OK && sci_shard_next_bucket(shard, &index, &number);)
        status = sci_order_add(&state->order, &state->pool, number);
    SCI_KEEP_ORDER_FOR_FORK();
    shard->is_ordered = status == SC_OK;
    sci_lock_release(&shard->lock, lock);
    return status;
}

static sc_status order_all_shards(struct address_map_state *state)
{
    /* Acquire: pairs with the store below, so each shard's buckets are in the order. */
    if (atomic_load_explicit(&state->is_ordered, memory_order_acquire))
        return SC_OK;
    for (size_t i = 0; i < ADDRESS_SHARD_COUNT; i++) {
        sc_status status = order_shard(state, &state->shards[i]);
        if (status != SC_OK)
            return status;
    }
    atomic_store_explicit(&state->is_ordered, true, memory_order_release);
    return SC_OK;
}

/* Lowers `*number` to that of a bucket by looking at all of them, which needs no memory. */
static sc_status scan_for_bucket(struct address_map_state *state, uintptr_t *number)
{
    uintptr_t limit = *number, candidate;
    sc_status status = SC_NOT_FOUND;
    for (size_t i = 0; i < ADDRESS_SHARD_COUNT; i++) {
        struct sci_address_shard *shard = &state->shards[i];
        enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
        if (!sci_lock_was_acquired(lock))
            return SC_REENTERED;
        for (size_t index = 0; sci_shard_next_bucket(shard, &index, &candidate);) {
            if (candidate <= limit && (status != SC_OK || candidate > *number)) {
                *number = candidate;
                status = SC_OK;
            }
        }
        sci_lock_release(&shard->lock, lock);
    }
    return status;
}

/* Searches the bucket of `*address` alone. */
static sc_status search_bucket(sc_address_map *map, uintptr_t *address, void *record)
{
    struct sci_address_shard *shard = shard_for(address_map_state(map), *address);
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    const void *stored = sci_shard_find_at_or_below(shard, address);
    if (stored && record)
        sci_copy_record(record, stored, map->record_bytes);
    sci_lock_release(&shard->lock, lock);
    return stored ? SC_OK : SC_NOT_FOUND;
}

sc_status sc_address_map_find_at_or_below(sc_address_map *map, uintptr_t address, uintptr_t *found,
                                          void *record)
{
    struct address_map_state *state = address_map_state(map);
    if (!state)
        return SC_NOT_FOUND;
    sc_status status;
    while ((status = search_bucket(map, &address, record)) == SC_NOT_FOUND) {
        uintptr_t number = address >> SCI_BUCKET_ADDRESS_BITS;
        if (number-- == 0)
            return SC_NOT_FOUND;
        status = order_all_shards(state) == SC_OK
                     ? sci_order_find_at_or_below(&state->order, &number)
                     : scan_for_bucket(state, &number);
        if (status != SC_OK)
            return status;
        address = ((number + 1) << SCI_BUCKET_ADDRESS_BITS) - 1;
    }
    if (status == SC_OK && found)
        *found = address;
    return status;
}

static sc_status copy_shard(struct sci_address_shard *shard, sc_pool *pool,
                            struct sci_shard_copy *copy)
{
    enum sci_lock_result lock = sci_shard_lock(shard, SCI_RANK_RECORDS);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    sc_status status = sci_shard_copy(shard, pool, copy);
    sci_lock_release(&shard->lock, lock);
    return status;
}

sc_status sc_address_map_for_each(sc_address_map *map, sc_address_visitor *visit, void *context)
{
    struct address_map_state *state = address_map_state(map);
    if (!state)
        return SC_OK;
    struct sci_shard_copy copy = {0};
    sc_status status = SC_OK;
    for (size_t i = 0; i < ADDRESS_SHARD_COUNT; i++) {
        /* A handler cannot have the shard that it interrupted, but can have the others. */
        sc_status copied = copy_shard(&state->shards[i], &state->pool, &copy);
        if (copied != SC_OK)
            status = copied;
        else if (!sci_shard_visit_copy(&copy, visit, context))
            break;
    }
    sci_shard_release_copy(&copy, &state->pool);
    return status;
}

size_t sc_address_map_count(sc_address_map *map)
{
    struct address_map_state *state = address_map_state(map);
    size_t count = 0;
    for (size_t i = 0; state && i < ADDRESS_SHARD_COUNT; i++)
        count += atomic_load_explicit(&state->shards[i].count, memory_order_relaxed);
    return count;
}

void sc_address_map_destroy(sc_address_map *map)
{
    struct address_map_state *state = map->state;
    if (state)
        sc_pool_destroy(&state->pool);
    sci_unmap(state, sizeof *state);
    map->state = NULL;
}
