/* See address_shard.h. Tables and buckets come from the map's pool, in sizes that it does not
 * round up. */
#include "records/address_shard.h"

#include "records/address_bucket.h"
#include "records/pool.h"

struct bucket_entry {
    uintptr_t number; /* Of the bucket's 2 KB of addresses, from 1. 0 marks an empty entry. */
    struct sci_address_bucket *bucket;
};

struct sci_bucket_table {
    uint32_t capacity, count;
    struct bucket_entry *hole; /* During a removal, the entry whose contents mean nothing. */
    uint32_t last_used; /* The index where the last search ended, which the next tries first. */
    struct bucket_entry entries[];
};

static uintptr_t bucket_number(uintptr_t address)
{
    return (address >> SCI_BUCKET_ADDRESS_BITS) + 1;
}

static struct bucket_entry *home_entry(struct sci_bucket_table *table, uintptr_t number)
{
    /* One product alone crowds some strides of addresses into a few runs of entries. */
    uint64_t mixed = number * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t fraction = sci_hash_index(mixed ^ mixed >> 32, 32);
    return &table->entries[fraction * table->capacity >> 32];
}

static struct bucket_entry *next_entry(struct sci_bucket_table *table, struct bucket_entry *entry)
{
    return ++entry == table->entries + table->capacity ? table->entries : entry;
}

/* Returns the entry that has `number`, or else the empty one where it belongs. */
SCI_INLINE struct bucket_entry *probe_entries(struct sci_bucket_table *table, uintptr_t number)
{
    struct bucket_entry *entry = &table->entries[table->last_used];
    if (entry->number == number)
        return entry;
    for (entry = home_entry(table, number); entry->number != number && entry->number;)
        entry = next_entry(table, entry);
    table->last_used = (uint32_t)(entry - table->entries);
    return entry;
}

/* Empties `hole`, moving back each later entry that a probe would no longer reach.
 * Starting again from table->hole repeats at most the last move, which does no harm. */
static SCI_NOINLINE void close_table_hole(struct sci_bucket_table *table, struct bucket_entry *hole)
{
    table->hole = hole;
    SCI_KEEP_ORDER_FOR_FORK();
    for (struct bucket_entry *entry = hole; (entry = next_entry(table, entry))->number;) {
        /* Distances wrap round, as unsigned numbers do. */
        uintptr_t from_home = (uintptr_t)entry - (uintptr_t)home_entry(table, entry->number);
        if (from_home < (uintptr_t)entry - (uintptr_t)hole)
            continue;
        *hole = *entry;
        SCI_KEEP_ORDER_FOR_FORK();
        table->hole = hole = entry;
        SCI_KEEP_ORDER_FOR_FORK();
    }
    hole->number = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    table->hole = NULL;
    table->count--;
}

static SCI_COLD struct sci_bucket_table *grow_bucket_table(struct sci_address_shard *shard,
                                                           sc_pool *pool, sc_status *failure)
{
    struct sci_bucket_table *old = shard->table;
    size_t size =
        sci_pool_round_up(sizeof *old + (old ? old->capacity + 2 : 8) * sizeof *old->entries);
    struct sci_bucket_table *fresh = sci_pool_allocate(pool, size, failure);
    if (!fresh)
        return NULL;
    fresh->capacity = (uint32_t)((size - sizeof *fresh) / sizeof *fresh->entries);
    for (size_t i = 0; old && i < old->capacity; i++) {
        if (old->entries[i].number) {
            *probe_entries(fresh, old->entries[i].number) = old->entries[i];
            fresh->count++;
        }
    }
    SCI_KEEP_ORDER_FOR_FORK();
    shard->table = fresh;
    sc_pool_free(pool, old);
    return fresh;
}

/* Gives `entry` a bucket with room for one more record. */
static SCI_NOINLINE sc_status grow_bucket(struct bucket_entry *entry, sc_pool *pool,
                                          size_t record_bytes)
{
    struct sci_address_bucket *old = entry->number ? entry->bucket : NULL;
    size_t fixed_bytes = sizeof *old + (SCI_KEYS_PER_WORD - 1) * sizeof(uint16_t);
    size_t slot_bytes = sizeof(uint16_t) + record_bytes;
    size_t size = sci_pool_round_up(fixed_bytes + (old ? old->capacity + 1U : 1) * slot_bytes);
    sc_status status;
    struct sci_address_bucket *fresh = sci_pool_allocate(pool, size, &status);
    if (!fresh)
        return status;
    fresh->capacity = (uint16_t)((size - fixed_bytes) / slot_bytes);
    fresh->key_words = (uint16_t)((fresh->capacity + SCI_KEYS_PER_WORD - 1) / SCI_KEYS_PER_WORD);
    fresh->record_bytes = (uint16_t)record_bytes;
    if (old) {
        fresh->count = old->count;
        sci_copy(fresh->keys, old->keys, old->key_words * sizeof *old->keys);
        sci_copy(sci_bucket_record(fresh, 0), sci_bucket_record(old, 0),
                 old->capacity * record_bytes);
    }
    SCI_KEEP_ORDER_FOR_FORK();
    entry->bucket = fresh;
    return sc_pool_free(pool, old);
}

