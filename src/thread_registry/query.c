/* The calls that only read. None takes a lock. */
#include "thread_registry/change.h"

int64_t sc_thread_number(sc_thread_id id)
{
    return (int64_t)(id >> SCI_THREAD_SLOT_BITS) - 1;
}

/* Copies a record's info if it is that of `id`, or of any thread if `id` is NULL. */
SCI_NOINLINE static sc_status copy_thread_info(struct sci_registry *state,
                                               const struct sci_thread_record *record,
                                               const sc_thread_id *id, sc_thread_info *info)
{
    struct sci_thread_entry entry;
    sci_registry_read(state, record, &entry, SCI_ENTRY_WORDS);
    sc_status status = sci_thread_id_status(&entry.info, id ? *id : entry.info.id);
    if (status == SC_OK && info)
        *info = entry.info;
    return status;
}

sc_status sc_registry_get(sc_registry *registry, sc_thread_id id, sc_thread_info *info)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread_record *record = sci_registry_record_of(state, id);
    return record ? copy_thread_info(state, record, &id, info) : SC_UNKNOWN_THREAD;
}

sc_thread_id sc_registry_find_os_id(sc_registry *registry, uint64_t os_id)
{
    struct sci_thread_entry head;
    bool found = sci_registry_look_up(sci_registry_view(registry), SCI_BY_OS_ID, os_id, &head);
    return found && head.info.state == SC_THREAD_RUNNING ? head.info.id : SC_THREAD_NONE;
}

sc_thread_id sc_registry_find_user_id(sc_registry *registry, uint64_t user_id)
{
    struct sci_thread_entry head;
    bool found = sci_registry_look_up(sci_registry_view(registry), SCI_BY_USER_ID, user_id, &head);
    return found ? head.info.id : SC_THREAD_NONE;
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
    while (state && cursor && info && (record = sci_registry_record(state, *cursor))) {
        ++*cursor;
        if (copy_thread_info(state, record, NULL, info) == SC_OK)
            return true;
    }
    return false;
}
