/* One shard of an address map: a hash table of buckets, each with the records of 2 KB of addresses.
 * The caller holds the shard's lock.
 *
 * A fork can stop a writer at any instruction, so the order of stores matters even under the lock.
 * After every one of them, sci_shard_repair can make the shard whole. */
#ifndef SCI_RECORDS_ADDRESS_SHARD_H
#define SCI_RECORDS_ADDRESS_SHARD_H

#include "base/bytes.h"
#include "base/memory.h"
#include "process/lock.h"

#include <sancommon/address_map.h>
#include <sancommon/pool.h>

/* An address shifted right by this is its bucket's number. */
enum { SCI_BUCKET_ADDRESS_BITS = 11 };

struct sci_address_shard {
    _Alignas(SCI_CACHE_LINE_BYTES) struct sci_lock lock;
    struct sci_bucket_table *table;
    /* The number of records. Relaxed: the lock orders it, but for readers who want an estimate. */
    _Atomic size_t count; /* Relaxed: only the lock's owner writes it, and it guards nothing. */
    size_t spare_bytes;   /* In the empty buckets that it keeps for reuse. */
    uintptr_t last_freed_label;
    uint16_t record_bytes;
    bool keeps_spares;
    bool is_ordered; /* The map's order lists its buckets: see address_order.h. */
};

/* Returns the record in place, or NULL. It may move at the next add. */
void *sci_shard_find(struct sci_address_shard *shard, uintptr_t address);
/* The same for the greatest address that is in the bucket of `*address`, and not above it. */
void *sci_shard_find_at_or_below(struct sci_address_shard *shard, uintptr_t *address);
bool sci_shard_has_bucket(struct sci_address_shard *shard, uintptr_t number);

/* Adds a copy of `record`, or zeros if that is NULL. If `pinned` is not NULL it gets the record in
 * place, also with SC_ALREADY_EXISTS, and that never moves. */
sc_status sci_shard_add(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                        const void *record, size_t record_bytes, void **pinned);
/* Copies the record out first, if `record` is not NULL. Returns false if there is none. */
bool sci_shard_remove(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                      void *record);

void sci_shard_drop_spares(struct sci_address_shard *shard, sc_pool *pool);

/* Steps `*index`, from 0, through the shard's buckets. Returns false at the end. */
bool sci_shard_next_bucket(struct sci_address_shard *shard, size_t *index, uintptr_t *number);

/* Room for a copy of a shard. It works zeroed. */
struct sci_shard_copy {
    char *bytes;
    size_t size_bytes, room_bytes;
    bool is_pooled;
};

/* The first replaces the contents of `copy` with the shard's records. The second needs no lock, and
 * returns false if the visitor did. */
sc_status sci_shard_copy(struct sci_address_shard *shard, sc_pool *pool,
                         struct sci_shard_copy *copy);
bool sci_shard_visit_copy(const struct sci_shard_copy *copy, sc_address_visitor *visit,
                          void *context);
void sci_shard_release_copy(struct sci_shard_copy *copy, sc_pool *pool);

void sci_shard_repair(struct sci_address_shard *shard);

SCI_INLINE enum sci_lock_result sci_shard_lock(struct sci_address_shard *shard,
                                               enum sci_lock_rank rank)
{
    enum sci_lock_result result = sci_lock_acquire(&shard->lock, rank);
    if (SCI_UNLIKELY(result == SCI_LOCK_ORPHANED))
        sci_shard_repair(shard);
    return result;
}

/* Most records are a few words, which is too little for a call. */
SCI_INLINE void sci_copy_record(void *to, const void *from, size_t size_bytes)
{
    enum { WORD = sizeof(uint64_t) };
    char *to_end = (char *)to + size_bytes;
    const char *from_end = (const char *)from + size_bytes;
    if (size_bytes >= WORD && size_bytes <= 2 * WORD) {
        sci_copy(to, from, WORD);
        sci_copy(to_end - WORD, from_end - WORD, WORD);
    } else if (size_bytes > 2 * WORD && size_bytes <= 4 * WORD) {
        sci_copy(to, from, 2 * WORD);
        sci_copy(to_end - 2 * WORD, from_end - 2 * WORD, 2 * WORD);
    } else {
        sci_copy(to, from, size_bytes);
    }
}

#endif
