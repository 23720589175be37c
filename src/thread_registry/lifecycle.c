/* Add, start, finish and join: the changes that every thread goes through. Each checks everything
 * before it commits, and takes an inline path while nobody else holds the lock or a freeze. */
#include "thread_registry/change.h"
#include "thread_registry/commit.h"

SCI_INLINE bool try_quick_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    struct sci_thread *self = sci_thread_self();
    /* Relaxed: see sci_registry_view. */
    if (!state || !self || atomic_load_explicit(&sci_registries.forker, memory_order_relaxed) ||
        !sci_lock_try_take(&sci_registries.lock, self->serial))
        return false;
    if (SCI_UNLIKELY(state->freezer)) {
        sci_registries_unlock(SCI_LOCK_TAKEN);
        return false;
    }
    sci_change_prepare(change, state);
    change->lock = SCI_LOCK_TAKEN;
    return true;
}

SCI_INLINE sc_status end_lifecycle_change(struct sci_thread_change *change, sc_status status)
{
    if (change->event_count || change->lock != SCI_LOCK_TAKEN)
        return sci_change_end(change, status);
    sci_lock_give_back_quickly(&sci_registries.lock);
    if (SCI_UNLIKELY(sci_registries.unhandled_forker))
        sci_registries_forget_others();
    return status;
}

SCI_INLINE sc_status begin_lifecycle_change(struct sci_thread_change *change, sc_registry *registry,
                                            sc_thread_id id)
{
    struct sci_registry *state = sci_registry_state(registry);
    struct sci_thread_record *record = sci_registry_record_of(state, id);
    if (SCI_LIKELY(record && try_quick_begin(change, state))) {
        change->record = record;
        if (SCI_LIKELY(record->entry.info.id == id &&
                       record->entry.info.state != SCI_THREAD_VACANT))
            return SC_OK;
        sci_registries_unlock(SCI_LOCK_TAKEN);
    }
    return sci_change_open_for(change, registry, id);
}

SCI_NOINLINE sc_thread_info *sci_change_edit(struct sci_thread_change *change)
{
    change->entry = change->record->entry;
    return &change->entry.info;
}

static sc_status check_thread_spec(struct sci_registry *state, const sc_thread_spec *spec)
{
    if ((unsigned)spec->kind > SC_THREAD_FIBER || spec->stack_low > spec->stack_high)
        return SC_INVALID_ARGUMENT;
    if (spec->parent == SC_THREAD_NONE)
        return SC_OK;
    struct sci_thread_record *parent = sci_registry_record(state, sci_thread_slot(spec->parent));
    bool existed =
        parent && sci_thread_id_status(&parent->entry.info, spec->parent) != SC_UNKNOWN_THREAD;
    return existed ? SC_OK : SC_UNKNOWN_THREAD;
}

sc_status sci_change_add(struct sci_thread_change *change, const sc_thread_spec *spec,
                         const struct sci_thread_launch *launch)
{
    struct sci_registry *state = change->state;
    struct sci_thread_record *holder = NULL, *record;
    sc_thread_id id;
    sc_status status = check_thread_spec(state, spec);
    if (status == SC_OK && !sci_thread_key_is_surely_free(state, SCI_BY_USER_ID, spec->user_id))
        status = sci_change_find_holder(change, SCI_BY_USER_ID, spec->user_id, SCI_CLAIM_IF_DEAD,
                                        &holder);
    if (status == SC_OK)
        status = sci_registry_take_record(state, &record, &id);
    if (status != SC_OK)
        return status;
    if (holder)
        sci_change_take_key(change, SCI_BY_USER_ID, holder);

    static const char no_name[SC_THREAD_NAME_BYTES];
    char name[SC_THREAD_NAME_BYTES];
    if (spec->name)
        sci_copy_thread_name(name, spec->name);
    if (launch)
        record->launch = *launch;
    change->record = record;
    sci_registry_fill(record, id, spec, spec->name ? name : no_name);
    sci_change_note(change, record, SC_ON_ADD);
    sci_commit_step(state, record, SCI_THREAD_VACANT, SC_THREAD_CREATED, 0);
    return SC_OK;
}

