/* See address_shard.h. Tables and buckets come from the map's pool, in sizes that it does not round
 * up. A program that allocates or frees neighbouring blocks stays in one bucket, and a search reads
 * only 16-bit keys, so this misses the cache far less often than a table of whole addresses would.
 *
 * The table is not base/hash_table.h, because it must stay within the map's bound and be repairable
 * after a fork. It probes linearly, has no tombstones, and is at most half full. */
#include "records/address_shard.h"

#include "base/assert.h"
#include "records/pool.h"

/* A key is an address's offset in its bucket, plus one. */
typedef uint16_t address_key;
enum { NO_ADDRESS_KEY = 0, KEYS_PER_ROW = 8 };
typedef address_key key_row __attribute__((vector_size(KEYS_PER_ROW * sizeof(address_key))));

/* Keys in whole rows, and then the records in that order. One store of a key adds or removes one.
 * A key's home is the slot that lies as far through the bucket as its address lies through the
 * 2 KB. Blocks do not overlap, so most keys find a free slot at their home or near it.
 *
 * A full bucket is replaced by a larger copy. If it is pinned, because a user has a pointer into
 * it, the larger one starts empty and links to it.
 *
 * An allocator soon reuses what was freed, and growing a bucket again costs more than all its adds.
 * So one that is emptied stays as a spare, within a small part of the map's bound. A shard keeps
 * spares from when it needs the bucket that it freed last, until they fill its table. */
struct address_bucket {
    struct address_bucket *older;
    uint16_t capacity, count, record_bytes;
    bool is_pinned, is_spare;
    _Alignas(key_row) address_key keys[];
};

enum { CAPACITY_HINT_BITS = 10, CAPACITY_HINT_MASK = (1 << CAPACITY_HINT_BITS) - 1 };

struct bucket_entry {
    uint64_t label : 64 - CAPACITY_HINT_BITS; /* The bucket's number plus one, or 0 if empty. */
    /* Lets a search fetch a key and its record while it still waits for the bucket's header. It is
     * never above the newest bucket's capacity. A lower one costs only time. */
    uint64_t capacity_hint : CAPACITY_HINT_BITS;
    struct address_bucket *bucket;
};

struct sci_bucket_table {
    uint32_t capacity, count;
    struct bucket_entry *hole; /* During a removal, the entry whose contents mean nothing. */
    struct bucket_entry entries[];
};

/* ---- Buckets ---- */

static uintptr_t bucket_label_for(uintptr_t address)
{
    return (address >> SCI_BUCKET_ADDRESS_BITS) + 1;
}

static address_key address_key_for(uintptr_t address)
{
    return (address_key)(address % (1U << SCI_BUCKET_ADDRESS_BITS) + 1);
}

static uintptr_t address_from_key(uintptr_t label, address_key key)
{
    return ((label - 1) << SCI_BUCKET_ADDRESS_BITS) + key - 1;
}

static size_t record_offset(size_t capacity, size_t record_bytes, size_t index)
{
    return sizeof(struct address_bucket) +
           sci_align_up(capacity, KEYS_PER_ROW) * sizeof(address_key) + index * record_bytes;
}

static char *bucket_record(const struct address_bucket *bucket, size_t index)
{
    return (char *)bucket + record_offset(bucket->capacity, bucket->record_bytes, index);
}

static size_t bucket_bytes(const struct address_bucket *bucket)
{
    return (size_t)(bucket_record(bucket, bucket->capacity) - (const char *)bucket);
}

static size_t home_slot(size_t capacity, address_key key)
{
    return (key - 1U) * capacity >> SCI_BUCKET_ADDRESS_BITS;
}

