/* Finds records by OS id and by user id. These are not base/hash_table.h, because they are read
 * with no lock while they change.
 *
 * A table is probed linearly, and is at most half full. A cell holds a slot plus one, or 0. The key
 * itself is read from the record. Removal copies later cells back over the hole, so every key can
 * be found at each step. Only a reader that a moving cell overtakes can miss it, and that reader
 * sees `cell_moves` change. */
#include "thread_registry/store.h"

static uint32_t key_cell_mask(const struct sci_thread_tables *tables)
{
    return (UINT32_C(1) << tables->cell_bits) - 1;
}

struct sci_thread_record *sci_registry_look_up(struct sci_registry *state, enum sci_thread_key key,
                                               uint64_t value, struct sci_thread_entry *entry)
{
    if (!state || !value)
        return NULL;
    uint32_t moves;
    do {
        moves = SCI_REGISTRY_LOAD(state->cell_moves);
        struct sci_thread_tables *tables = SCI_REGISTRY_LOAD(state->tables);
        uint32_t position = sci_hash_index(value, tables->cell_bits), cell;
        while ((cell = SCI_REGISTRY_LOAD(tables->cells[key][position]))) {
            struct sci_thread_record *record = sci_registry_record(state, cell - 1);
            entry->owner = sci_registry_read(state, record, &entry->info);
            if (sci_thread_key_of(entry, key) == value)
                return record;
            position = (position + 1) & key_cell_mask(tables);
        }
    } while (SCI_REGISTRY_LOAD(state->cell_moves) != moves);
    return NULL;
}

void sci_registry_add_key(struct sci_thread_tables *tables, enum sci_thread_key key, uint64_t value,
                          uint32_t slot)
{
    uint32_t position = sci_hash_index(value, tables->cell_bits);
    while (SCI_REGISTRY_LOAD(tables->cells[key][position]))
        position = (position + 1) & key_cell_mask(tables);
    SCI_REGISTRY_STORE(tables->cells[key][position], slot + 1);
}

void sci_registry_remove_key(struct sci_registry *state, enum sci_thread_key key, uint64_t value,
                             uint32_t slot)
{
    struct sci_thread_tables *tables = SCI_REGISTRY_LOAD(state->tables);
    _Atomic uint32_t *cells = tables->cells[key];
    uint32_t mask = key_cell_mask(tables), hole = sci_hash_index(value, tables->cell_bits), cell;
    while (SCI_REGISTRY_LOAD(cells[hole]) != slot + 1)
        hole = (hole + 1) & mask;
    for (uint32_t next = (hole + 1) & mask; (cell = SCI_REGISTRY_LOAD(cells[next]));
         next = (next + 1) & mask) {
        uint64_t other = sci_thread_key_of(&sci_registry_record(state, cell - 1)->entry, key);
        uint32_t home = sci_hash_index(other, tables->cell_bits);
        bool is_home_after_hole = ((next - home) & mask) < ((next - hole) & mask);
        if (is_home_after_hole)
            continue;
        SCI_REGISTRY_STORE(cells[hole], cell);
        SCI_REGISTRY_STORE(state->cell_moves, state->cell_moves + 1);
        hole = next;
    }
    SCI_REGISTRY_STORE(cells[hole], 0);
}

void sci_registry_add_all_keys(struct sci_registry *state, struct sci_thread_tables *tables)
{
    struct sci_thread_record *record;
    for (uint32_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++) {
            uint64_t value = sci_thread_key_of(&record->entry, key);
            if (value)
                sci_registry_add_key(tables, key, value, slot);
        }
    }
}
