/* The memory and the allowance of work that all readers of one binary share.
 *
 * Readers return false or NULL both for bad data and for a failure of the system. They record the
 * second kind here, and the binary then forgets all that it has read, so no reader has to undo. */
#ifndef SCI_SYMBOLIZE_STORE_H
#define SCI_SYMBOLIZE_STORE_H

#include "base/memory.h"

struct sci_store {
    /* What is small and slow to find again. It lasts as long as the binary. */
    struct sci_arena index;
    /* File contents and what was made from them. Eviction releases it. */
    struct sci_arena cache;
    /* Room for one table and its records while they are being built. */
    struct sci_array new_ranges, new_records;
    struct sci_expander *inflater; /* In `index`, once needed. */
    size_t max_cache_bytes;

    /* What the current lookup may still spend, in steps and bytes taken. It grows with the size
     * of the files, so that a small file cannot ask for much, however its parts share data. */
    uint64_t allowance;
    sc_status trouble; /* The current lookup's first failure. */
    bool saw_change;   /* A file is no longer what it was when it was first opened. */
};

static inline uint64_t sci_allowance_for(uint64_t file_bytes)
{
    const uint64_t least = 8 << 20, per_file_byte = 64, most = UINT64_C(4) << 30;
    return file_bytes < (most - least) / per_file_byte ? least + per_file_byte * file_bytes : most;
}

/* Records a failure, and returns false. */
bool sci_store_fail(struct sci_store *store, sc_status trouble);

static inline bool sci_store_spend(struct sci_store *store, uint64_t cost)
{
    if (SCI_UNLIKELY(cost > store->allowance))
        return sci_store_fail(store, SC_LIMIT_REACHED);
    store->allowance -= cost;
    return true;
}

/* These return zeroed memory from the cache and from the index, or NULL. */
void *sci_store_take(struct sci_store *store, uint64_t size_bytes);
void *sci_store_keep(struct sci_store *store, uint64_t size_bytes);
/* Adds items with no set value to `array`, and returns the first, or NULL. */
void *sci_store_add(struct sci_store *store, struct sci_array *array, size_t item_bytes,
                    size_t count);
/* Returns a copy of new_records in the cache, or NULL. */
void *sci_store_take_records(struct sci_store *store, size_t record_bytes);

size_t sci_store_mapped_bytes(const struct sci_store *store);
void sci_store_evict(struct sci_store *store);
void sci_store_release(struct sci_store *store);

#endif
