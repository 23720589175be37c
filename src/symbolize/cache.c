/* Items are packed into segments, each of which is one mapping, and are evicted a segment at a
 * time. An arena would not do, since it can only be released whole.
 *
 * The victim comes from the pool that is fullest for its share. So a pool may use all the room that
 * the others leave, and yet a flood of file contents never pushes out the answers or the indexes.
 *
 * Within the pool, the victim is the less recently used of two that are picked at random. Strict
 * LRU has a cliff: a report that cycles through slightly more than fits would miss every time. */
#include "symbolize/cache.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "platform/os.h"

#include <sancommon/symbolize.h>

enum {
    DEFAULT_CACHE_LIMIT_BYTES = 64 << 20,
    MAX_PINNED_EXCESS_BYTES = 1 << 30,
    SMALLEST_SEGMENT_BYTES = 32 << 10,
    LARGEST_SEGMENT_BYTES = 256 << 10,
    LARGEST_PACKED_ITEM_BYTES = 48 << 10, /* A larger one has a segment to itself. */
    CACHE_ALIGNMENT = 16,
};

/* Its items follow it. */
struct sci_cache_segment {
    _Alignas(CACHE_ALIGNMENT) size_t size_bytes;
    size_t used_bytes;
    uint64_t last_used; /* By the cache's clock. */
};

/* What the caller sees follows it. */
struct item_header {
    _Alignas(CACHE_ALIGNMENT) struct sci_cache_key key;
    struct sci_cache_segment *segment;
    size_t size_bytes; /* With this header. */
};

/* Relaxed: it is a setting, and guards nothing. */
static _Atomic size_t symbol_cache_limit;

void sc_symbols_set_limit(size_t max_bytes)
{
    atomic_store_explicit(&symbol_cache_limit, max_bytes, memory_order_relaxed);
}

size_t sci_symbols_limit(void)
{
    size_t limit = atomic_load_explicit(&symbol_cache_limit, memory_order_relaxed);
    return limit ? limit : DEFAULT_CACHE_LIMIT_BYTES;
}

/* ---- Finding items ---- */

static uint64_t hash_of_cache_key(struct sci_cache_key key)
{
    uint64_t hash = (key.owner + ((uint64_t)key.kind << 56)) * SCI_GOLDEN_RATIO;
    return (hash ^ hash >> 32) + key.offset;
}

static struct item_header *item_with_hash(const struct sci_cache *cache, uint64_t hash)
{
    const uint64_t *value = sci_hash_table_find(&cache->items, hash);
    return value ? (struct item_header *)(uintptr_t)*value : NULL;
}

void *sci_cache_find_parts(struct sci_cache *cache, enum sci_cached kind, uint64_t owner,
                           uint64_t offset)
{
    struct sci_cache_key key = {kind, owner, offset};
    struct item_header *item = item_with_hash(cache, hash_of_cache_key(key));
    if (!item || item->key.kind != key.kind || item->key.owner != key.owner ||
        item->key.offset != key.offset)
        return NULL;
    item->segment->last_used = cache->clock;
    return item + 1;
}

void *sci_cache_publish(struct sci_cache *cache, void *item)
{
    if (!item || cache->trouble != SC_OK)
        return item;
    struct item_header *header = (struct item_header *)item - 1;
    uint64_t *value = sci_hash_table_add(&cache->items, hash_of_cache_key(header->key));
    if (value)
        *value = (uintptr_t)header;
    else
        sci_cache_fail(cache, SC_NO_MEMORY);
    return item;
}

void sci_cache_withdraw(struct sci_cache *cache, void *item)
{
    struct item_header *header = (struct item_header *)item - 1;
    uint64_t hash = hash_of_cache_key(header->key);
    if (item_with_hash(cache, hash) == header)
        sci_hash_table_remove(&cache->items, hash);
}

/* ---- Eviction ---- */

