/* Finds records by OS id and by user id, in tables with linear probing that are at most half full.
 * A cell holds a slot plus one, or 0. The key itself is read from the record.
 *
 * Stores release and loads acquire, pairing with each other. Removal copies later cells back over
 * the hole, so every key can be found at each step. Only a reader that a moving cell overtakes can
 * miss it, and that reader sees `index_moves` change. */
#include "thread_registry/state.h"

static uint32_t index_cell(const _Atomic uint32_t *cells, uint32_t position)
{
    return atomic_load_explicit(&cells[position], memory_order_acquire);
}

static uint32_t index_mask(const struct sci_thread_tables *tables)
{
    return (UINT32_C(1) << tables->index_bits) - 1;
}

struct sci_thread_record *sci_registry_look_up(struct sci_registry *state, enum sci_thread_key key,
                                               uint64_t value, struct sci_thread_entry *head)
{
    if (!state || !value)
        return NULL;
    uint32_t moves;
    do {
        moves = atomic_load_explicit(&state->index_moves, memory_order_acquire);
        struct sci_thread_tables *tables =
            atomic_load_explicit(&state->tables, memory_order_acquire);
        if (!tables)
            return NULL;
        uint32_t position = sci_hash_index(value, tables->index_bits), cell;
        while ((cell = index_cell(tables->cells[key], position))) {
            struct sci_thread_record *record = sci_registry_record(state, cell - 1);
            sci_registry_read(state, record, head, SCI_ENTRY_HEAD_WORDS);
            if (sci_thread_key_of(head, key) == value)
                return record;
            position = (position + 1) & index_mask(tables);
        }
    } while (atomic_load_explicit(&state->index_moves, memory_order_acquire) != moves);
    return NULL;
}

void sci_registry_index_add(struct sci_thread_tables *tables, enum sci_thread_key key,
                            uint64_t value, uint32_t slot)
{
    uint32_t position = sci_hash_index(value, tables->index_bits);
    while (index_cell(tables->cells[key], position))
        position = (position + 1) & index_mask(tables);
    atomic_store_explicit(&tables->cells[key][position], slot + 1, memory_order_release);
    tables->key_counts[key]++;
}

void sci_registry_index_remove(struct sci_registry *state, enum sci_thread_key key, uint64_t value,
                               uint32_t slot)
{
    struct sci_thread_tables *tables = atomic_load_explicit(&state->tables, memory_order_acquire);
    _Atomic uint32_t *cells = tables->cells[key];
    uint32_t mask = index_mask(tables), hole = sci_hash_index(value, tables->index_bits), cell;
    while (index_cell(cells, hole) != slot + 1)
        hole = (hole + 1) & mask;
    for (uint32_t next = (hole + 1) & mask; (cell = index_cell(cells, next));
         next = (next + 1) & mask) {
        uint64_t other = sci_thread_key_of(&sci_registry_record(state, cell - 1)->entry, key);
        uint32_t home = sci_hash_index(other, tables->index_bits);
        if (((next - home) & mask) < ((next - hole) & mask))
            continue;
        atomic_store_explicit(&cells[hole], cell, memory_order_release);
        atomic_fetch_add_explicit(&state->index_moves, 1, memory_order_release);
        hole = next;
    }
    atomic_store_explicit(&cells[hole], 0, memory_order_release);
    tables->key_counts[key]--;
}

SCI_COLD void sci_registry_index_all(struct sci_registry *state, struct sci_thread_tables *tables)
{
    struct sci_thread_record *record;
    for (uint32_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++) {
            uint64_t value = sci_thread_key_of(&record->entry, key);
            if (value)
                sci_registry_index_add(tables, key, value, slot);
        }
    }
}