/* Returns an index that holds `wanted`, or else the capacity. It starts at the home of `key`. */
SCI_INLINE size_t search_key_rows(const struct address_bucket *bucket, address_key key,
                                  address_key wanted)
{
    typedef uint64_t row_halves __attribute__((vector_size(sizeof(key_row))));
    size_t home = home_slot(bucket->capacity, key);
    size_t first = home - home % KEYS_PER_ROW, start = first;
    do {
        key_row row;
        sci_copy(&row, bucket->keys + start, sizeof row);
        row_halves halves = (row_halves)(row == wanted);
        if (halves[0] | halves[1]) {
            /* Every port with an address map is little-endian. */
            size_t half = !halves[0];
            uint64_t matches = halves[0] | (halves[1] & -(uint64_t)half);
            size_t index = start + (half * 64 + (unsigned)__builtin_ctzll(matches)) / 16;
            if (SCI_LIKELY(index < bucket->capacity))
                return index;
        }
        start = start + KEYS_PER_ROW < bucket->capacity ? start + KEYS_PER_ROW : 0;
    } while (start != first);
    return bucket->capacity;
}

/* Stores a copy of `record`, or zeros if that is NULL, and returns where. There must be room. */
SCI_INLINE size_t add_to_bucket(struct address_bucket *bucket, address_key key, const void *record)
{
    size_t index = home_slot(bucket->capacity, key);
    if (bucket->keys[index] != NO_ADDRESS_KEY)
        index = search_key_rows(bucket, key, NO_ADDRESS_KEY);
    SCI_ASSERT(index < bucket->capacity);
    if (record)
        sci_copy_record(bucket_record(bucket, index), record, bucket->record_bytes);
    else
        sci_fill(bucket_record(bucket, index), 0, bucket->record_bytes);
    SCI_KEEP_ORDER_FOR_FORK();
    bucket->keys[index] = key;
    bucket->count++;
    return index;
}

/* Searches a bucket and its older ones. Returns the link to the one that has `key`, or NULL. */
SCI_INLINE struct address_bucket **find_key_in_chain(const struct sci_address_shard *shard,
                                                     struct bucket_entry *entry, address_key key,
                                                     bool wants_record, size_t *index)
{
    size_t capacity = entry->capacity_hint;
    *index = home_slot(capacity, key);
    if (wants_record)
        __builtin_prefetch((char *)entry->bucket +
                           record_offset(capacity, shard->record_bytes, *index));
    if (entry->bucket->keys[*index] == key)
        return &entry->bucket;
    for (struct address_bucket **link = &entry->bucket; *link; link = &(*link)->older)
        if ((*index = search_key_rows(*link, key, key)) < (*link)->capacity)
            return link;
    return NULL;
}

static void set_newest_bucket(struct bucket_entry *entry, struct address_bucket *bucket)
{
    entry->capacity_hint = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    entry->bucket = bucket;
    SCI_KEEP_ORDER_FOR_FORK();
    entry->capacity_hint = (uint64_t)bucket->capacity & CAPACITY_HINT_MASK;
}

/* Gives an entry whose bucket is NULL or full room for one more record. Returns its new bucket, or
 * NULL. */
static struct address_bucket *grow_bucket(struct bucket_entry *entry, sc_pool *pool,
                                          size_t record_bytes, sc_status *failure)
{
    struct address_bucket *old = entry->bucket;
    size_t fixed_bytes = sizeof *old + (KEYS_PER_ROW - 1) * sizeof(address_key);
    size_t slot_bytes = sizeof(address_key) + record_bytes;
    size_t size = sci_pool_round_up(fixed_bytes + (old ? old->capacity + 1U : 1) * slot_bytes);
    struct address_bucket *fresh = sci_pool_allocate(pool, size, failure);
    if (!fresh)
        return NULL;
    fresh->capacity = (uint16_t)((size - fixed_bytes) / slot_bytes);
    fresh->record_bytes = (uint16_t)record_bytes;
    bool moves = old && !old->is_pinned;
    fresh->older = moves ? old->older : old;
    for (size_t index = 0; moves && index < old->capacity; index++)
        add_to_bucket(fresh, old->keys[index], bucket_record(old, index));
    set_newest_bucket(entry, fresh);
    if (moves)
        sc_pool_free(pool, old);
    return fresh;
}