static size_t cache_mapped_bytes(const struct sci_cache *cache)
{
    size_t bytes = sci_align_up(sci_hash_table_mapped_bytes(&cache->items), SCI_PAGE_BYTES);
    for (size_t i = 0; i < SCI_POOL_COUNT; i++)
        bytes += cache->pools[i].mapped_bytes + cache->pools[i].segments.mapped_bytes;
    for (size_t i = 0; i < SCI_SCRATCH_COUNT; i++)
        bytes += cache->scratch[i].mapped_bytes;
    return bytes;
}

static struct sci_pool *fullest_pool(struct sci_cache *cache)
{
    /* Nearly every lookup needs the indexes and a checkpoint, and few need any one block. */
    static const uint8_t shares[SCI_POOL_COUNT] = {[SCI_POOL_ANSWERS] = 4,
                                                   [SCI_POOL_INDEXES] = 8,
                                                   [SCI_POOL_CHECKPOINTS] = 6,
                                                   [SCI_POOL_UNITS] = 3,
                                                   [SCI_POOL_CONTENTS] = 1};
    struct sci_pool *fullest = NULL;
    size_t most_bytes = 0;
    for (size_t i = 0; i < SCI_POOL_COUNT; i++) {
        size_t bytes = cache->pools[i].mapped_bytes / shares[i];
        if (bytes > most_bytes) {
            fullest = &cache->pools[i];
            most_bytes = bytes;
        }
    }
    return fullest;
}

/* Returns the pool's entry for an unpinned segment, or NULL if it has none. */
static struct sci_cache_segment **random_unpinned_segment(const struct sci_pool *pool,
                                                          uint64_t seed)
{
    struct sci_cache_segment **segments = pool->segments.items;
    size_t count = pool->segments.count, first = sci_hash_bytes(&seed, sizeof seed) % count;
    for (size_t i = 0; i < count; i++) {
        struct sci_cache_segment **entry = &segments[(first + i) % count];
        if ((*entry)->last_used < pool->pinned_since)
            return entry;
    }
    return NULL;
}

/* Returns the segment, which is still mapped. */
static struct sci_cache_segment *evict_segment(struct sci_cache *cache, struct sci_pool *pool,
                                               struct sci_cache_segment **entry)
{
    struct sci_cache_segment *segment = *entry, **segments = pool->segments.items;
    for (size_t at = sizeof *segment; at < segment->used_bytes;) {
        struct item_header *item = (void *)((char *)segment + at);
        sci_cache_withdraw(cache, item + 1);
        at += item->size_bytes;
    }
    *entry = segments[--pool->segments.count];
    if (pool->newest == segment)
        pool->newest = NULL;
    pool->mapped_bytes -= segment->size_bytes;
    return segment;
}

/* Evicts until a segment of `wanted_bytes` fits within the limit, or the fullest pool is all
 * pinned. Returns a victim of just that size, zeroed, or NULL. Zeroing costs far less than page
 * faults. */
static struct sci_cache_segment *make_room_in_cache(struct sci_cache *cache, size_t wanted_bytes)
{
    struct sci_cache_segment *reused = NULL;
    while (cache_mapped_bytes(cache) + wanted_bytes > cache->limit_bytes) {
        struct sci_pool *pool = fullest_pool(cache);
        uint64_t seed = 2 * cache->eviction_count++;
        struct sci_cache_segment **one = pool ? random_unpinned_segment(pool, seed) : NULL;
        if (!one)
            break;
        struct sci_cache_segment **other = random_unpinned_segment(pool, seed + 1);
        struct sci_cache_segment *victim =
            evict_segment(cache, pool, (*one)->last_used <= (*other)->last_used ? one : other);
        if (!reused && victim->size_bytes == wanted_bytes)
            reused = sci_fill(victim, 0, victim->used_bytes);
        else
            sci_unmap(victim, victim->size_bytes);
    }
    return reused;
}

