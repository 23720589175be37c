/* A registry's records: their memory, and the commits that change them. store.h has the protocol.
 * Records live in chunks that never move. */
#include "thread_registry/store.h"

#include "base/assert.h"
#include "base/memory.h"

#define MAX_THREAD_NUMBERS ((UINT64_C(1) << (64 - SCI_THREAD_SLOT_BITS)) - 1)

enum {
    FIRST_CHUNK_CAPACITY = 128,
    FIRST_KEY_CELL_BITS = 8,
    /* Each try may cost a system call. A new index is always there to fall back on. */
    SPARE_INDEX_TRIES = 8
};

_Static_assert(offsetof(struct sci_thread_entry, info.name) % sizeof(uint64_t) == 0,
               "it is copied by words");

/* ---- Lists. One store changes the chain of `next`, so that chain is whole at every step. ---- */

static void empty_record_list(struct sci_link *list)
{
    list->previous = list;
    SCI_REGISTRY_STORE(list->next, list);
}

static void append_link(struct sci_link *list, struct sci_link *link)
{
    link->previous = list->previous;
    SCI_REGISTRY_STORE(link->next, list);
    SCI_REGISTRY_STORE(list->previous->next, link);
    list->previous = link;
}

static void remove_link(struct sci_link *link)
{
    struct sci_link *next = SCI_REGISTRY_LOAD(link->next);
    SCI_REGISTRY_STORE(link->previous->next, next);
    next->previous = link->previous;
    SCI_REGISTRY_STORE(link->next, NULL);
}

/* Returns NULL for the states of a live thread. */
static struct sci_link *list_for_state(struct sci_registry *state, sc_thread_state thread_state)
{
    if (sci_thread_is_live(thread_state))
        return NULL;
    if (thread_state == SCI_THREAD_VACANT)
        return &state->vacant;
    return thread_state == SC_THREAD_FINISHED ? &state->joinable : &state->settled;
}

/* ---- Memory ---- */

static size_t thread_tables_bytes(size_t chunk_capacity, unsigned cell_bits)
{
    return sizeof(struct sci_thread_tables) + chunk_capacity * sizeof(char *) +
           (SCI_THREAD_KEY_COUNT * sizeof(uint32_t) << cell_bits);
}

static bool grow_thread_tables(struct sci_registry *state, size_t chunk_capacity,
                               unsigned cell_bits)
{
    struct sci_thread_tables *old = state->tables;
    struct sci_thread_tables *tables = sci_map(thread_tables_bytes(chunk_capacity, cell_bits));
    if (!tables)
        return false;
    tables->outgrown = old;
    tables->chunk_capacity = chunk_capacity;
    tables->cell_bits = cell_bits;
    if (old)
        sci_copy(tables->chunks, old->chunks, old->chunk_capacity * sizeof *old->chunks);
    for (size_t key = 0; key < SCI_THREAD_KEY_COUNT; key++)
        tables->cells[key] =
            (_Atomic uint32_t *)&tables->chunks[chunk_capacity] + (key << cell_bits);
    sci_registry_add_all_keys(state, tables);
    SCI_REGISTRY_STORE(state->tables, tables);
    return true;
}

sc_status sci_registry_map(const sc_registry *settings, struct sci_registry **mapped)
{
    if (settings->payload_bytes > SC_MAX_THREAD_PAYLOAD_BYTES)
        return SC_INVALID_ARGUMENT;
    struct sci_registry *state = sci_map(sizeof *state);
    if (!state || !grow_thread_tables(state, FIRST_CHUNK_CAPACITY, FIRST_KEY_CELL_BITS)) {
        sci_unmap(state, sizeof *state);
        return SC_NO_MEMORY;
    }
    size_t max_ended = settings->max_ended ? settings->max_ended : SC_DEFAULT_MAX_ENDED;
    state->settings =
        (sc_registry)SC_REGISTRY(SCI_MIN(max_ended, SCI_MAX_THREAD_SLOTS / 2),
                                 settings->payload_bytes, settings->on_event, settings->context);
    state->record_bytes = sizeof(struct sci_thread_record) +
                          sci_align_up(settings->payload_bytes, SCI_CACHE_LINE_BYTES);
    empty_record_list(&state->on_record);
    empty_record_list(&state->joinable);
    empty_record_list(&state->settled);
    empty_record_list(&state->vacant);
    empty_record_list(&state->spare_indexes);
    *mapped = state;
    return SC_OK;
}