sc_status sc_registry_add(sc_registry *registry, const sc_thread_spec *spec, sc_thread_id *added)
{
    static const sc_thread_spec nothing_known;
    struct sci_thread_change change;
    bool has_begun = try_quick_begin(&change, sci_registry_state(registry));
    sc_status status = has_begun ? SC_OK : sci_change_open(&change, registry);
    if (status != SC_OK)
        return status;
    status = sci_change_add(&change, spec ? spec : &nothing_known, NULL);
    if (status == SC_OK && added)
        *added = change.record->entry.info.id;
    return end_lifecycle_change(&change, status);
}

sc_status sc_registry_start(sc_registry *registry, sc_thread_id id, uint64_t os_id)
{
    struct sci_thread_change change;
    sc_status status = begin_lifecycle_change(&change, registry, id);
    if (status != SC_OK)
        return status;
    struct sci_thread_record *record = change.record;
    bool is_fiber = record->entry.info.kind == SC_THREAD_FIBER;
    if (!sci_record_awaits_start(record))
        status = SC_ALREADY_STARTED;
    else if (!is_fiber && !sci_thread_key_is_surely_free(change.state, SCI_BY_OS_ID, os_id))
        status = sci_change_claim(&change, SCI_BY_OS_ID, os_id, SCI_CLAIM_IF_DEAD);
    if (status != SC_OK)
        return sci_change_end(&change, status);

    struct sci_thread *self = sci_thread_self();
    if (!is_fiber && self && self->os_id == os_id) {
        sci_change_edit(&change);
        sci_change_start_own(&change, self);
        sci_change_end_and_reap(&change);
        return SC_OK;
    }
    sci_change_note(&change, record, SC_ON_START);
    sci_commit_step(change.state, record, SC_THREAD_CREATED, SC_THREAD_RUNNING, os_id);
    return end_lifecycle_change(&change, SC_OK);
}

sc_status sc_registry_finish(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = begin_lifecycle_change(&change, registry, id);
    if (status != SC_OK)
        return status;
    const sc_thread_info *info = &change.record->entry.info;
    if (info->state != SC_THREAD_RUNNING)
        return sci_change_end(&change,
                              sci_thread_has_ended(info) ? SC_ALREADY_FINISHED : SC_NOT_STARTED);
    sci_change_finish(&change, change.record);
    return end_lifecycle_change(&change, SC_OK);
}

/* A real join returns a moment before the kernel forgets the thread. */
SCI_COLD static bool owner_ended_unnoticed(const struct sci_thread_record *record)
{
    return record->entry.owner &&
           (sci_os_thread_is_exiting(record->entry.info.os_id) || sci_record_owner_is_gone(record));
}

sc_status sc_registry_join(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = begin_lifecycle_change(&change, registry, id);
    if (status != SC_OK)
        return status;
    struct sci_thread_record *record = change.record;
    if ((status = sci_record_joinability(record)) != SC_OK)
        return sci_change_end(&change, status);
    if (!sci_thread_has_ended(&record->entry.info)) {
        if (!owner_ended_unnoticed(record))
            return sci_change_end(&change, SC_NOT_FINISHED);
        sci_change_finish(&change, record);
    }
    /* No thread joins itself, so the caller only acted for this one, under its own OS id. */
    if (SCI_UNLIKELY(sci_record_is_callers(record)))
        sci_change_take_key(&change, SCI_BY_OS_ID, record);
    sci_change_note(&change, record, SC_ON_JOIN);
    sci_commit_step(change.state, record, SC_THREAD_FINISHED, SC_THREAD_JOINED,
                    record->entry.info.os_id);
    return end_lifecycle_change(&change, SC_OK);
}