/* ---- The table ---- */

static struct bucket_entry *home_entry(struct sci_bucket_table *table, uintptr_t label)
{
    /* A product spreads neighbouring labels evenly, but crowds some strides into a few runs of
     * entries. So each group of neighbours is also moved by an amount that is well mixed. */
    enum { NEIGHBOUR_BITS = 5 };
    uint64_t group = (label - 1) >> NEIGHBOUR_BITS, mixed = group * SCI_GOLDEN_RATIO;
    uint64_t fraction = sci_hash_index((mixed ^ mixed >> 32) + label, 32);
    return &table->entries[fraction * table->capacity >> 32];
}

static struct bucket_entry *next_entry(struct sci_bucket_table *table, struct bucket_entry *entry)
{
    return ++entry == table->entries + table->capacity ? table->entries : entry;
}

/* Returns the entry that has `label`, or else the empty one where it belongs. */
SCI_INLINE struct bucket_entry *probe_entries(struct sci_bucket_table *table, uintptr_t label)
{
    struct bucket_entry *entry = home_entry(table, label);
    while (entry->label != label && entry->label)
        entry = next_entry(table, entry);
    return entry;
}

SCI_INLINE struct bucket_entry *find_entry(struct sci_address_shard *shard, uintptr_t label)
{
    SCI_ASSERT(sci_lock_is_held(&shard->lock));
    struct bucket_entry *entry = shard->table ? probe_entries(shard->table, label) : NULL;
    return entry && entry->label ? entry : NULL;
}

/* Empties `hole`, moving back each later entry that a probe would no longer reach.
 * Starting again from table->hole repeats at most the last move, which does no harm. */
static void close_table_hole(struct sci_bucket_table *table, struct bucket_entry *hole)
{
    table->hole = hole;
    SCI_KEEP_ORDER_FOR_FORK();
    for (struct bucket_entry *entry = hole; (entry = next_entry(table, entry))->label;) {
        /* Distances wrap round, as unsigned numbers do. */
        uintptr_t from_home = (uintptr_t)entry - (uintptr_t)home_entry(table, entry->label);
        if (from_home < (uintptr_t)entry - (uintptr_t)hole)
            continue;
        *hole = *entry;
        SCI_KEEP_ORDER_FOR_FORK();
        table->hole = hole = entry;
        SCI_KEEP_ORDER_FOR_FORK();
    }
    hole->label = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    table->hole = NULL;
    table->count--;
}

/* Takes an entry's only bucket, which is empty. Returns whether it is kept. */
static bool keep_as_spare(struct sci_address_shard *shard, const sc_pool *pool,
                          struct address_bucket *bucket)
{
    enum { POOL_PARTS = 128 * 64 }; /* For all of a map's 64 shards, a 128th. */
    size_t spare_bytes = shard->spare_bytes + bucket_bytes(bucket);
    /* A search would have to step through the spares of an ordered map. */
    if (!shard->keeps_spares || shard->is_ordered || spare_bytes > pool->max_bytes / POOL_PARTS)
        return false;
    shard->spare_bytes = spare_bytes;
    bucket->is_pinned = false;
    bucket->is_spare = true;
    return true;
}

void sci_shard_drop_spares(struct sci_address_shard *shard, sc_pool *pool)
{
    shard->keeps_spares = false;
    for (size_t i = 0; shard->spare_bytes > 0 && i < shard->table->capacity; i++) {
        struct bucket_entry *entry = &shard->table->entries[i];
        while (entry->label && entry->bucket->is_spare) {
            struct address_bucket *spare = entry->bucket;
            close_table_hole(shard->table, entry);
            shard->spare_bytes -= bucket_bytes(spare);
            sc_pool_free(pool, spare);
        }
    }
}

