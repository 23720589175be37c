/* The symbolizer's memory: items that are found by key, and evicted a few at a time.
 * For one thread at a time.
 *
 * An item never points into another, so any may go between lookups. Whatever a lookup finds or
 * takes is pinned, and stays where it is until that lookup ends or calls sci_cache_unpin_contents.
 *
 * Readers return false or NULL both for bad data and for a failure of the system. They record the
 * second kind as `trouble`. While that is set nothing can be taken or published, so the work stops
 * soon, and no half-built item is ever found. */
#ifndef SCI_SYMBOLIZE_CACHE_H
#define SCI_SYMBOLIZE_CACHE_H

#include "base/hash_table.h"
#include "base/memory.h"

/* What an item holds, and the owner and offset of its key. A serial names one opening of a file, or
 * one compressed section. It is never used again, so what a dropped owner leaves is never found. */
enum sci_cached {
    SCI_CACHED_ANSWER,      /* A binary's id, and a code address. */
    SCI_CACHED_DATA_ANSWER, /* The same for a data address. */

    SCI_CACHED_FILE,          /* What leads to it, and its role. See binary.h. */
    SCI_CACHED_SPLIT_FILE,    /* A file's serial, and a skeleton unit. */
    SCI_CACHED_SYMBOLS,       /* A file's serial, and a kind of symbol. */
    SCI_CACHED_LISTED_UNITS,  /* A file's serial. */
    SCI_CACHED_SCANNED_UNITS, /* A file's serial, and the first unit of a batch. */
    SCI_CACHED_UNIT_EXTENTS,  /* The same. */

    SCI_CACHED_CHECKPOINT, /* A section's serial, and an offset in it. */

    SCI_CACHED_UNIT,          /* A file's serial, and an offset in the section concerned. */
    SCI_CACHED_ABBREVIATIONS, /* The same. */
    SCI_CACHED_SCOPES,        /* The same. */
    SCI_CACHED_LINE_HEADER,   /* The same. */
    SCI_CACHED_LINE_MARKS,    /* The same. */

    SCI_CACHED_BLOCK,     /* A file's or a section's serial, and an offset in it. */
    SCI_CACHED_BRIDGE,    /* The same. */
    SCI_CACHED_EXPANSION, /* A section's serial. */
    SCI_CACHED_EXPANDER,  /* There is only one. */
    SCI_CACHED_NAME,      /* The size and the hash of a mangled name. */
    SCI_CACHED_TEMPORARY, /* Never published. */
};

struct sci_cache_key {
    enum sci_cached kind;
    uint64_t owner, offset;
};

/* Items that are alike in what they cost to make again share a pool. */
enum sci_cache_pool {
    SCI_POOL_ANSWERS,
    SCI_POOL_INDEXES,
    SCI_POOL_CHECKPOINTS,
    SCI_POOL_UNITS,
    SCI_POOL_CONTENTS,
    SCI_POOL_COUNT
};

/* Arrays in which a reader collects what it does not yet know the size of. */
enum sci_scratch {
    SCI_SCRATCH_FRAMES,
    SCI_SCRATCH_RANGES,
    SCI_SCRATCH_RECORDS,
    SCI_SCRATCH_ABBREVIATIONS,
    SCI_SCRATCH_STEPS,
    SCI_SCRATCH_STREAM,
    SCI_SCRATCH_TEXT,
    SCI_SCRATCH_SYMBOL_NAME,
    SCI_SCRATCH_COUNT
};

/* Zeroed, it is empty. It must not be moved. */
struct sci_cache {
    struct sci_hash_table items; /* From a key's hash to its item. */
    struct sci_pool {
        struct sci_array segments;
        struct sci_cache_segment *newest; /* The one that small items are added to, or NULL. */
        size_t mapped_bytes;
        uint64_t pinned_since; /* By `clock`. */
    } pools[SCI_POOL_COUNT];
    struct sci_array scratch[SCI_SCRATCH_COUNT];
    size_t limit_bytes;
    uint64_t clock; /* Goes up whenever anything is unpinned. */
    uint64_t last_serial, eviction_count;

