/* The writer's side of the protocol in state.h. It is inline so that a step between known states
 * folds to a few stores.
 *
 * Every store of the protocol releases and every load acquires, and they pair with each other: a
 * reader that sees a word of some commit also sees the `version` or `sequence` stored before it,
 * and retries. A retry means that the writer made progress, so a stopped writer never holds a
 * reader up. */
#ifndef SCI_THREAD_REGISTRY_COMMIT_H
#define SCI_THREAD_REGISTRY_COMMIT_H

#include "base/bytes.h"
#include "thread_registry/state.h"

#define SCI_COMMIT_LOAD(object) atomic_load_explicit(&(object), memory_order_acquire)
#define SCI_COMMIT_STORE(object, value) \
    atomic_store_explicit(&(object), value, memory_order_release)

SCI_INLINE void sci_store_shared_words(_Atomic uint64_t *words, const void *source, size_t count)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < count; i++) {
        uint64_t word;
        sci_copy(&word, (const char *)source + i * sizeof word, sizeof word);
        SCI_COMMIT_STORE(words[i], word);
    }
}

/* Packs two 32-bit members in a register. Through memory, the wide load would stall. */
SCI_INLINE uint64_t sci_word_of_pair(uint32_t first, uint32_t second)
{
    union {
        uint32_t halves[2];
        uint64_t word;
    } pair = {{first, second}};
    return pair.word;
}

SCI_INLINE void sci_tally_state_change(uint64_t *tallies, sc_thread_state from, sc_thread_state to)
{
    if (from >= SC_THREAD_FINISHED && to >= SC_THREAD_FINISHED)
        return;
    if (from != SCI_THREAD_VACANT)
        tallies[SCI_MIN(from, SC_THREAD_FINISHED)]--;
    if (to != SCI_THREAD_VACANT || from != SC_THREAD_CREATED) /* A withdrawal is no drop. */
        tallies[SCI_MIN(to, SC_THREAD_FINISHED)]++;
    if (to == SC_THREAD_RUNNING && tallies[SCI_RUNNING_TALLY] > tallies[SCI_PEAK_TALLY])
        tallies[SCI_PEAK_TALLY] = tallies[SCI_RUNNING_TALLY];
}

SCI_INLINE void sci_publish_words(struct sci_registry *state, struct sci_thread_record *record,
                                  const void *words, bool is_step)
{
    size_t first = is_step ? SCI_STATE_WORD : 0, count = is_step ? 2 : SCI_ENTRY_WORDS;
    uint32_t sequence = SCI_COMMIT_LOAD(state->sequence) + 1;
    struct sci_thread_commit *commit = &state->commits[sequence & 1];
    SCI_COMMIT_STORE(commit->record, record);
    SCI_COMMIT_STORE(commit->is_step, is_step);
    sci_store_shared_words(commit->tallies, state->tallies, SCI_TALLY_COUNT);
    sci_store_shared_words(commit->entry + first, words, count);

    uint32_t version = SCI_COMMIT_LOAD(record->version) | 1;
    SCI_COMMIT_STORE(record->version, version);
    SCI_COMMIT_STORE(state->sequence, sequence); /* The change takes effect here. */
    sci_store_shared_words(record->words + first, words, count);
    SCI_COMMIT_STORE(record->version, version + 1);
}

/* Readers check each cell of an index against its record. So a cell that is added before the change
 * takes effect, or removed after it, changes no answer. */
SCI_INLINE void sci_commit_words(struct sci_registry *state, struct sci_thread_record *record,
                                 const struct sci_thread_entry *rest, sc_thread_state from,
                                 sc_thread_state to, uint64_t os_id, const void *words,
                                 bool is_step)
{
    const struct sci_thread_entry *old = &record->entry;
    uint32_t slot = sci_thread_slot(old->info.id);
    uint64_t old_os_key = sci_thread_key_with(old, SCI_BY_OS_ID, from, old->info.os_id);
    uint64_t new_os_key = sci_thread_key_with(rest, SCI_BY_OS_ID, to, os_id);
    uint64_t old_user_key = sci_thread_key_with(old, SCI_BY_USER_ID, from, 0);
    uint64_t new_user_key = sci_thread_key_with(rest, SCI_BY_USER_ID, to, 0);
    if (new_os_key && new_os_key != old_os_key)
        sci_registry_index_add(SCI_COMMIT_LOAD(state->tables), SCI_BY_OS_ID, new_os_key, slot);
    if (new_user_key && new_user_key != old_user_key)
        sci_registry_index_add(SCI_COMMIT_LOAD(state->tables), SCI_BY_USER_ID, new_user_key, slot);
    sci_tally_state_change(state->tallies, from, to);
    sci_publish_words(state, record, words, is_step);
    if (old_os_key && old_os_key != new_os_key)
        sci_registry_index_remove(state, SCI_BY_OS_ID, old_os_key, slot);
    if (old_user_key && old_user_key != new_user_key)
        sci_registry_index_remove(state, SCI_BY_USER_ID, old_user_key, slot);
}

SCI_INLINE void sci_commit_step(struct sci_registry *state, struct sci_thread_record *record,
                                sc_thread_state from, sc_thread_state to, uint64_t os_id)
{
    uint64_t words[] = {sci_word_of_pair(to, record->entry.info.kind), os_id};
    sci_commit_words(state, record, &record->entry, from, to, os_id, words, true);
}

#endif