static bool grow_bucket_table(struct sci_address_shard *shard, sc_pool *pool, sc_status *failure)
{
    struct sci_bucket_table *old = shard->table;
    size_t size =
        sci_pool_round_up(sizeof *old + (old ? old->capacity + 2 : 8) * sizeof *old->entries);
    struct sci_bucket_table *fresh = sci_pool_allocate(pool, size, failure);
    if (!fresh)
        return false;
    fresh->capacity = (uint32_t)((size - sizeof *fresh) / sizeof *fresh->entries);
    for (size_t i = 0; old && i < old->capacity; i++) {
        if (old->entries[i].label) {
            *probe_entries(fresh, old->entries[i].label) = old->entries[i];
            fresh->count++;
        }
    }
    SCI_KEEP_ORDER_FOR_FORK();
    shard->table = fresh;
    sc_pool_free(pool, old);
    return true;
}

/* Returns a bucket with room for the entry `label`, whose newest is full or missing, or NULL. */
static struct address_bucket *make_bucket_room(struct sci_address_shard *shard, sc_pool *pool,
                                               uintptr_t label, size_t record_bytes,
                                               sc_status *failure)
{
    struct bucket_entry *entry = find_entry(shard, label);
    if (entry) {
        for (struct address_bucket *bucket = entry->bucket; bucket; bucket = bucket->older)
            if (bucket->count < bucket->capacity)
                return bucket;
        return grow_bucket(entry, pool, record_bytes, failure);
    }
    shard->keeps_spares = shard->keeps_spares || label == shard->last_freed_label;
    bool is_full = !shard->table || shard->table->count >= shard->table->capacity / 2;
    if (is_full && shard->spare_bytes > 0) {
        sci_shard_drop_spares(shard, pool);
        /* It must gain enough room to pay for that pass. */
        is_full = shard->table->count >= shard->table->capacity / 8 * 3;
    }
    if (is_full && !grow_bucket_table(shard, pool, failure))
        return NULL;
    entry = probe_entries(shard->table, label);
    entry->bucket = NULL;
    shard->record_bytes = (uint16_t)record_bytes;
    if (!grow_bucket(entry, pool, record_bytes, failure))
        return NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    entry->label = label & UINT64_MAX >> CAPACITY_HINT_BITS;
    shard->table->count++;
    return entry->bucket;
}

/* ---- Single records ---- */

static void add_to_shard_count(struct sci_address_shard *shard, ptrdiff_t change)
{
    size_t count = atomic_load_explicit(&shard->count, memory_order_relaxed);
    atomic_store_explicit(&shard->count, count + (size_t)change, memory_order_relaxed);
}

void *sci_shard_find(struct sci_address_shard *shard, uintptr_t address)
{
    struct bucket_entry *entry = find_entry(shard, bucket_label_for(address));
    size_t index;
    struct address_bucket **link =
        entry ? find_key_in_chain(shard, entry, address_key_for(address), true, &index) : NULL;
    return link ? bucket_record(*link, index) : NULL;
}

/* Returns the greatest key that is not above `limit`, or NO_ADDRESS_KEY. */
static address_key greatest_key_within(const struct address_bucket *bucket, address_key limit)
{
    key_row greatest = {0};
    for (; bucket; bucket = bucket->older) {
        for (size_t index = 0; index < bucket->capacity; index += KEYS_PER_ROW) {
            key_row row;
            sci_copy(&row, bucket->keys + index, sizeof row);
            key_row is_better = (key_row)((row <= limit) & (row > greatest));
            greatest = (row & is_better) | (greatest & ~is_better);
        }
    }
    address_key key = NO_ADDRESS_KEY;
    for (size_t i = 0; i < KEYS_PER_ROW; i++)
        key = SCI_MAX(key, greatest[i]);
    return key;
}

void *sci_shard_find_at_or_below(struct sci_address_shard *shard, uintptr_t *address)
{
    struct bucket_entry *entry = find_entry(shard, bucket_label_for(*address));
    address_key key = greatest_key_within(entry ? entry->bucket : NULL, address_key_for(*address));
    if (key == NO_ADDRESS_KEY)
        return NULL;
    *address = address_from_key(bucket_label_for(*address), key);
    return sci_shard_find(shard, *address);
}