void sci_registry_unmap(struct sci_registry *state)
{
    struct sci_thread_tables *tables = state->tables;
    for (uint32_t slot = 0; slot < state->slot_count; slot += SCI_RECORDS_PER_CHUNK)
        sci_unmap(tables->chunks[slot / SCI_RECORDS_PER_CHUNK],
                  SCI_RECORDS_PER_CHUNK * state->record_bytes);
    while (tables) {
        struct sci_thread_tables *outgrown = tables->outgrown;
        sci_unmap(tables, thread_tables_bytes(tables->chunk_capacity, tables->cell_bits));
        tables = outgrown;
    }
    sci_unmap(state, sizeof *state);
}

/* Room is made as a thread is added, so that no later change can run out of memory. */
static bool may_have_keys(const struct sci_thread_entry *entry)
{
    sc_thread_state state = entry->info.state;
    return state != SCI_THREAD_VACANT && (state <= SC_THREAD_FINISHED || entry->owner);
}

static bool make_room_for_keys(struct sci_registry *state)
{
    const struct sci_thread_tables *tables = state->tables;
    return state->keyed_count < UINT32_C(1) << (tables->cell_bits - 1) ||
           grow_thread_tables(state, tables->chunk_capacity, tables->cell_bits + 1);
}

static sc_status make_room_for_slot(struct sci_registry *state)
{
    const struct sci_thread_tables *tables = state->tables;
    uint32_t slot = state->slot_count;
    if (slot % SCI_RECORDS_PER_CHUNK != 0)
        return SC_OK;
    if (slot == SCI_MAX_THREAD_SLOTS)
        return SC_LIMIT_REACHED;
    if (slot / SCI_RECORDS_PER_CHUNK == tables->chunk_capacity &&
        !grow_thread_tables(state, 2 * tables->chunk_capacity, tables->cell_bits))
        return SC_NO_MEMORY;
    char *chunk = sci_map(SCI_RECORDS_PER_CHUNK * state->record_bytes);
    state->tables->chunks[slot / SCI_RECORDS_PER_CHUNK] = chunk;
    return chunk ? SC_OK : SC_NO_MEMORY;
}

static struct sci_thread_record *add_thread_slot(struct sci_registry *state)
{
    uint32_t slot = state->slot_count;
    SCI_REGISTRY_STORE(state->slot_count, slot + 1);
    struct sci_thread_record *record = sci_registry_record(state, slot);
    record->slot = slot;
    append_link(&state->vacant, &record->by_state);
    return record;
}

/* ---- Reuse of records and indexes ---- */

bool sci_record_is_callers(const struct sci_thread_record *record)
{
    struct sci_thread *self = record->entry.owner ? sci_thread_self() : NULL;
    return self && self->serial == record->entry.owner;
}

bool sci_record_owner_is_gone(const struct sci_thread_record *record)
{
    return record->entry.owner && !sci_record_is_callers(record) &&
           sci_thread_is_gone(record->owner_state, record->entry.owner);
}

static bool callbacks_are_over(struct sci_thread_record *record)
{
    /* Acquire: pairs with the updates in sci_change_run_callbacks. */
    bool are_over = atomic_load_explicit(&record->pending_events, memory_order_acquire) == 0;
    sci_race_acquire(&record->pending_events);
    return are_over;
}

static struct sci_thread_record *find_vacant_record(struct sci_registry *state)
{
    for (struct sci_link *link = state->vacant.next; link != &state->vacant; link = link->next)
        if (callbacks_are_over(SCI_RECORD_OF(link, by_state)))
            return SCI_RECORD_OF(link, by_state);
    return NULL;
}

/* A finished thread uses its index in its callbacks, and in the destructors that come later. */
static bool index_is_unused(struct sci_thread_record *record)
{
    sc_thread_state state = record->entry.info.state;
    bool may_run = record->entry.owner && state != SC_THREAD_JOINED && state != SCI_THREAD_VACANT;
    return callbacks_are_over(record) && (!may_run || sci_record_owner_is_gone(record));
}

static uint64_t take_index_of(struct sci_thread_record *record)
{
    remove_link(&record->by_spare_index);
    return record->entry.info.index;
}

