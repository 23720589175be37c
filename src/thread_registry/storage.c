/* A registry's memory: records in chunks that never move, and tables that double.
 * The indexes follow the number of keys, not of records, so they usually stay in the cache. Room
 * for a thread's keys is made as it is added, so starting it cannot run out of memory. */
#include "base/bytes.h"
#include "base/memory.h"
#include "thread_registry/state.h"

enum { FIRST_THREAD_INDEX_BITS = 8, FIRST_CHUNK_CAPACITY = 128 };

SCI_COLD sc_status sci_registry_map(const sc_registry *settings, struct sci_registry **mapped)
{
    if (settings->payload_bytes > SC_MAX_THREAD_PAYLOAD_BYTES)
        return SC_INVALID_ARGUMENT;
    struct sci_registry *state = sci_map(sizeof *state);
    if (!state)
        return SC_NO_MEMORY;
    size_t max_ended = settings->max_ended ? settings->max_ended : SC_DEFAULT_MAX_ENDED;
    state->settings =
        (sc_registry)SC_REGISTRY(SCI_MIN(max_ended, SCI_MAX_THREAD_SLOTS / 2),
                                 settings->payload_bytes, settings->on_event, settings->context);
    state->record_bytes = sizeof(struct sci_thread_record) +
                          sci_align_up(settings->payload_bytes, SCI_CACHE_LINE_BYTES);
    state->ended_tail = &state->oldest_ended;
    *mapped = state;
    return SC_OK;
}

SCI_COLD void sci_registry_unmap(struct sci_registry *state)
{
    struct sci_thread_tables *tables = state->tables;
    for (uint32_t slot = 0; slot < state->slot_count; slot += SCI_RECORDS_PER_CHUNK)
        sci_unmap(tables->chunks[slot / SCI_RECORDS_PER_CHUNK],
                  SCI_RECORDS_PER_CHUNK * state->record_bytes);
    while (tables) {
        struct sci_thread_tables *outgrown = tables->outgrown;
        sci_unmap(tables, tables->size_bytes);
        tables = outgrown;
    }
    sci_unmap(state, sizeof *state);
}

SCI_COLD static sc_status grow_thread_tables(struct sci_registry *state, uint32_t chunk_count,
                                             unsigned index_bits)
{
    struct sci_thread_tables *old = state->tables;
    size_t cell_count = (size_t)1 << index_bits;
    size_t size_bytes = sizeof *old + chunk_count * sizeof *old->chunks +
                        SCI_THREAD_KEY_COUNT * cell_count * sizeof(uint32_t);
    struct sci_thread_tables *tables = sci_map(size_bytes);
    if (!tables)
        return SC_NO_MEMORY;
    tables->outgrown = old;
    tables->size_bytes = size_bytes;
    tables->chunk_capacity = chunk_count;
    tables->index_bits = index_bits;
    if (old)
        sci_copy(tables->chunks, old->chunks, old->chunk_capacity * sizeof *old->chunks);

    for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++)
        tables->cells[key] = (_Atomic uint32_t *)&tables->chunks[chunk_count] + key * cell_count;
    sci_registry_index_all(state, tables);
    /* Release: pairs with the loads in sci_registry_record and sci_registry_look_up. */
    atomic_store_explicit(&state->tables, tables, memory_order_release);
    return SC_OK;
}

sc_status sci_registry_reserve_keys(struct sci_registry *state)
{
    struct sci_thread_tables *tables = state->tables;
    if (!tables)
        return grow_thread_tables(state, FIRST_CHUNK_CAPACITY, FIRST_THREAD_INDEX_BITS);
    /* Any thread that has not ended may yet be given a key. */
    uint64_t most_keys =
        SCI_MAX(tables->key_counts[SCI_BY_OS_ID], tables->key_counts[SCI_BY_USER_ID]) +
        state->tallies[SCI_CREATED_TALLY] + state->tallies[SCI_RUNNING_TALLY];
    if (SCI_MIN(most_keys, state->slot_count) < UINT32_C(1) << (tables->index_bits - 1))
        return SC_OK;
    return grow_thread_tables(state, tables->chunk_capacity, tables->index_bits + 1);
}

SCI_COLD static sc_status add_record_chunk(struct sci_registry *state, uint32_t slot_count)
{
    if (slot_count == SCI_MAX_THREAD_SLOTS)
        return SC_LIMIT_REACHED;
    struct sci_thread_tables *tables = state->tables;
    if (slot_count == tables->chunk_capacity * SCI_RECORDS_PER_CHUNK &&
        grow_thread_tables(state, 2 * tables->chunk_capacity, tables->index_bits) != SC_OK)
        return SC_NO_MEMORY;
    char *chunk = sci_map(SCI_RECORDS_PER_CHUNK * state->record_bytes);
    if (!chunk)
        return SC_NO_MEMORY;
    tables = state->tables;
    tables->chunks[slot_count / SCI_RECORDS_PER_CHUNK] = chunk;
    return SC_OK;
}

static struct sci_thread_record *take_spare_record(struct sci_registry *state)
{
    struct sci_thread_record *record = state->spare;
    /* Acquire: pairs with sci_registry_give_back_record, so the last callback is over. */
    if (!record && state->settings.on_event)
        record = atomic_exchange_explicit(&state->released, NULL, memory_order_acquire);
    if (record)
        state->spare = record->next;
    return record;
}

void sci_registry_give_back_record(struct sci_registry *state, struct sci_thread_record *record)
{
    /* Release: pairs with take_spare_record. The loads are relaxed: only an address is used. */
    record->next = atomic_load_explicit(&state->released, memory_order_relaxed);
    while (!atomic_compare_exchange_weak_explicit(&state->released, &record->next, record,
                                                  memory_order_release, memory_order_relaxed))
        continue;
}

__attribute__((flatten)) sc_status sci_registry_take_record(struct sci_registry *state,
                                                            struct sci_thread_record **taken,
                                                            sc_thread_id *id)
{
    if (state->next_number == SCI_MAX_THREAD_NUMBERS)
        return SC_LIMIT_REACHED;
    sc_status status = sci_registry_reserve_keys(state);
    if (status != SC_OK)
        return status;
    uint32_t slot = state->slot_count;
    struct sci_thread_record *record = take_spare_record(state);
    if (!record && slot % SCI_RECORDS_PER_CHUNK == 0 &&
        (status = add_record_chunk(state, slot)) != SC_OK)
        return status;
    /* Before the slot is counted, so that a fork between the two leaves no number below its slot.
     */
    uint64_t number = ++state->next_number;
    if (record) {
        slot = sci_thread_slot(record->entry.info.id);
        sci_race_acquire(record);
        if (state->settings.payload_bytes)
            sci_fill(record + 1, 0, state->settings.payload_bytes);
    } else {
        /* Release: pairs with the load in sci_registry_record, so the chunk is visible. */
        atomic_store_explicit(&state->slot_count, slot + 1, memory_order_release);
        record = sci_registry_record(state, slot);
    }
    *taken = record;
    *id = number << SCI_THREAD_SLOT_BITS | slot;
    return SC_OK;
}
