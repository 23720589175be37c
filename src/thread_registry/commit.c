/* Writes and reads entries and counts by the protocol in state.h.
 *
 * Every store here releases and every load acquires, and they pair with each other: a reader that
 * sees a word of some commit also sees the `version` or `sequence` stored before it, and retries.
 * A retry means that the writer made progress, so a stopped writer never holds a reader up. */
#include "base/bytes.h"
#include "thread_registry/state.h"

#define ENTRY_WORD_OF(member) (offsetof(struct sci_thread_entry, member) / sizeof(uint64_t))

_Static_assert(sizeof(struct sci_thread_entry) % sizeof(uint64_t) == 0, "copied by words");
_Static_assert(ENTRY_WORD_OF(info.id) == SCI_ID_WORD && ENTRY_WORD_OF(info.state) == SCI_STATE_WORD &&
                   ENTRY_WORD_OF(info.kind) == SCI_STATE_WORD &&
                   ENTRY_WORD_OF(info.os_id) == SCI_OS_ID_WORD,
               "reached by their words");

#define COMMIT_LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define COMMIT_STORE(object, value) atomic_store_explicit(&(object), value, memory_order_release)

SCI_INLINE void load_shared_words(void *out, const _Atomic uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t word = COMMIT_LOAD(words[i]);
        sci_copy((char *)out + i * sizeof word, &word, sizeof word);
    }
}

SCI_INLINE void store_shared_words(_Atomic uint64_t *words, const void *source, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        sci_copy(&word, (const char *)source + i * sizeof word, sizeof word);
        COMMIT_STORE(words[i], word);
    }
}

SCI_NOINLINE static void read_under_change(struct sci_registry *state,
                                           const struct sci_thread_record *record,
                                           struct sci_thread_entry *entry, size_t word_count)
{
    uint32_t sequence;
    do {
        sequence = COMMIT_LOAD(state->sequence);
        const struct sci_thread_commit *latest = &state->commits[sequence & 1];
        bool in_buffer = COMMIT_LOAD(latest->record) == record;
        bool is_whole = in_buffer && !COMMIT_LOAD(latest->is_step);
        load_shared_words(entry, is_whole ? latest->entry : record->words, word_count);
        if (in_buffer)
            load_shared_words((uint64_t *)entry + SCI_STATE_WORD, &latest->entry[SCI_STATE_WORD], 2);
    } while (COMMIT_LOAD(state->sequence) != sequence);
}

void sci_registry_read(struct sci_registry *state, const struct sci_thread_record *record,
                       struct sci_thread_entry *entry, size_t word_count)
{
    uint32_t version = COMMIT_LOAD(record->version);
    load_shared_words(entry, record->words, word_count);
    if (version & 1 || COMMIT_LOAD(record->version) != version)
        read_under_change(state, record, entry, word_count);
}

static void read_tallies(struct sci_registry *state, uint64_t tallies[SCI_TALLY_COUNT])
{
    uint32_t sequence;
    do {
        sequence = COMMIT_LOAD(state->sequence);
        load_shared_words(tallies, state->commits[sequence & 1].tallies, SCI_TALLY_COUNT);
    } while (COMMIT_LOAD(state->sequence) != sequence);
}

sc_thread_counts sci_registry_read_counts(struct sci_registry *state)
{
    uint64_t tallies[SCI_TALLY_COUNT];
    read_tallies(state, tallies);
    sc_thread_counts counts = {.created = tallies[SCI_CREATED_TALLY],
                               .running = tallies[SCI_RUNNING_TALLY],
                               .ended = tallies[SCI_ENDED_TALLY],
                               .dropped = tallies[SCI_DROPPED_TALLY],
                               .peak_running = tallies[SCI_PEAK_TALLY]};
    counts.total = counts.created + counts.running + counts.ended + counts.dropped;
    return counts;
}

SCI_INLINE void tally_state_change(uint64_t *tallies, sc_thread_state from, sc_thread_state to)
{
    if (from != SCI_THREAD_VACANT)
        tallies[SCI_MIN(from, SC_THREAD_FINISHED)]--;
    if (to != SCI_THREAD_VACANT || from != SC_THREAD_CREATED) /* A withdrawal is no drop. */
        tallies[SCI_MIN(to, SC_THREAD_FINISHED)]++;
    if (tallies[SCI_RUNNING_TALLY] > tallies[SCI_PEAK_TALLY])
        tallies[SCI_PEAK_TALLY] = tallies[SCI_RUNNING_TALLY];
}