bool sci_shard_has_bucket(struct sci_address_shard *shard, uintptr_t number)
{
    return find_entry(shard, number + 1);
}

sc_status sci_shard_add(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                        const void *record, size_t record_bytes, void **pinned)
{
    uintptr_t label = bucket_label_for(address);
    address_key key = address_key_for(address);
    struct bucket_entry *entry = find_entry(shard, label);
    size_t index;
    struct address_bucket **link =
        entry ? find_key_in_chain(shard, entry, key, true, &index) : NULL;
    struct address_bucket *bucket = link ? *link : entry ? entry->bucket : NULL;
    if (!link) {
        sc_status failure;
        if (SCI_UNLIKELY(!bucket || bucket->count == bucket->capacity) &&
            !(bucket = make_bucket_room(shard, pool, label, record_bytes, &failure)))
            return failure;
        if (SCI_UNLIKELY(bucket->is_spare)) {
            bucket->is_spare = false;
            shard->spare_bytes -= bucket_bytes(bucket);
        }
        index = add_to_bucket(bucket, key, record);
        add_to_shard_count(shard, 1);
    }
    if (pinned) {
        bucket->is_pinned = true;
        *pinned = bucket_record(bucket, index);
    }
    return link ? SC_ALREADY_EXISTS : SC_OK;
}

bool sci_shard_remove(struct sci_address_shard *shard, sc_pool *pool, uintptr_t address,
                      void *record)
{
    struct bucket_entry *entry = find_entry(shard, bucket_label_for(address));
    size_t index;
    struct address_bucket **link =
        entry ? find_key_in_chain(shard, entry, address_key_for(address), record != NULL, &index)
              : NULL;
    if (!link)
        return false;
    struct address_bucket *bucket = *link;
    if (record)
        sci_copy_record(record, bucket_record(bucket, index), bucket->record_bytes);
    bucket->keys[index] = NO_ADDRESS_KEY;
    add_to_shard_count(shard, -1);
    if (--bucket->count > 0)
        return true;
    bool is_only = bucket == entry->bucket && !bucket->older;
    if (is_only && keep_as_spare(shard, pool, bucket))
        return true;
    shard->last_freed_label = entry->label;
    if (is_only)
        close_table_hole(shard->table, entry);
    else if (bucket == entry->bucket)
        set_newest_bucket(entry, bucket->older);
    else
        *link = bucket->older;
    sc_pool_free(pool, bucket);
    return true;
}

/* ---- The whole shard ---- */

bool sci_shard_next_bucket(struct sci_address_shard *shard, size_t *index, uintptr_t *number)
{
    while (shard->table && *index < shard->table->capacity) {
        uintptr_t label = shard->table->entries[(*index)++].label;
        if (label) {
            *number = label - 1;
            return true;
        }
    }
    return false;
}

/* A copy holds each bucket whole, after one of these. */
struct copied_label {
    _Alignas(struct address_bucket) uintptr_t label;
};

static size_t copied_bucket_bytes(const struct address_bucket *bucket)
{
    return sci_align_up(sizeof(struct copied_label) + bucket_bytes(bucket),
                        _Alignof(struct copied_label));
}

void sci_shard_release_copy(struct sci_shard_copy *copy, sc_pool *pool)
{
    if (copy->is_pooled)
        sc_pool_free(pool, copy->bytes);
    else
        sci_unmap(copy->bytes, copy->room_bytes);
    *copy = (struct sci_shard_copy){0};
}

/* Mapping a small copy would cost more than the walk. But the pool keeps what it is given back, so
 * it serves only copies that are a small part of its bound. */