void sci_cache_unpin_contents(struct sci_cache *cache)
{
    cache->pools[SCI_POOL_UNITS].pinned_since = ++cache->clock;
    cache->pools[SCI_POOL_CONTENTS].pinned_since = cache->clock;
}

static void unpin_whole_cache(struct sci_cache *cache)
{
    SCI_ASSERT(!cache->open_files);
    cache->clock++;
    for (size_t i = 0; i < SCI_POOL_COUNT; i++)
        cache->pools[i].pinned_since = cache->clock;
}

void sci_cache_begin_lookup(struct sci_cache *cache)
{
    unpin_whole_cache(cache);
    cache->limit_bytes = sci_symbols_limit();
    cache->budget = sci_budget_for(0);
    cache->trouble = SC_OK;
    sci_cache_show_progress(cache);
}

void sci_cache_end_lookup(struct sci_cache *cache)
{
    unpin_whole_cache(cache);
    for (size_t i = 0; i < SCI_SCRATCH_COUNT; i++) {
        if (cache->scratch[i].mapped_bytes > cache->limit_bytes / 8)
            sci_array_release(&cache->scratch[i]);
    }
    make_room_in_cache(cache, 0);
    if (cache_mapped_bytes(cache) > cache->limit_bytes)
        sci_cache_release(cache);
}

void sci_cache_release(struct sci_cache *cache)
{
    for (struct sci_pool *pool = cache->pools; pool < cache->pools + SCI_POOL_COUNT; pool++) {
        struct sci_cache_segment **segments = pool->segments.items;
        for (size_t i = 0; i < pool->segments.count; i++)
            sci_unmap(segments[i], segments[i]->size_bytes);
        sci_array_release(&pool->segments);
        *pool = (struct sci_pool){0};
    }
    for (size_t i = 0; i < SCI_SCRATCH_COUNT; i++)
        sci_array_release(&cache->scratch[i]);
    sci_hash_table_release(&cache->items);
}

/* ---- The budget ---- */

bool sci_cache_fail(struct sci_cache *cache, sc_status trouble)
{
    if (cache->trouble == SC_OK)
        cache->trouble = trouble;
    return false;
}

#define LEAST_LOOKUP_BUDGET (UINT64_C(8) << 20)
#define MOST_LOOKUP_BUDGET (UINT64_C(4) << 30)
enum { BUDGET_PER_FILE_BYTE = 64 };

uint64_t sci_budget_for(uint64_t file_bytes)
{
    uint64_t share = BUDGET_PER_FILE_BYTE * SCI_MIN(file_bytes, MOST_LOOKUP_BUDGET);
    return SCI_MIN(LEAST_LOOKUP_BUDGET + share, MOST_LOOKUP_BUDGET);
}

void sci_cache_grant(struct sci_cache *cache, uint64_t file_bytes)
{
    uint64_t share = sci_budget_for(file_bytes) - LEAST_LOOKUP_BUDGET;
    cache->budget = SCI_MIN(cache->budget + share, MOST_LOOKUP_BUDGET);
}

/* ---- Taking memory ---- */

static bool cache_may_map(struct sci_cache *cache, size_t size_bytes)
{
    size_t total_bytes = cache_mapped_bytes(cache) + size_bytes;
    return total_bytes <= MAX_PINNED_EXCESS_BYTES ||
           total_bytes - MAX_PINNED_EXCESS_BYTES <= cache->limit_bytes ||
           sci_cache_fail(cache, SC_LIMIT_REACHED);
}