static uint64_t take_thread_index(struct sci_registry *state, struct sci_thread_record *vacant)
{
    if (vacant->by_spare_index.next)
        return take_index_of(vacant);
    struct sci_link *list = &state->spare_indexes, *last = list->previous, *link = list;
    for (unsigned tries = 0; tries < SPARE_INDEX_TRIES && link != last; tries++) {
        link = list->next;
        if (index_is_unused(SCI_RECORD_OF(link, by_spare_index)))
            return take_index_of(SCI_RECORD_OF(link, by_spare_index));
        remove_link(link);
        append_link(list, link);
    }
    return state->index_count++;
}

sc_status sci_registry_take_record(struct sci_registry *state, struct sci_thread_record **taken,
                                   sc_thread_info *info)
{
    if (state->number_count == MAX_THREAD_NUMBERS)
        return SC_LIMIT_REACHED;
    if (!make_room_for_keys(state))
        return SC_NO_MEMORY;
    struct sci_thread_record *record = find_vacant_record(state);
    sc_status status = record ? SC_OK : make_room_for_slot(state);
    if (status != SC_OK)
        return status;
    if (!record)
        record = add_thread_slot(state);
    else if (state->settings.payload_bytes)
        sci_fill(record + 1, 0, state->settings.payload_bytes);
    info->id = ++state->number_count << SCI_THREAD_SLOT_BITS | record->slot;
    info->index = take_thread_index(state, record);
    *taken = record;
    return SC_OK;
}

void sci_registry_forget_vacant_records(struct sci_registry *state)
{
    empty_record_list(&state->vacant);
}

/* ---- Commits ---- */

SCI_INLINE void store_shared_words(_Atomic uint64_t *words, const void *source, size_t size_bytes)
{
#pragma GCC unroll 32
    for (size_t i = 0; i < size_bytes / sizeof *words; i++) {
        uint64_t word;
        sci_copy(&word, (const char *)source + i * sizeof word, sizeof word);
        SCI_REGISTRY_STORE(words[i], word);
    }
}

/* The counterpart of sci_load_entry. */
SCI_INLINE void store_thread_entry(_Atomic uint64_t *words, const struct sci_thread_entry *entry)
{
    store_shared_words(words, entry, offsetof(struct sci_thread_entry, info.name));
    words += SCI_ENTRY_WORD(info.name);
    const char *part = entry->info.name;
    do {
        store_shared_words(words++, part, sizeof *words);
        part += sizeof *words;
    } while (part[-1]);
}

static uint64_t *count_for_state(sc_thread_counts *counts, sc_thread_state state)
{
    if (sci_thread_is_live(state))
        return state == SC_THREAD_CREATED ? &counts->created : &counts->running;
    return state == SCI_THREAD_VACANT ? &counts->dropped : &counts->ended;
}

static void count_state_change(sc_thread_counts *counts, sc_thread_state from, sc_thread_state to)
{
    if (from == SCI_THREAD_VACANT)
        counts->total++;
    else
        --*count_for_state(counts, from);
    bool is_withdrawal = from == SC_THREAD_CREATED && to == SCI_THREAD_VACANT;
    if (is_withdrawal)
        counts->total--;
    else
        ++*count_for_state(counts, to);
    counts->peak_running = SCI_MAX(counts->peak_running, counts->running);
}

static void publish_entry(struct sci_registry *state, struct sci_thread_record *record,
                          const struct sci_thread_entry *entry)
{
    uint32_t sequence = SCI_REGISTRY_LOAD(state->sequence) + 1;
    struct sci_thread_commit *commit = &state->commits[sequence & 1];
    SCI_REGISTRY_STORE(commit->record, record);
    store_shared_words(commit->counts, &state->counts, sizeof state->counts);
    store_thread_entry(commit->entry, entry);

    uint32_t version = SCI_REGISTRY_LOAD(record->version) | 1;
    SCI_REGISTRY_STORE(record->version, version);
    SCI_REGISTRY_STORE(state->sequence, sequence);
    store_thread_entry(record->words, entry);
    SCI_REGISTRY_STORE(record->version, version + 1);
}

/* Enters a key that the record has only in its new entry. Returns the one that it loses, or 0. */
static inline uint64_t add_gained_key(struct sci_registry *state,
                                      const struct sci_thread_record *record,
                                      const struct sci_thread_entry *entry, enum sci_thread_key key)
{
    uint64_t before = sci_thread_key_of(&record->entry, key), after = sci_thread_key_of(entry, key);
    if (after != 0 && after != before)
        sci_registry_add_key(state->tables, key, after, record->slot);
    return after != before ? before : 0;
}

/* Readers check what they find in a key table or on `on_record` against its record. So it is added
 * there before the change takes effect, and removed afterwards. */
