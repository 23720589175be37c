/* Copies the records slot by slot, and orders the copies with a radix sort of their numbers. */
#include "thread_registry/snapshot.h"

#include "base/memory.h"
#include "thread_registry/change.h"

enum { SNAPSHOT_DIGIT_BITS = 6, SNAPSHOT_DIGITS = 1 << SNAPSHOT_DIGIT_BITS };

/* A change takes well under a microsecond, so a writer that takes this long has been stopped. */
enum { SNAPSHOT_LOCK_TIMEOUT_MS = 50 };

/* The copies, the two arrays of pointers that the sort goes back and forth between, and the names.
 */
static size_t thread_snapshot_bytes(size_t slot_count)
{
    return slot_count * (sizeof(struct sci_thread_summary) +
                         2 * sizeof(struct sci_thread_summary *) + SC_THREAD_NAME_BYTES);
}

static size_t thread_number_digit(const struct sci_thread_summary *thread, unsigned shift)
{
    return (size_t)(thread->id >> shift) % SNAPSHOT_DIGITS;
}

/* Returns the bits in which the ids differ, or 0 if they are in order, as until a slot is reused.
 */
static sc_thread_id bits_to_sort_by(const struct sci_thread_snapshot *snapshot)
{
    sc_thread_id differing_bits = 0;
    bool is_sorted = true;
    for (size_t i = 1; i < snapshot->count; i++) {
        sc_thread_id before = snapshot->threads[i - 1]->id, id = snapshot->threads[i]->id;
        differing_bits |= before ^ id;
        is_sorted &= before < id;
    }
    return is_sorted ? 0 : differing_bits;
}

static void sort_snapshot(struct sci_thread_snapshot *snapshot)
{
    sc_thread_id differing_bits = bits_to_sort_by(snapshot);
    const struct sci_thread_summary **from = snapshot->threads, **to = from + snapshot->slot_count;
    for (unsigned shift = SCI_THREAD_SLOT_BITS; shift < 64 && differing_bits >> shift;
         shift += SNAPSHOT_DIGIT_BITS) {
        uint32_t starts[SNAPSHOT_DIGITS + 1] = {0};
        for (size_t i = 0; i < snapshot->count; i++)
            starts[thread_number_digit(from[i], shift) + 1]++;
        for (size_t digit = 1; digit < SNAPSHOT_DIGITS; digit++)
            starts[digit] += starts[digit - 1];
        for (size_t i = 0; i < snapshot->count; i++)
            to[starts[thread_number_digit(from[i], shift)]++] = from[i];
        snapshot->threads = to;
        to = from;
        from = snapshot->threads;
    }
}

/* Returns where the next name goes. */
static char *keep_summary_name(struct sci_thread_summary *thread, char *room)
{
    const char *name = thread->name;
    if (!name)
        return room;
    thread->name = room;
    for (size_t i = 0; i < SC_THREAD_NAME_BYTES - 1 && name[i]; i++)
        *room++ = name[i];
    return room + 1; /* The mapping came zeroed. */
}

static void copy_into_snapshot(struct sci_thread_snapshot *snapshot, struct sci_registry *state)
{
    char *names = (char *)(snapshot->threads + 2 * snapshot->slot_count);
    for (size_t slot = 0; slot < snapshot->slot_count; slot++) {
        struct sci_thread_entry entry;
        sci_registry_read(state, sci_registry_record(state, slot), &entry, SCI_ENTRY_WORDS);
        if (entry.info.state == SCI_THREAD_VACANT)
            continue;
        struct sci_thread_summary *thread = &snapshot->by_slot[slot];
        *thread = sci_thread_summarize(&entry.info);
        names = keep_summary_name(thread, names);
        snapshot->threads[snapshot->count++] = thread;
    }
}

static sc_status fill_snapshot(struct sci_thread_snapshot *snapshot, struct sci_registry *state)
{
    size_t slot_count = state->slot_count;
    if (!slot_count)
        return SC_OK;
    snapshot->by_slot = sci_map(thread_snapshot_bytes(slot_count));
    if (!snapshot->by_slot)
        return SC_NO_MEMORY;
    snapshot->slot_count = slot_count;
    snapshot->threads = (const struct sci_thread_summary **)(snapshot->by_slot + slot_count);
    copy_into_snapshot(snapshot, state);
    snapshot->dropped = sci_registry_read_counts(state).dropped;
    return SC_OK;
}

/* The lock keeps the set still. If it cannot be had, the writer is this thread or is stopped, so
 * the set is still anyway. Should that writer go on after all, the lock is worth another try. */
sc_status sci_thread_snapshot_take(struct sci_thread_snapshot *snapshot, sc_registry *registry)
{
    *snapshot = (struct sci_thread_snapshot){0};
    struct sci_registry *state = sci_registry_view(registry);
    if (!state)
        return SC_OK;
    sc_status status;
    bool was_still;
    do {
        sci_thread_snapshot_release(snapshot);
        enum sci_lock_result lock = sci_registries_lock(SNAPSHOT_LOCK_TIMEOUT_MS);
        uint32_t sequence = state->sequence;
        status = fill_snapshot(snapshot, state);
        was_still = state->sequence == sequence;
        sci_registries_unlock(lock);
    } while (!was_still);
    if (snapshot->count)
        sort_snapshot(snapshot);
    return status;
}

void sci_thread_snapshot_release(struct sci_thread_snapshot *snapshot)
{
    sci_unmap(snapshot->by_slot, thread_snapshot_bytes(snapshot->slot_count));
    *snapshot = (struct sci_thread_snapshot){0};
}

const struct sci_thread_summary *
sci_thread_snapshot_find(const struct sci_thread_snapshot *snapshot, sc_thread_id id)
{
    if (sci_thread_slot(id) >= snapshot->slot_count)
        return NULL;
    const struct sci_thread_summary *thread = &snapshot->by_slot[sci_thread_slot(id)];
    return id != SC_THREAD_NONE && thread->id == id ? thread : NULL;
}