static struct sci_pool *pool_for_kind(struct sci_cache *cache, enum sci_cached kind)
{
    switch (kind) {
    case SCI_CACHED_ANSWER:
    case SCI_CACHED_DATA_ANSWER:
        return &cache->pools[SCI_POOL_ANSWERS];
    case SCI_CACHED_FILE:
    case SCI_CACHED_SPLIT_FILE:
    case SCI_CACHED_SYMBOLS:
    case SCI_CACHED_LISTED_UNITS:
    case SCI_CACHED_SCANNED_UNITS:
    case SCI_CACHED_UNIT_EXTENTS:
        return &cache->pools[SCI_POOL_INDEXES];
    case SCI_CACHED_CHECKPOINT:
        return &cache->pools[SCI_POOL_CHECKPOINTS];
    case SCI_CACHED_UNIT:
    case SCI_CACHED_ABBREVIATIONS:
    case SCI_CACHED_SCOPES:
    case SCI_CACHED_LINE_HEADER:
    case SCI_CACHED_LINE_MARKS:
        return &cache->pools[SCI_POOL_UNITS];
    default:
        return &cache->pools[SCI_POOL_CONTENTS];
    }
}

static struct sci_cache_segment *add_segment(struct sci_cache *cache, struct sci_pool *pool,
                                             size_t size_bytes)
{
    size_bytes = sci_align_up(size_bytes, SCI_PAGE_BYTES);
    struct sci_cache_segment *segment = make_room_in_cache(cache, size_bytes);
    if (!segment && cache_may_map(cache, size_bytes))
        segment = sci_map(size_bytes);
    struct sci_cache_segment **entry =
        segment ? sci_array_add(&pool->segments, sizeof *entry, 1) : NULL;
    if (!entry) {
        sci_unmap(segment, size_bytes);
        sci_cache_fail(cache, SC_NO_MEMORY);
        return NULL;
    }
    *segment = (struct sci_cache_segment){.size_bytes = size_bytes, .used_bytes = sizeof *segment};
    pool->mapped_bytes += size_bytes;
    return *entry = segment;
}

static struct sci_cache_segment *segment_with_room(struct sci_cache *cache, struct sci_pool *pool,
                                                   size_t item_bytes)
{
    struct sci_cache_segment *newest = pool->newest;
    if (newest && item_bytes <= newest->size_bytes - newest->used_bytes)
        return newest;
    size_t least_bytes = sizeof *newest + item_bytes;
    if (item_bytes > LARGEST_PACKED_ITEM_BYTES)
        return add_segment(cache, pool, least_bytes);
    /* Segments grow with their pool, but stay a small part of the limit. */
    size_t usual_bytes = SCI_MIN(pool->mapped_bytes, cache->limit_bytes / 64);
    usual_bytes = SCI_MIN(SCI_MAX(usual_bytes, SMALLEST_SEGMENT_BYTES), LARGEST_SEGMENT_BYTES);
    return pool->newest = add_segment(cache, pool, SCI_MAX(usual_bytes, least_bytes));
}

void *sci_cache_take(struct sci_cache *cache, struct sci_cache_key key, uint64_t size_bytes)
{
    if (cache->trouble != SC_OK || !sci_cache_spend(cache, size_bytes))
        return NULL;
    size_t item_bytes = sizeof(struct item_header) + sci_align_up(size_bytes, CACHE_ALIGNMENT);
    struct sci_cache_segment *segment =
        segment_with_room(cache, pool_for_kind(cache, key.kind), item_bytes);
    if (!segment)
        return NULL;
    struct item_header *item = (void *)((char *)segment + segment->used_bytes);
    *item = (struct item_header){.key = key, .segment = segment, .size_bytes = item_bytes};
    segment->used_bytes += item_bytes;
    segment->last_used = cache->clock;
    return item + 1;
}

void *sci_scratch_grow(struct sci_cache *cache, enum sci_scratch which, size_t item_bytes,
                       size_t count)
{
    if (!cache_may_map(cache, item_bytes * count))
        return NULL;
    void *items = sci_array_add(&cache->scratch[which], item_bytes, count);
    if (!items)
        sci_cache_fail(cache, SC_NO_MEMORY);
    return items;
}

void *sci_scratch_buffer(struct sci_cache *cache, enum sci_scratch which, size_t size_bytes)
{
    cache->scratch[which].count = 0;
    return sci_scratch_add(cache, which, 1, size_bytes);
}
