/* Open addressing with linear probing, at most three quarters full. A removal shifts the rest of
 * its run back, so there are no tombstones. */
#include "base/hash_table.h"

#include "base/bytes.h"
#include "base/memory.h"

struct sci_hash_slot {
    uint64_t key, value;
    bool is_used;
};

enum { FIRST_HASH_TABLE_BITS = 7, MAX_HASH_TABLE_BITS = sizeof(size_t) == 8 ? 32 : 26 };

static size_t hash_slot_count(const struct sci_hash_table *table)
{
    return table->slots ? (size_t)1 << table->bits : 0;
}

/* Returns the slot that has the key, or else the free one where it belongs. */
static struct sci_hash_slot *probe_hash_table(const struct sci_hash_table *table, uint64_t key)
{
    size_t at = sci_hash_index(key, table->bits), mask = hash_slot_count(table) - 1;
    while (table->slots[at].is_used && table->slots[at].key != key)
        at = (at + 1) & mask;
    return &table->slots[at];
}

static bool grow_hash_table(struct sci_hash_table *table)
{
    struct sci_hash_table grown = {.count = table->count,
                                   .bits = table->slots ? table->bits + 1 : FIRST_HASH_TABLE_BITS};
    if (grown.bits > MAX_HASH_TABLE_BITS)
        return false;
    grown.slots = sci_map(sizeof *grown.slots << grown.bits);
    if (!grown.slots)
        return false;
    /* It is zeroed already, but a page that is read before it is written faults twice. */
    sci_fill(grown.slots, 0, sizeof *grown.slots << grown.bits);
    for (size_t at = 0; at < hash_slot_count(table); at++)
        if (table->slots[at].is_used)
            *probe_hash_table(&grown, table->slots[at].key) = table->slots[at];
    sci_hash_table_release(table);
    *table = grown;
    return true;
}

uint64_t *sci_hash_table_find(const struct sci_hash_table *table, uint64_t key)
{
    struct sci_hash_slot *slot = table->slots ? probe_hash_table(table, key) : NULL;
    return slot && slot->is_used ? &slot->value : NULL;
}

uint64_t *sci_hash_table_add(struct sci_hash_table *table, uint64_t key)
{
    uint64_t *value = sci_hash_table_find(table, key);
    if (value)
        return value;
    if (table->count >= hash_slot_count(table) / 4 * 3 && !grow_hash_table(table))
        return NULL;
    struct sci_hash_slot *slot = probe_hash_table(table, key);
    *slot = (struct sci_hash_slot){.key = key, .is_used = true};
    table->count++;
    return &slot->value;
}

void sci_hash_table_remove(struct sci_hash_table *table, uint64_t key)
{
    if (!sci_hash_table_find(table, key))
        return;
    size_t mask = hash_slot_count(table) - 1;
    size_t hole = (size_t)(probe_hash_table(table, key) - table->slots);
    for (size_t at = (hole + 1) & mask; table->slots[at].is_used; at = (at + 1) & mask) {
        size_t home = sci_hash_index(table->slots[at].key, table->bits);
        bool probed_past_hole = ((at - home) & mask) >= ((at - hole) & mask);
        if (probed_past_hole) {
            table->slots[hole] = table->slots[at];
            hole = at;
        }
    }
    table->slots[hole].is_used = false;
    table->count--;
}

size_t sci_hash_table_mapped_bytes(const struct sci_hash_table *table)
{
    return hash_slot_count(table) * sizeof *table->slots;
}

void sci_hash_table_release(struct sci_hash_table *table)
{
    sci_unmap(table->slots, sci_hash_table_mapped_bytes(table));
    *table = (struct sci_hash_table){0};
}

static uint64_t mix_into_hash(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * SCI_GOLDEN_RATIO;
    return hash ^ hash >> 32;
}

uint64_t sci_hash_bytes(const void *bytes, size_t size)
{
    const uint8_t *at = bytes;
    uint64_t hash = size * SCI_GOLDEN_RATIO, word;
    for (; size >= sizeof word; at += sizeof word, size -= sizeof word) {
        sci_copy(&word, at, sizeof word);
        hash = mix_into_hash(hash, word);
    }
    for (word = 0; size > 0; size--)
        word = word << 8 | *at++;
    return mix_into_hash(hash, word);
}
