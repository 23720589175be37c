/* One shard's hash table: open addressing with linear probing, and no tombstones.
 * Each slot is an address, or 0, and then its record. At least one slot is always empty.
 *
 * A fork can stop a writer at any instruction, so the order of stores matters even under the lock.
 * After every one of them, sci_table_repair can make the table whole. */
#ifndef SCI_RUNTIME_ADDRESS_TABLE_H
#define SCI_RUNTIME_ADDRESS_TABLE_H

#include "base/bytes.h"

/* Keeps the compiler from moving stores across it. A fork sees a thread as a signal would. */
#define SCI_IN_ORDER() atomic_signal_fence(memory_order_seq_cst)

struct sci_address_table {
    size_t mapped_bytes;
    size_t slot_words;
    uint32_t capacity;
    uint64_t *end;
    uint64_t *hole; /* During a removal, the slot whose contents mean nothing. */
    uint64_t slots[];
};

SCI_INLINE uint64_t *sci_table_home(struct sci_address_table *table, uint64_t address)
{
    /* One product alone crowds some strides of addresses into a few runs of slots. */
    uint64_t mixed = address * UINT64_C(0x9e3779b97f4a7c15);
    uint64_t fraction = sci_hash_index(mixed ^ mixed >> 32, 32);
    return table->slots + (size_t)(fraction * table->capacity >> 32) * table->slot_words;
}

SCI_INLINE uint64_t *sci_table_next(struct sci_address_table *table, uint64_t *slot)
{
    slot += table->slot_words;
    return slot == table->end ? table->slots : slot;
}

/* Returns the slot that holds `address`, or else the empty one where it belongs. */
SCI_INLINE uint64_t *sci_table_probe(struct sci_address_table *table, uint64_t address)
{
    uint64_t *slot = sci_table_home(table, address);
    while (*slot && *slot != address)
        slot = sci_table_next(table, slot);
    return slot;
}

/* Empties `hole`, moving back each later entry that a probe would no longer reach.
 * Starting again from table->hole repeats at most the last move, which does no harm. */
SCI_INLINE void sci_table_close_hole(struct sci_address_table *table, uint64_t *hole)
{
    table->hole = hole;
    SCI_IN_ORDER();
    for (uint64_t *slot = sci_table_next(table, hole); *slot; slot = sci_table_next(table, slot)) {
        /* Distances wrap round, as unsigned numbers do. */
        uintptr_t from_home = (uintptr_t)slot - (uintptr_t)sci_table_home(table, *slot);
        if (from_home < (uintptr_t)slot - (uintptr_t)hole)
            continue;
        sci_copy(hole, slot, table->slot_words * sizeof *slot);
        SCI_IN_ORDER();
        table->hole = hole = slot;
        SCI_IN_ORDER();
    }
    *hole = 0;
    SCI_IN_ORDER();
    table->hole = NULL;
}

/* Finishes a removal that a fork cut short, and returns the number of entries. */
static inline uint32_t sci_table_repair(struct sci_address_table *table)
{
    if (table->hole)
        sci_table_close_hole(table, table->hole);
    uint32_t count = 0;
    for (uint64_t *slot = table->slots; slot != table->end; slot += table->slot_words)
        count += *slot != 0;
    return count;
}

#endif