    /* What the current lookup may still spend, in steps and in bytes taken. It grows with the size
     * of the files, so that a small file cannot ask for much, however its parts share data. */
    uint64_t budget;
    sc_status trouble;
    struct sci_elf_object *open_files; /* Those that the current lookup has read, as a list. */

    /* Goes up while lookups get on, for threads that wait for the cache. It guards nothing. */
    _Atomic uint32_t progress;
};

/* What sc_symbols_set_limit last set. */
size_t sci_symbols_limit(void);

void sci_cache_begin_lookup(struct sci_cache *cache);
/* Unpins everything, and comes within the limit. */
void sci_cache_end_lookup(struct sci_cache *cache);
/* For a long search that holds no pointer into the pools of units and contents. */
void sci_cache_unpin_contents(struct sci_cache *cache);
void sci_cache_release(struct sci_cache *cache);

/* The body of sci_cache_find. */
void *sci_cache_find_parts(struct sci_cache *cache, enum sci_cached kind, uint64_t owner,
                           uint64_t offset);

/* Returns the item, or NULL. The key goes on in registers: as a struct it would be copied through
 * memory, which stalls the CPU for as long as the search takes. */
SCI_INLINE void *sci_cache_find(struct sci_cache *cache, struct sci_cache_key key)
{
    return sci_cache_find_parts(cache, key.kind, key.owner, key.offset);
}

/* Returns a zeroed item, or NULL. It cannot be found until it is published. */
void *sci_cache_take(struct sci_cache *cache, struct sci_cache_key key, uint64_t size_bytes);
/* Puts an item in the place of any other with its key, and returns it. NULL is passed through. */
void *sci_cache_publish(struct sci_cache *cache, void *item);
/* Makes an item impossible to find. It stays pinned. */
void sci_cache_withdraw(struct sci_cache *cache, void *item);

static inline uint64_t sci_cache_next_serial(struct sci_cache *cache)
{
    return ++cache->last_serial;
}

/* Relaxed: only the owner writes the count, and a waiter only asks whether it has changed. */
static inline void sci_cache_show_progress(struct sci_cache *cache)
{
    uint32_t progress = atomic_load_explicit(&cache->progress, memory_order_relaxed);
    atomic_store_explicit(&cache->progress, progress + 1, memory_order_relaxed);
}

/* Records trouble, unless there is some already, and returns false. */
bool sci_cache_fail(struct sci_cache *cache, sc_status trouble);

/* The most that a lookup may spend on one file of this size. */
uint64_t sci_budget_for(uint64_t file_bytes);
/* Adds to the budget for a file that the lookup has come to. */
void sci_cache_grant(struct sci_cache *cache, uint64_t file_bytes);

static inline bool sci_cache_spend(struct sci_cache *cache, uint64_t cost)
{
    if (SCI_UNLIKELY(cost > cache->budget))
        return sci_cache_fail(cache, SC_LIMIT_REACHED);
    cache->budget -= cost;
    return true;
}

/* The part of sci_scratch_add that maps memory. */
void *sci_scratch_grow(struct sci_cache *cache, enum sci_scratch which, size_t item_bytes,
                       size_t count);

/* Adds `count` items with no set value to a scratch array, and returns the first, or NULL. */
static inline void *sci_scratch_add(struct sci_cache *cache, enum sci_scratch which,
                                    size_t item_bytes, size_t count)
{
    if (!sci_cache_spend(cache, item_bytes * count))
        return NULL;
    void *added = sci_array_add_in_place(&cache->scratch[which], item_bytes, count);
    return SCI_LIKELY(added) ? added : sci_scratch_grow(cache, which, item_bytes, count);
}

/* Empties a scratch array, and returns it as a buffer of this size, or NULL. */
void *sci_scratch_buffer(struct sci_cache *cache, enum sci_scratch which, size_t size_bytes);

#endif
