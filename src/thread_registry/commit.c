/* Reads entries and counts, and makes the commits that need not be inline. */
#include "thread_registry/commit.h"

#define ENTRY_WORD_OF(member) (offsetof(struct sci_thread_entry, member) / sizeof(uint64_t))

_Static_assert(sizeof(struct sci_thread_entry) % sizeof(uint64_t) == 0, "copied by words");
_Static_assert(ENTRY_WORD_OF(info.id) == SCI_ID_WORD &&
                   ENTRY_WORD_OF(info.state) == SCI_STATE_WORD &&
                   ENTRY_WORD_OF(info.kind) == SCI_STATE_WORD &&
                   ENTRY_WORD_OF(info.os_id) == SCI_OS_ID_WORD,
               "reached by their words");

SCI_INLINE void load_shared_words(void *out, const _Atomic uint64_t *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        uint64_t word = SCI_COMMIT_LOAD(words[i]);
        sci_copy((char *)out + i * sizeof word, &word, sizeof word);
    }
}

SCI_NOINLINE static void read_under_change(struct sci_registry *state,
                                           const struct sci_thread_record *record,
                                           struct sci_thread_entry *entry, size_t word_count)
{
    uint32_t sequence;
    do {
        sequence = SCI_COMMIT_LOAD(state->sequence);
        const struct sci_thread_commit *latest = &state->commits[sequence & 1];
        bool in_buffer = SCI_COMMIT_LOAD(latest->record) == record;
        bool is_whole = in_buffer && !SCI_COMMIT_LOAD(latest->is_step);
        load_shared_words(entry, is_whole ? latest->entry : record->words, word_count);
        if (in_buffer)
            load_shared_words((uint64_t *)entry + SCI_STATE_WORD, &latest->entry[SCI_STATE_WORD],
                              2);
    } while (SCI_COMMIT_LOAD(state->sequence) != sequence);
}

void sci_registry_read(struct sci_registry *state, const struct sci_thread_record *record,
                       struct sci_thread_entry *entry, size_t word_count)
{
    uint32_t version = SCI_COMMIT_LOAD(record->version);
    load_shared_words(entry, record->words, word_count);
    if (version & 1 || SCI_COMMIT_LOAD(record->version) != version)
        read_under_change(state, record, entry, word_count);
}

static void read_tallies(struct sci_registry *state, uint64_t tallies[SCI_TALLY_COUNT])
{
    uint32_t sequence;
    do {
        sequence = SCI_COMMIT_LOAD(state->sequence);
        load_shared_words(tallies, state->commits[sequence & 1].tallies, SCI_TALLY_COUNT);
    } while (SCI_COMMIT_LOAD(state->sequence) != sequence);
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

void sci_registry_commit(struct sci_registry *state, struct sci_thread_record *record,
                         const struct sci_thread_entry *entry)
{
    sci_commit_words(state, record, entry, record->entry.info.state, entry->info.state,
                     entry->info.os_id, entry, false);
}

/* Needs no commit: readers make no use of a vacant record. */
void sci_registry_fill(struct sci_thread_record *record, sc_thread_id id,
                       const sc_thread_spec *spec, const char name[SC_THREAD_NAME_BYTES])
{
    _Atomic uint64_t *words = record->words;
    uintptr_t bounds[] = {spec->stack_low, spec->stack_high};
    uint32_t detached = 0; /* With its padding. */
    sci_copy(&detached, &spec->detached, sizeof spec->detached);
    SCI_COMMIT_STORE(words[SCI_OWNER_WORD], 0);
    SCI_COMMIT_STORE(words[SCI_ID_WORD], id);
    SCI_COMMIT_STORE(words[SCI_STATE_WORD], sci_word_of_pair(SCI_THREAD_VACANT, spec->kind));
    SCI_COMMIT_STORE(words[ENTRY_WORD_OF(info.user_id)], spec->user_id);
    SCI_COMMIT_STORE(words[ENTRY_WORD_OF(info.parent)], spec->parent);
    SCI_COMMIT_STORE(words[ENTRY_WORD_OF(info.stack)], sci_word_of_pair(spec->stack, detached));
    sci_store_shared_words(&words[ENTRY_WORD_OF(info.stack_low)], bounds,
                           sizeof bounds / (sizeof *words));
    sci_store_shared_words(&words[ENTRY_WORD_OF(info.name)], name,
                           SC_THREAD_NAME_BYTES / sizeof *words);
}

SCI_COLD void sci_registry_redo_commit(struct sci_registry *state)
{
    struct sci_thread_record *record = state->commits[state->sequence & 1].record;
    if (record) {
        struct sci_thread_entry entry;
        read_under_change(state, record, &entry, SCI_ENTRY_WORDS);
        sci_store_shared_words(record->words, &entry, SCI_ENTRY_WORDS);
    }
    read_tallies(state, state->tallies);
}