static bool make_room_for_copy(struct sci_shard_copy *copy, sc_pool *pool, size_t size_bytes)
{
    enum { LARGEST_POOLED_COPY_BYTES = 256 << 10, POOL_PARTS = 256 };
    sci_shard_release_copy(copy, pool);
    bool is_small = size_bytes < SCI_MIN(LARGEST_POOLED_COPY_BYTES, pool->max_bytes / POOL_PARTS);
    size_t room_bytes = is_small ? sci_pool_round_up(size_bytes) : 2 * size_bytes;
    copy->is_pooled = is_small && (copy->bytes = sc_pool_allocate(pool, room_bytes));
    if (!copy->is_pooled)
        copy->bytes = sci_map(room_bytes);
    copy->room_bytes = copy->bytes ? room_bytes : 0;
    return copy->bytes;
}

sc_status sci_shard_copy(struct sci_address_shard *shard, sc_pool *pool,
                         struct sci_shard_copy *copy)
{
    size_t size_bytes = 0;
    for (size_t i = 0; shard->table && i < shard->table->capacity; i++)
        for (struct bucket_entry entry = shard->table->entries[i]; entry.label && entry.bucket;
             entry.bucket = entry.bucket->older)
            size_bytes += copied_bucket_bytes(entry.bucket);
    copy->size_bytes = 0;
    if (size_bytes == 0)
        return SC_OK;
    if (size_bytes > copy->room_bytes && !make_room_for_copy(copy, pool, size_bytes))
        return SC_NO_MEMORY;
    copy->size_bytes = size_bytes;
    char *end = copy->bytes;
    for (size_t i = 0; i < shard->table->capacity; i++) {
        for (struct bucket_entry entry = shard->table->entries[i]; entry.label && entry.bucket;
             entry.bucket = entry.bucket->older) {
            struct copied_label *copied = (struct copied_label *)end;
            copied->label = entry.label;
            sci_copy(copied + 1, entry.bucket, bucket_bytes(entry.bucket));
            end += copied_bucket_bytes(entry.bucket);
        }
    }
    return SC_OK;
}

bool sci_shard_visit_copy(const struct sci_shard_copy *copy, sc_address_visitor *visit,
                          void *context)
{
    uint64_t aligned[SC_ADDRESS_MAP_MAX_RECORD_BYTES / sizeof(uint64_t)];
    for (size_t offset = 0; offset < copy->size_bytes;) {
        const struct copied_label *copied = (const void *)(copy->bytes + offset);
        const struct address_bucket *bucket = (const void *)(copied + 1);
        const char *record = bucket_record(bucket, 0);
        for (size_t index = 0; index < bucket->capacity; index++, record += bucket->record_bytes) {
            if (bucket->keys[index] == NO_ADDRESS_KEY)
                continue;
            const void *shown = (uintptr_t)record % sizeof *aligned == 0
                                    ? record
                                    : sci_copy(aligned, record, bucket->record_bytes);
            if (!visit(context, address_from_key(copied->label, bucket->keys[index]), shown))
                return false;
        }
        offset += copied_bucket_bytes(bucket);
    }
    return true;
}

/* Finishes a removal that a fork cut short, and counts everything again. */
void sci_shard_repair(struct sci_address_shard *shard)
{
    struct sci_bucket_table *table = shard->table;
    if (!table)
        return;
    if (table->hole)
        close_table_hole(table, table->hole);
    size_t record_count = table->count = 0;
    shard->spare_bytes = 0;
    for (size_t i = 0; i < table->capacity; i++) {
        if (!table->entries[i].label)
            continue;
        table->count++;
        for (struct address_bucket *bucket = table->entries[i].bucket; bucket;
             bucket = bucket->older) {
            bucket->count = 0;
            for (size_t index = 0; index < bucket->capacity; index++)
                if (bucket->keys[index] != NO_ADDRESS_KEY)
                    bucket->count++;
            record_count += bucket->count;
            bucket->is_spare = bucket->is_spare && bucket->count == 0;
            shard->spare_bytes += bucket->is_spare ? bucket_bytes(bucket) : 0;
        }
    }
    atomic_store_explicit(&shard->count, record_count, memory_order_relaxed);
}
