/* The address map: shards, each a table under its own lock.
 * No fork hook takes these locks. If one did, a host's fork handler that waits for a thread inside
 * malloc would wait for ever. The child repairs a shard when it finds its lock orphaned. */
#include <sancommon/address_map.h>

#include "base/lock.h"
#include "base/memory.h"
#include "base/thread.h"
#include "runtime/address_table.h"

enum {
    ADDRESS_SHARD_BITS = 6,
    ADDRESS_SHARD_COUNT = 1 << ADDRESS_SHARD_BITS,
    /* Each 64 KB of addresses shares a shard. Allocators give each thread regions of its own, so
     * a shard's lock and table tend to stay in one processor's cache. */
    ADDRESS_REGION_BITS = 16,
    ADDRESS_NESTED_WAIT_MS = 20
};

/* The count is atomic only for sc_address_map_count. The lock orders it, so it is used relaxed. */
struct address_shard {
    _Alignas(SCI_CACHE_LINE_BYTES) struct sci_lock lock;
    struct sci_address_table *table;
    _Atomic uint32_t count;
};

struct address_map_state {
    struct address_shard shards[ADDRESS_SHARD_COUNT];
    _Atomic size_t table_bytes;
};

struct shard_hold {
    struct address_shard *shard;
    struct sci_thread *thread;
    enum sci_lock_result result;
};

SCI_INLINE uint32_t shard_count(struct address_shard *shard)
{
    return atomic_load_explicit(&shard->count, memory_order_relaxed);
}

SCI_INLINE void set_shard_count(struct address_shard *shard, uint32_t count)
{
    atomic_store_explicit(&shard->count, count, memory_order_relaxed);
}

static SCI_COLD void repair_shard(struct address_shard *shard)
{
    if (shard->table)
        set_shard_count(shard, sci_table_repair(shard->table));
}

SCI_INLINE void unlock_shard(struct shard_hold hold)
{
    sci_lock_release(&hold.shard->lock, hold.result);
    if (hold.thread)
        hold.thread->locals.address_map_depth--;
}

/* Two handlers could each want the shard that the other interrupted, so a nested call gives up. */
SCI_INLINE bool lock_shard(struct shard_hold *hold, struct address_shard *shard)
{
    hold->shard = shard;
    hold->thread = sci_thread_self();
    if (SCI_UNLIKELY(hold->thread && hold->thread->locals.address_map_depth++))
        hold->result = sci_lock_acquire_within(&shard->lock, ADDRESS_NESTED_WAIT_MS);
    else
        hold->result = sci_lock_acquire(&shard->lock);
    if (SCI_LIKELY(hold->result == SCI_LOCK_TAKEN))
        return true;
    if (hold->result == SCI_LOCK_ORPHANED) {
        repair_shard(shard);
        return true;
    }
    unlock_shard(*hold);
    return false;
}

SCI_INLINE struct address_map_state *address_map_state(sc_address_map *map)
{
    /* Acquire: pairs with the exchange in sci_map_once. */
    return atomic_load_explicit(SCI_ATOMIC(map->state), memory_order_acquire);
}

SCI_INLINE struct address_shard *shard_for(struct address_map_state *state, uintptr_t address)
{
    return &state->shards[sci_hash_index(address >> ADDRESS_REGION_BITS, ADDRESS_SHARD_BITS)];
}

/* What max_bytes leaves for tables. */
static size_t address_table_budget(const sc_address_map *map)
{
    size_t limit = map->max_bytes ? map->max_bytes : (size_t)1 << 30;
    return limit - SCI_MIN(limit, sci_align_up(sizeof(struct address_map_state), SCI_PAGE_BYTES));
}

static sc_status map_address_table(sc_address_map *map, size_t size_bytes,
                                   struct sci_address_table **mapped)
{
    /* Relaxed: the total guards no data. */
    _Atomic size_t *total = &address_map_state(map)->table_bytes;
    size_t used = atomic_load_explicit(total, memory_order_relaxed);
    do {
        if (size_bytes > address_table_budget(map) - used || size_bytes > INT32_MAX)
            return SC_LIMIT_REACHED;
    } while (!atomic_compare_exchange_weak_explicit(total, &used, used + size_bytes,
                                                    memory_order_relaxed, memory_order_relaxed));
    struct sci_address_table *table = *mapped = sci_map(size_bytes);
    if (!table) {
        atomic_fetch_sub_explicit(total, size_bytes, memory_order_relaxed);
        return SC_NO_MEMORY;
    }
    size_t slot_bytes =
        sci_align_up(sizeof *table->slots + map->record_bytes, sizeof *table->slots);
    table->mapped_bytes = size_bytes;
    table->slot_words = slot_bytes / sizeof *table->slots;
    table->capacity = (uint32_t)((size_bytes - sizeof *table) / slot_bytes);
    table->end = table->slots + table->capacity * table->slot_words;
    return SC_OK;
}