void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry)
{
    sc_thread_state from = record->entry.info.state, to = entry->info.state;
    SCI_ASSERT(from != SCI_THREAD_VACANT || to == SC_THREAD_CREATED);
    uint64_t lost_os_id = add_gained_key(state, record, entry, SCI_BY_OS_ID);
    uint64_t lost_user_id = add_gained_key(state, record, entry, SCI_BY_USER_ID);
    if (from == SCI_THREAD_VACANT)
        append_link(&state->on_record, &record->by_age);

    state->keyed_count += may_have_keys(entry) - may_have_keys(&record->entry);
    count_state_change(&state->counts, from, to);
    publish_entry(state, record, entry);

    if (lost_os_id)
        sci_registry_remove_key(state, SCI_BY_OS_ID, lost_os_id, record->slot);
    if (lost_user_id)
        sci_registry_remove_key(state, SCI_BY_USER_ID, lost_user_id, record->slot);
    if (from == to)
        return;
    if (to == SCI_THREAD_VACANT)
        remove_link(&record->by_age);
    if (!sci_thread_is_live(from))
        remove_link(&record->by_state);
    if (!sci_thread_is_live(to))
        append_link(list_for_state(state, to), &record->by_state);
    if (sci_thread_is_live(from) && !sci_thread_is_live(to))
        append_link(&state->spare_indexes, &record->by_spare_index);
}

sci_thread_serial sci_registry_read_during_commit(struct sci_registry *state,
                                                  const struct sci_thread_record *record,
                                                  sc_thread_info *info)
{
    sci_thread_serial owner;
    uint32_t sequence;
    do {
        sequence = SCI_REGISTRY_LOAD(state->sequence);
        const struct sci_thread_commit *latest = &state->commits[sequence & 1];
        bool is_in_buffer = SCI_REGISTRY_LOAD(latest->record) == record;
        sci_load_entry(is_in_buffer ? latest->entry : record->words, info, &owner);
    } while (SCI_REGISTRY_LOAD(state->sequence) != sequence);
    return owner;
}

sc_thread_counts sci_registry_read_counts(struct sci_registry *state)
{
    sc_thread_counts counts;
    uint32_t sequence;
    do {
        sequence = SCI_REGISTRY_LOAD(state->sequence);
        sci_load_words(&counts, state->commits[sequence & 1].counts, sizeof counts);
    } while (SCI_REGISTRY_LOAD(state->sequence) != sequence);
    return counts;
}

/* ---- Repair. The last commit and the chain of `on_record` are trusted. The rest is derived. ----
 */

static void redo_last_commit(struct sci_registry *state)
{
    struct sci_thread_commit *latest = &state->commits[state->sequence & 1];
    struct sci_thread_record *record = latest->record;
    for (size_t i = 0; record && i < SCI_ENTRY_WORDS; i++)
        record->words[i] = latest->entry[i];
    state->counts = sci_registry_read_counts(state);
}

static void repair_list_by_age(struct sci_link *list)
{
    struct sci_link *last = list;
    for (struct sci_link *link = list->next; link != list; link = link->next) {
        if (SCI_RECORD_OF(link, by_age)->entry.info.state == SCI_THREAD_VACANT) {
            last->next = link->next;
        } else {
            link->previous = last;
            last = link;
        }
    }
    list->previous = last;
}

/* This forgets the order in which threads ended, and may lose one record or index for good. */
static void rebuild_other_lists(struct sci_registry *state)
{
    empty_record_list(&state->joinable);
    empty_record_list(&state->settled);
    empty_record_list(&state->vacant);
    empty_record_list(&state->spare_indexes);
    state->keyed_count = 0;
    struct sci_thread_record *record;
    for (uint32_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        state->keyed_count += may_have_keys(&record->entry);
        struct sci_link *list = list_for_state(state, record->entry.info.state);
        record->slot = slot;
        if (list)
            append_link(list, &record->by_state);
        if (record->by_spare_index.next)
            append_link(&state->spare_indexes, &record->by_spare_index);
    }
}

void sci_registry_repair(struct sci_registry *state)
{
    redo_last_commit(state);
    repair_list_by_age(&state->on_record);
    rebuild_other_lists(state);
    struct sci_thread_tables *tables = state->tables;
    for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++)
        sci_fill((void *)tables->cells[key], 0, sizeof(uint32_t) << tables->cell_bits);
    sci_registry_add_all_keys(state, tables);
}