SCI_INLINE void publish_words(struct sci_registry *state, struct sci_thread_record *record,
                              const void *words, bool is_step)
{
    size_t first = is_step ? SCI_STATE_WORD : 0, count = is_step ? 2 : SCI_ENTRY_WORDS;
    uint32_t sequence = COMMIT_LOAD(state->sequence) + 1;
    struct sci_thread_commit *commit = &state->commits[sequence & 1];
    COMMIT_STORE(commit->record, record);
    COMMIT_STORE(commit->is_step, is_step);
    store_shared_words(commit->tallies, state->tallies, SCI_TALLY_COUNT);
    store_shared_words(commit->entry + first, words, count);

    uint32_t version = COMMIT_LOAD(record->version) | 1;
    COMMIT_STORE(record->version, version);
    COMMIT_STORE(state->sequence, sequence); /* The change takes effect here. */
    store_shared_words(record->words + first, words, count);
    COMMIT_STORE(record->version, version + 1);
}

/* Readers check each cell of an index against its record. So a cell that is added before the change
 * takes effect, or removed after it, changes no answer. Returns the key to remove, or 0. */
SCI_INLINE uint64_t add_new_key(struct sci_registry *state, struct sci_thread_record *record,
                                enum sci_thread_key key, uint64_t after)
{
    uint64_t before = sci_thread_key_of(&record->entry, key);
    if (before == after)
        return 0;
    if (after)
        sci_registry_index_add(COMMIT_LOAD(state->tables), key, after,
                               sci_thread_slot(record->entry.info.id));
    return before;
}

SCI_INLINE void commit_words(struct sci_registry *state, struct sci_thread_record *record,
                             const struct sci_thread_entry *rest, sc_thread_state to,
                             uint64_t os_id, const void *words, bool is_step)
{
    uint64_t old_os_id = add_new_key(state, record, SCI_BY_OS_ID,
                                     sci_thread_key_with(rest, SCI_BY_OS_ID, to, os_id));
    uint64_t old_user_id = add_new_key(state, record, SCI_BY_USER_ID,
                                       sci_thread_key_with(rest, SCI_BY_USER_ID, to, os_id));
    tally_state_change(state->tallies, record->entry.info.state, to);
    publish_words(state, record, words, is_step);
    uint32_t slot = sci_thread_slot(record->entry.info.id);
    if (old_os_id)
        sci_registry_index_remove(state, SCI_BY_OS_ID, old_os_id, slot);
    if (old_user_id)
        sci_registry_index_remove(state, SCI_BY_USER_ID, old_user_id, slot);
}

SCI_COLD void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry)
{
    commit_words(state, record, entry, entry->info.state, entry->info.os_id, entry, false);
}

/* Packs two 32-bit members in a register. Through memory, the wide load would stall. */
SCI_INLINE uint64_t word_of_pair(uint32_t first, uint32_t second)
{
    return (union { uint32_t halves[2]; uint64_t word; }){{first, second}}.word;
}

void sci_registry_step(struct sci_registry *state, struct sci_thread_record *record,
                       sc_thread_state to, uint64_t os_id)
{
    uint64_t words[] = {word_of_pair(to, record->entry.info.kind), os_id};
    commit_words(state, record, &record->entry, to, os_id, words, true);
}

/* Needs no commit: readers make no use of a vacant record. */
void sci_registry_fill(struct sci_thread_record *record, sc_thread_id id,
                       const sc_thread_spec *spec, const char name[SC_THREAD_NAME_BYTES])
{
    _Atomic uint64_t *words = record->words;
    uintptr_t bounds[] = {spec->stack_low, spec->stack_high};
    uint32_t detached = (union { uint32_t half; bool first_byte[4]; }){.first_byte = {spec->detached}}.half;
    COMMIT_STORE(words[SCI_OWNER_WORD], 0);
    COMMIT_STORE(words[SCI_ID_WORD], id);
    COMMIT_STORE(words[SCI_STATE_WORD], word_of_pair(SCI_THREAD_VACANT, spec->kind));
    COMMIT_STORE(words[ENTRY_WORD_OF(info.user_id)], spec->user_id);
    COMMIT_STORE(words[ENTRY_WORD_OF(info.parent)], spec->parent);
    COMMIT_STORE(words[ENTRY_WORD_OF(info.stack)], word_of_pair(spec->stack, detached));
    store_shared_words(&words[ENTRY_WORD_OF(info.stack_low)], bounds, sizeof bounds / sizeof *words);
    store_shared_words(&words[ENTRY_WORD_OF(info.name)], name, SC_THREAD_NAME_BYTES / sizeof *words);
}

void sci_registry_commit_finish(struct sci_registry *state, struct sci_thread_record *record)
{
    const sc_thread_info *info = &record->entry.info;
    record->next = NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    *state->ended_tail = record;
    state->ended_tail = &record->next;
    sci_registry_step(state, record, info->detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED,
                      info->os_id);
}

SCI_COLD void sci_registry_redo_commit(struct sci_registry *state)
{
    struct sci_thread_record *record = state->commits[state->sequence & 1].record;
    if (record) {
        struct sci_thread_entry entry;
        read_under_change(state, record, &entry, SCI_ENTRY_WORDS);
        store_shared_words(record->words, &entry, SCI_ENTRY_WORDS);
    }
    read_tallies(state, state->tallies);
}