static SCI_NOINLINE struct bucket_entry *add_bucket(struct sci_address_shard *shard, sc_pool *pool,
                                                    uintptr_t number, size_t record_bytes,
                                                    sc_status *status)
{
    struct sci_bucket_table *table = shard->table;
    if ((!table || table->count >= table->capacity / 2) &&
        !(table = grow_bucket_table(shard, pool, status)))
        return NULL;
    struct bucket_entry *entry = probe_entries(table, number);
    if ((*status = grow_bucket(entry, pool, record_bytes)) != SC_OK)
        return NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    entry->number = number;
    table->count++;
    return entry;
}

/* Most records are one or two words, which is too little for a call. */
SCI_INLINE void copy_address_record(char *to, const char *from, size_t size_bytes)
{
    enum { WORD = sizeof(uint64_t) };
    if (size_bytes - WORD <= WORD) {
        sci_copy(to, from, WORD);
        sci_copy(to + size_bytes - WORD, from + size_bytes - WORD, WORD);
    } else if (size_bytes) {
        sci_copy(to, from, size_bytes);
    }
}

static void add_to_shard_count(struct sci_address_shard *shard, size_t change)
{
    size_t count = atomic_load_explicit(&shard->count, memory_order_relaxed);
    atomic_store_explicit(&shard->count, count + change, memory_order_relaxed);
}

sc_status sci_shard_add(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                        const void *record, size_t record_bytes)
{
    uintptr_t number = bucket_number(address);
    uint32_t key = sci_bucket_key_for(address);
    struct bucket_entry *entry = shard->table ? probe_entries(shard->table, number) : NULL;
    sc_status status = SC_OK;
    if (SCI_UNLIKELY(!entry || !entry->number))
        entry = add_bucket(shard, pool, number, record_bytes, &status);
    else if (sci_bucket_find(entry->bucket, key) < entry->bucket->capacity)
        return SC_ALREADY_EXISTS;
    else if (entry->bucket->count == entry->bucket->capacity)
        status = grow_bucket(entry, pool, record_bytes);
    if (!entry || status != SC_OK)
        return status;
    struct sci_address_bucket *bucket = entry->bucket;
    /* A bucket that only fills has its first gap at its count. */
    size_t index = bucket->count;
    if (sci_bucket_key_at(bucket, index) != SCI_NO_KEY)
        index = sci_bucket_find(bucket, SCI_NO_KEY);
    copy_address_record(sci_bucket_record(bucket, index), record, record_bytes);
    SCI_KEEP_ORDER_FOR_FORK();
    sci_bucket_toggle_key(bucket, index, key);
    bucket->count++;
    add_to_shard_count(shard, 1);
    return SC_OK;
}

sc_status sci_shard_find(struct sci_address_shard *shard, sc_pool *removal_pool, uintptr_t address,
                         void *record)
{
    struct bucket_entry *entry =
        shard->table ? probe_entries(shard->table, bucket_number(address)) : NULL;
    if (!entry || !entry->number)
        return SC_NOT_FOUND;
    struct sci_address_bucket *bucket = entry->bucket;
    size_t index = sci_bucket_find(bucket, sci_bucket_key_for(address));
    if (index >= bucket->capacity)
        return SC_NOT_FOUND;
    if (record)
        copy_address_record(record, sci_bucket_record(bucket, index), bucket->record_bytes);
    if (!removal_pool)
        return SC_OK;
    sci_bucket_toggle_key(bucket, index, sci_bucket_key_for(address));
    add_to_shard_count(shard, (size_t)-1);
    if (--bucket->count > 0)
        return SC_OK;
    close_table_hole(shard->table, entry);
    return sc_pool_free(removal_pool, bucket);
}

SCI_COLD sc_status sci_shard_copy(struct sci_address_shard *shard, struct sci_array *words)
{
    for (size_t i = 0; shard->table && i < shard->table->capacity; i++) {
        struct bucket_entry entry = shard->table->entries[i];
        for (size_t index = 0; entry.number && index < entry.bucket->capacity; index++) {
            size_t key = sci_bucket_key_at(entry.bucket, index), size = entry.bucket->record_bytes;
            if (key == SCI_NO_KEY)
                continue;
            uint64_t *copy =
                sci_array_add(words, sizeof *copy, 1 + (size + sizeof *copy - 1) / sizeof *copy);
            if (!copy)
                return SC_NO_MEMORY;
            copy[0] = ((entry.number - 1) << SCI_BUCKET_ADDRESS_BITS) + key - 1;
            sci_copy(copy + 1, sci_bucket_record(entry.bucket, index), size);
        }
    }
    return SC_OK;
}

/* Finishes a removal that a fork cut short, and counts everything again. */
SCI_COLD void sci_shard_repair(struct sci_address_shard *shard)
{
    struct sci_bucket_table *table = shard->table;
    if (!table)
        return;
    if (table->hole)
        close_table_hole(table, table->hole);
    size_t record_count = table->count = 0;
    for (size_t i = 0; i < table->capacity; i++) {
        if (!table->entries[i].number)
            continue;
        struct sci_address_bucket *bucket = table->entries[i].bucket;
        bucket->count = 0;
        for (size_t index = 0; index < bucket->capacity; index++)
            if (sci_bucket_key_at(bucket, index) != SCI_NO_KEY)
                bucket->count++;
        record_count += bucket->count;
        table->count++;
    }
    atomic_store_explicit(&shard->count, record_count, memory_order_relaxed);
}
