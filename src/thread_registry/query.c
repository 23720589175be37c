/* The calls that only read. */
#include "base/memory.h"
#include "thread_registry/change.h"
#include "thread_registry/snapshot.h"

int64_t sc_thread_number(sc_thread_id id)
{
    return (int64_t)(id >> SCI_THREAD_SLOT_BITS) - 1;
}

sc_status sc_registry_get(sc_registry *registry, sc_thread_id id, sc_thread_info *info)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread_record *record = sci_registry_record(state, sci_thread_slot(id));
    if (!record)
        return SC_UNKNOWN_THREAD;
    sc_thread_info copy;
    sci_registry_read(state, record, &copy);
    sc_status status = sci_thread_id_status(&copy, id);
    if (status == SC_OK && info)
        *info = copy;
    return status;
}

sc_thread_id sc_registry_find_os_id(sc_registry *registry, uint64_t os_id)
{
    struct sci_thread_entry entry;
    bool found = sci_registry_look_up(sci_registry_view(registry), SCI_BY_OS_ID, os_id, &entry);
    return found && entry.info.state == SC_THREAD_RUNNING ? entry.info.id : SC_THREAD_NONE;
}

sc_thread_id sc_registry_find_user_id(sc_registry *registry, uint64_t user_id)
{
    struct sci_thread_entry entry;
    bool found = sci_registry_look_up(sci_registry_view(registry), SCI_BY_USER_ID, user_id, &entry);
    return found ? entry.info.id : SC_THREAD_NONE;
}

sc_thread_counts sc_registry_counts(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    return state ? sci_registry_read_counts(state) : (sc_thread_counts){0};
}

bool sc_registry_next(sc_registry *registry, size_t *cursor, sc_thread_info *info)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread_record *record;
    while (cursor && info && (record = sci_registry_record(state, *cursor))) {
        ++*cursor;
        sci_registry_read(state, record, info);
        if (info->state != SCI_THREAD_VACANT)
            return true;
    }
    return false;
}

/* ---- Snapshots ---- */

/* A change takes well under a microsecond, so a writer that takes this long has been stopped. */
enum { SNAPSHOT_LOCK_TIMEOUT_MS = 50 };

/* One mapping holds `by_slot`, then `threads`, then the names. */
static size_t thread_snapshot_bytes(size_t slot_count)
{
    return slot_count * (sizeof(struct sci_thread_summary) + sizeof(struct sci_thread_summary *) +
                         SC_THREAD_NAME_BYTES);
}

/* Returns where the next name goes. */
static char *keep_summary_name(struct sci_thread_summary *thread, char *room)
{
    if (!thread->name)
        return room;
    size_t size = sci_string_length(thread->name) + 1;
    thread->name = sci_copy(room, thread->name, size);
    return room + size;
}

/* A writer may be changing the list. Then the walk still ends, but it may stray or stop short. */
static void copy_listed_threads(struct sci_thread_snapshot *snapshot, struct sci_registry *state)
{
    char *names = (char *)(snapshot->threads + snapshot->slot_count);
    struct sci_link *link = &state->on_record;
    for (size_t steps = 0; steps < snapshot->slot_count; steps++) {
        link = SCI_REGISTRY_LOAD(link->next);
        if (!link || link == &state->on_record)
            return;
        sc_thread_info info;
        sci_registry_read(state, SCI_RECORD_OF(link, by_age), &info);
        if (info.state == SCI_THREAD_VACANT || sci_thread_slot(info.id) >= snapshot->slot_count)
            continue;
        struct sci_thread_summary *thread = &snapshot->by_slot[sci_thread_slot(info.id)];
        *thread = sci_thread_summarize(&info);
        names = keep_summary_name(thread, names);
        snapshot->threads[snapshot->count++] = thread;
    }
}

enum snapshot_result { SNAPSHOT_IS_WHOLE, SNAPSHOT_MET_A_CHANGE, SNAPSHOT_HAD_NO_MEMORY };

static enum snapshot_result try_snapshot(struct sci_thread_snapshot *snapshot,
                                         struct sci_registry *state)
{
    sci_thread_snapshot_release(snapshot);
    uint32_t sequence = SCI_REGISTRY_LOAD(state->sequence);
    size_t slot_count = SCI_REGISTRY_LOAD(state->slot_count);
    if (slot_count == 0)
        return SNAPSHOT_IS_WHOLE;
    snapshot->by_slot = sci_map(thread_snapshot_bytes(slot_count));
    if (!snapshot->by_slot)
        return SNAPSHOT_HAD_NO_MEMORY;
    snapshot->slot_count = slot_count;
    snapshot->threads = (const struct sci_thread_summary **)(snapshot->by_slot + slot_count);
    copy_listed_threads(snapshot, state);
    sc_thread_counts counts = sci_registry_read_counts(state);
    snapshot->dropped = counts.dropped;
    bool is_whole = SCI_REGISTRY_LOAD(state->sequence) == sequence &&
                    snapshot->count + counts.dropped == counts.total;
    return is_whole ? SNAPSHOT_IS_WHOLE : SNAPSHOT_MET_A_CHANGE;
}

/* The first try takes no lock, so a stopped writer costs nothing. Against a busy one it takes the
 * lock. If that cannot be had, the writer has stopped after all, and the records are still. */
sc_status sci_thread_snapshot_take(struct sci_thread_snapshot *snapshot, sc_registry *registry)
{
    *snapshot = (struct sci_thread_snapshot){0};
    struct sci_registry *state = sci_registry_view(registry);
    enum snapshot_result result = state ? try_snapshot(snapshot, state) : SNAPSHOT_IS_WHOLE;
    while (result == SNAPSHOT_MET_A_CHANGE) {
        enum sci_lock_result lock = sci_registries_lock(SNAPSHOT_LOCK_TIMEOUT_MS);
        result = try_snapshot(snapshot, state);
        sci_registries_unlock(lock);
    }
    return result == SNAPSHOT_IS_WHOLE ? SC_OK : SC_NO_MEMORY;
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
