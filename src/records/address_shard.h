/* One shard of an address map: a hash table of buckets, with linear probing and no tombstones.
 * The caller holds the shard's lock. At least one entry of a table is always empty.
 *
 * A fork can stop a writer at any instruction, so the order of stores matters even under the lock.
 * After every one of them, sci_shard_repair can make the shard whole. */
#ifndef SCI_RECORDS_ADDRESS_SHARD_H
#define SCI_RECORDS_ADDRESS_SHARD_H

#include "base/memory.h"
#include "process/lock.h"

#include <sancommon/pool.h>

struct sci_address_shard {
    _Alignas(SCI_CACHE_LINE_BYTES) struct sci_lock lock;
    struct sci_bucket_table *table;
    /* The number of records. Relaxed: the lock orders it, but for readers who want an estimate. */
    _Atomic size_t count;
};

sc_status sci_shard_add(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                        const void *record, size_t record_bytes);
/* Copies out a record, and removes it too if `removal_pool` is not NULL. */
sc_status sci_shard_find(struct sci_address_shard *shard, sc_pool *removal_pool, uintptr_t address,
                         void *record);
/* Appends each address and its record to an array of 64-bit words. */
sc_status sci_shard_copy(struct sci_address_shard *shard, struct sci_array *words);
void sci_shard_repair(struct sci_address_shard *shard);

#endif
