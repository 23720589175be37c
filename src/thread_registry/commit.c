/* Writes and reads entries and counts by the protocol in state.h.
 *
 * Every store here releases and every load acquires, and they pair with each other: a reader that
 * sees a word of some commit also sees the `version` or `sequence` stored before it, and retries.
 * A retry means that the writer made progress, so a stopped writer never holds a reader up. */
#include "base/bytes.h"
#include "thread_registry/state.h"

_Static_assert(sizeof(struct sci_thread_entry) % sizeof(uint64_t) == 0, "copied by words");
_Static_assert(offsetof(struct sci_thread_entry, info.id) == SCI_ID_WORD * sizeof(uint64_t),
               "read by its word");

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
#pragma GCC unroll 32
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        sci_copy(&word, (const char *)source + i * sizeof word, sizeof word);
        COMMIT_STORE(words[i], word);
    }
}

void sci_registry_read(struct sci_registry *state, const struct sci_thread_record *record,
                       struct sci_thread_entry *entry, size_t word_count)
{
    for (;;) {
        uint32_t version = COMMIT_LOAD(record->version);
        bool under_change = version & 1;
        uint32_t sequence = under_change ? COMMIT_LOAD(state->sequence) : 0;
        const struct sci_thread_commit *latest = &state->commits[sequence & 1];
        bool in_buffer = under_change && COMMIT_LOAD(latest->record) == record;
        load_shared_words(entry, in_buffer ? latest->entry : record->words, word_count);
        if ((under_change ? COMMIT_LOAD(state->sequence) == sequence
                          : COMMIT_LOAD(record->version) == version))
            return;
    }
}

sc_thread_counts sci_registry_read_counts(struct sci_registry *state)
{
    sc_thread_counts counts;
    uint32_t sequence;
    do {
        sequence = COMMIT_LOAD(state->sequence);
        load_shared_words(&counts, state->commits[sequence & 1].counts, SCI_COUNTS_WORDS);
    } while (COMMIT_LOAD(state->sequence) != sequence);
    return counts;
}

static void count_state_change(sc_thread_counts *counts, sc_thread_state from, sc_thread_state to)
{
    if (from == to)
        return;
    if (to == SC_THREAD_CREATED) {
        counts->total++;
        counts->created++;
    } else if (from == SC_THREAD_CREATED) {
        counts->created--;
    } else if (from == SC_THREAD_RUNNING) {
        counts->running--;
    } else {
        counts->ended--;
    }

    if (to == SC_THREAD_RUNNING) {
        counts->running++;
        counts->peak_running = SCI_MAX(counts->peak_running, counts->running);
    } else if (to >= SC_THREAD_FINISHED) {
        counts->ended++;
    } else if (to == SCI_THREAD_VACANT && from == SC_THREAD_CREATED) {
        counts->total--;
    } else if (to == SCI_THREAD_VACANT) {
        counts->dropped++;
    }
}

static void publish_entry(struct sci_registry *state, struct sci_thread_record *record,
                          const struct sci_thread_entry *entry)
{
    uint32_t sequence = COMMIT_LOAD(state->sequence) + 1;
    struct sci_thread_commit *commit = &state->commits[sequence & 1];
    COMMIT_STORE(commit->record, record);
    store_shared_words(commit->entry, entry, SCI_ENTRY_WORDS);
    store_shared_words(commit->counts, &state->counts, SCI_COUNTS_WORDS);

    uint32_t version = COMMIT_LOAD(record->version) | 1;
    COMMIT_STORE(record->version, version);
    COMMIT_STORE(state->sequence, sequence); /* The change takes effect here. */
    store_shared_words(record->words, entry, SCI_ENTRY_WORDS);
    COMMIT_STORE(record->version, version + 1);
}

/* Readers check each cell against its record. So a cell that is added before the change takes
 * effect, or removed after it, changes no answer. */
void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry)
{
    uint32_t slot = sci_thread_slot(entry->info.id);
    uint64_t lost[SCI_THREAD_KEY_COUNT];
#pragma GCC unroll 2
    for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++) {
        uint64_t before = sci_thread_key_of(&record->entry, key);
        uint64_t after = sci_thread_key_of(entry, key);
        lost[key] = before != after ? before : 0;
        if (after && before != after)
            sci_registry_index_add(COMMIT_LOAD(state->tables), key, after, slot);
    }
    count_state_change(&state->counts, record->entry.info.state, entry->info.state);
    publish_entry(state, record, entry);
    for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++)
        if (lost[key])
            sci_registry_index_remove(state, key, lost[key], slot);
}

void sci_registry_commit_finish(struct sci_registry *state, struct sci_thread_record *record)
{
    struct sci_thread_entry entry = record->entry;
    entry.info.state = entry.info.detached ? SC_THREAD_DETACHED : SC_THREAD_FINISHED;
    record->next = NULL;
    SCI_KEEP_ORDER_FOR_FORK();
    *state->ended_tail = record;
    state->ended_tail = &record->next;
    sci_registry_commit(state, record, &entry);
}

SCI_COLD void sci_registry_redo_commit(struct sci_registry *state)
{
    struct sci_thread_commit *latest = &state->commits[state->sequence & 1];
    struct sci_thread_record *record = latest->record;
    for (size_t i = 0; record && i < SCI_ENTRY_WORDS; i++)
        COMMIT_STORE(record->words[i], COMMIT_LOAD(latest->entry[i]));
    state->counts = sci_registry_read_counts(state);
}
