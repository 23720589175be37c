/* The address map: shards, each under its own lock.
 * No fork hook takes these locks. If one did, a host's fork handler that waits for a thread inside
 * malloc would wait for ever. The child repairs a shard when it finds its lock orphaned. */
#include <sancommon/address_map.h>

#include "process/thread.h"
#include "records/address_shard.h"

enum {
    ADDRESS_SHARD_BITS = 6,
    ADDRESS_SHARD_COUNT = 1 << ADDRESS_SHARD_BITS,
    /* Each 64 KB of addresses shares a shard. Allocators give each thread regions of its own, so
     * a shard tends to stay in one processor's cache. */
    ADDRESS_REGION_BITS = 16,
    ADDRESS_NESTED_WAIT_MS = 20
};

struct address_map_state {
    struct sci_address_shard shards[ADDRESS_SHARD_COUNT];
    sc_pool pool;
};

/* How many calls on maps the thread is inside. Only a handler makes that more than one. */
SCI_DEFINE_THREAD_PART(records, uint32_t, address_map_depth)

struct shard_hold {
    struct sci_address_shard *shard;
    struct sci_thread *thread;
    bool is_locked;
};

SCI_INLINE void unlock_shard(struct shard_hold hold)
{
    if (hold.is_locked)
        sci_lock_give_back_quickly(&hold.shard->lock);
    if (hold.thread)
        (*address_map_depth(hold.thread))--;
}

/* Two handlers could each want the shard that the other interrupted, so a nested call gives up. */
static SCI_COLD bool wait_for_shard(struct sci_address_shard *shard, bool is_nested)
{
    enum sci_lock_result result =
        sci_lock_acquire_within(&shard->lock, is_nested ? ADDRESS_NESTED_WAIT_MS : SCI_FOREVER);
    if (result == SCI_LOCK_ORPHANED)
        sci_shard_repair(shard);
    return result == SCI_LOCK_TAKEN || result == SCI_LOCK_ORPHANED;
}

SCI_INLINE bool lock_shard(struct shard_hold *hold, struct sci_address_shard *shard)
{
    struct sci_thread *thread = sci_thread_self();
    bool is_nested = thread && (*address_map_depth(thread))++;
    /* Relaxed: only this thread has changed its serial. */
    bool is_locked =
        (thread && sci_lock_try_take(&shard->lock, atomic_load_explicit(&thread->serial,
                                                                        memory_order_relaxed))) ||
        wait_for_shard(shard, is_nested);
    *hold = (struct shard_hold){shard, thread, is_locked};
    if (!is_locked)
        unlock_shard(*hold);
    return is_locked;
}

SCI_INLINE struct address_map_state *address_map_state(sc_address_map *map)
{
    /* Acquire: pairs with the exchange in create_address_map_state. */
    return atomic_load_explicit(SCI_ATOMIC(map->state), memory_order_acquire);
}

static SCI_COLD sc_status create_address_map_state(sc_address_map *map)
{
    size_t limit = map->max_bytes ? map->max_bytes : (size_t)1 << 30;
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

SCI_INLINE struct sci_address_shard *shard_for(struct address_map_state *state, uintptr_t address)
{
    return &state->shards[sci_hash_index(address >> ADDRESS_REGION_BITS, ADDRESS_SHARD_BITS)];
}

sc_status sc_address_map_add(sc_address_map *map, uintptr_t address, const void *record)
{
    if (!address || map->record_bytes > SC_ADDRESS_MAP_MAX_RECORD_BYTES ||
        (map->record_bytes && !record))
        return SC_INVALID_ARGUMENT;
    sc_status status;
    if (SCI_UNLIKELY(!address_map_state(map)) && (status = create_address_map_state(map)) != SC_OK)
        return status;
    struct address_map_state *state = address_map_state(map);
    struct shard_hold hold;
    if (!lock_shard(&hold, shard_for(state, address)))
        return SC_REENTERED;
    status = sci_shard_add(hold.shard, &state->pool, address, record, map->record_bytes);
    unlock_shard(hold);
    return status;
}

static sc_status look_up_address(sc_address_map *map, uintptr_t address, void *record, bool remove)
{
    struct address_map_state *state = address_map_state(map);
    if (!state || !address)
        return SC_NOT_FOUND;
    struct shard_hold hold;
    if (!lock_shard(&hold, shard_for(state, address)))
        return SC_REENTERED;
    sc_status status = sci_shard_find(hold.shard, remove ? &state->pool : NULL, address, record);
    unlock_shard(hold);
    return status;
}

sc_status sc_address_map_get(sc_address_map *map, uintptr_t address, void *record)
{
    return look_up_address(map, address, record, false);
}

sc_status sc_address_map_remove(sc_address_map *map, uintptr_t address, void *record)
{
    return look_up_address(map, address, record, true);
}

static sc_status copy_shard(struct sci_address_shard *shard, struct sci_array *words)
{
    struct shard_hold hold;
    if (!lock_shard(&hold, shard))
        return SC_REENTERED;
    words->count = 0;
    sc_status status = sci_shard_copy(shard, words);
    unlock_shard(hold);
    return status;
}

SCI_COLD sc_status sc_address_map_for_each(sc_address_map *map, sc_address_visitor *visit,
                                           void *context)
{
    struct address_map_state *state = address_map_state(map);
    size_t item_words = 1 + sci_align_up(map->record_bytes, sizeof(uint64_t)) / sizeof(uint64_t);
    struct sci_array copy = {0};
    sc_status status = SC_OK;
    bool go_on = state != NULL;
    for (size_t i = 0; go_on && i < ADDRESS_SHARD_COUNT; i++) {
        /* A handler cannot have the shard that it interrupted, but can have the others. */
        sc_status copied = copy_shard(&state->shards[i], &copy);
        if (copied != SC_OK) {
            status = copied;
            continue;
        }
        const uint64_t *words = copy.items;
        for (size_t at = 0; go_on && at < copy.count; at += item_words)
            go_on = visit(context, (uintptr_t)words[at], &words[at + 1]);
    }
    sci_array_release(&copy);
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

SCI_COLD void sc_address_map_destroy(sc_address_map *map)
{
    struct address_map_state *state = map->state;
    if (state)
        sc_pool_destroy(&state->pool);
    sci_unmap(state, sizeof *state);
    map->state = NULL;
}