static SCI_NOINLINE sc_status grow_shard(sc_address_map *map, struct address_shard *shard)
{
    struct sci_address_table *old = shard->table, *fresh;
    sc_status status = map_address_table(map, old ? 2 * old->mapped_bytes : SCI_PAGE_BYTES, &fresh);
    if (status != SC_OK) {
        /* A table that cannot grow gets slower before it refuses. */
        bool has_room = old && shard_count(shard) + 1 < old->capacity - old->capacity / 8;
        return has_room ? SC_OK : status;
    }
    for (uint64_t *slot = old ? old->slots : NULL; old && slot != old->end; slot += old->slot_words)
        if (*slot)
            sci_copy(sci_table_probe(fresh, *slot), slot, old->slot_words * sizeof *slot);
    SCI_IN_ORDER();
    shard->table = fresh;
    if (old) {
        atomic_fetch_sub_explicit(&address_map_state(map)->table_bytes, old->mapped_bytes,
                                  memory_order_relaxed);
        sci_unmap(old, old->mapped_bytes);
    }
    return SC_OK;
}

SCI_INLINE sc_status add_to_shard(sc_address_map *map, struct address_shard *shard,
                                  uintptr_t address, const void *record)
{
    uint64_t *slot = shard->table ? sci_table_probe(shard->table, address) : NULL;
    if (slot && *slot)
        return SC_ALREADY_EXISTS;
    if (SCI_UNLIKELY(!slot || shard_count(shard) >= shard->table->capacity / 8 * 5)) {
        sc_status status = grow_shard(map, shard);
        if (status != SC_OK)
            return status;
        slot = sci_table_probe(shard->table, address);
    }
    if (map->record_bytes)
        sci_copy(slot + 1, record, map->record_bytes);
    SCI_IN_ORDER();
    *slot = address;
    set_shard_count(shard, shard_count(shard) + 1);
    return SC_OK;
}

sc_status sc_address_map_add(sc_address_map *map, uintptr_t address, const void *record)
{
    if (!address || map->record_bytes > SC_ADDRESS_MAP_MAX_RECORD_BYTES ||
        (map->record_bytes && !record))
        return SC_INVALID_ARGUMENT;
    struct address_map_state *state = address_map_state(map);
    if (SCI_UNLIKELY(!state)) {
        if (address_table_budget(map) < SCI_PAGE_BYTES)
            return SC_LIMIT_REACHED;
        if (!(state = sci_map_once(SCI_ATOMIC(map->state), sizeof *state)))
            return SC_NO_MEMORY;
    }
    struct shard_hold hold;
    if (!lock_shard(&hold, shard_for(state, address)))
        return SC_REENTERED;
    sc_status status = add_to_shard(map, hold.shard, address, record);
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
    struct sci_address_table *table = hold.shard->table;
    uint64_t *slot = table ? sci_table_probe(table, address) : NULL;
    bool found = slot && *slot;
    if (found && record)
        sci_copy(record, slot + 1, map->record_bytes);
    if (found && remove) {
        sci_table_close_hole(table, slot);
        set_shard_count(hold.shard, shard_count(hold.shard) - 1);
    }
    unlock_shard(hold);
    return found ? SC_OK : SC_NOT_FOUND;
}

sc_status sc_address_map_get(sc_address_map *map, uintptr_t address, void *record)
{
    return look_up_address(map, address, record, false);
}

sc_status sc_address_map_remove(sc_address_map *map, uintptr_t address, void *record)
{
    return look_up_address(map, address, record, true);
}

/* Replaces the words in `copy` with the shard's full slots. */
static sc_status copy_shard(struct address_shard *shard, struct sci_array *copy)
{
    struct shard_hold hold;
    if (!lock_shard(&hold, shard))
        return SC_REENTERED;
    struct sci_address_table *table = shard->table;
    size_t words = table ? shard_count(shard) * table->slot_words : 0;
    copy->count = 0;
    uint64_t *next = words ? sci_array_add(copy, sizeof *next, words) : NULL;
    for (uint64_t *slot = next ? table->slots : NULL; next && slot != table->end;
         slot += table->slot_words) {
        if (*slot) {
            sci_copy(next, slot, table->slot_words * sizeof *slot);
            next += table->slot_words;
        }
    }
    unlock_shard(hold);
    return copy->count == words ? SC_OK : SC_NO_MEMORY;
}

SCI_COLD sc_status sc_address_map_for_each(sc_address_map *map, sc_address_visitor *visit,
                                           void *context)
{
    struct address_map_state *state = address_map_state(map);
    size_t slot_words = 1 + sci_align_up(map->record_bytes, sizeof(uint64_t)) / sizeof(uint64_t);
    struct sci_array copy = {0};
    sc_status status = SC_OK;
    bool go_on = state != NULL;
    for (size_t i = 0; go_on && i < ADDRESS_SHARD_COUNT; i++) {
        status = copy_shard(&state->shards[i], &copy);
        go_on = status == SC_OK;
        const uint64_t *words = copy.items;
        for (size_t at = 0; go_on && at < copy.count; at += slot_words)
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
        count += shard_count(&state->shards[i]);
    return count;
}

SCI_COLD void sc_address_map_destroy(sc_address_map *map)
{
    struct address_map_state *state = map->state;
    for (size_t i = 0; state && i < ADDRESS_SHARD_COUNT; i++)
        if (state->shards[i].table)
            sci_unmap(state->shards[i].table, state->shards[i].table->mapped_bytes);
    sci_unmap(state, sizeof *state);
    map->state = NULL;
}
