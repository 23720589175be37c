/* The calls that move a thread from state to state. Each checks everything before it commits. */
#include "base/bytes.h"
#include "base/utf8.h"
#include "thread_registry/change.h"

static void copy_thread_name(char out[SC_THREAD_NAME_BYTES], const char *name)
{
    static const char cut_mark[] = "...";
    size_t length = name ? sci_string_length_within(name, SC_THREAD_NAME_BYTES) : 0;
    sci_fill(out, 0, SC_THREAD_NAME_BYTES);
    if (length == SC_THREAD_NAME_BYTES) {
        length = sci_utf8_fit(name, SC_THREAD_NAME_BYTES - sizeof cut_mark);
        sci_copy(out + length, cut_mark, sizeof cut_mark);
    }
    if (length)
        sci_copy(out, name, length);
}

/* Finds who has a key, and says whether that thread stands in the way. */
static sc_status find_key_holder(struct sci_thread_change *change, enum sci_thread_key key,
                                 uint64_t value, enum sci_key_claim claim,
                                 struct sci_thread_record **holder)
{
    struct sci_thread_entry head;
    *holder = sci_registry_look_up(change->state, key, value, &head);
    if (*holder == change->record)
        *holder = NULL;
    if (!*holder || sci_thread_has_ended(&head.info))
        return SC_OK;
    /* A user id with no owner may be the runtime's own number, which proves nothing. */
    bool is_superseded = claim == SCI_CLAIM_FROM_OS && (head.owner || key == SCI_BY_OS_ID);
    if (is_superseded || sci_record_owner_is_gone(*holder))
        return SC_OK;
    return key == SCI_BY_OS_ID ? SC_OS_ID_IN_USE : SC_USER_ID_IN_USE;
}

SCI_COLD static void take_key_from(struct sci_thread_change *change, enum sci_thread_key key,
                          struct sci_thread_record *holder)
{
    if (!sci_thread_has_ended(&holder->entry.info))
        sci_change_finish(change, holder);
    struct sci_thread_entry entry = holder->entry;
    if (key == SCI_BY_OS_ID)
        entry.owner = 0;
    else
        entry.info.user_id = 0;
    sci_registry_commit(change->state, holder, &entry);
}

sc_status sci_change_claim(struct sci_thread_change *change, enum sci_thread_key key,
                           uint64_t value, enum sci_key_claim claim)
{
    struct sci_thread_record *holder;
    sc_status status = find_key_holder(change, key, value, claim, &holder);
    if (status == SC_OK && holder)
        take_key_from(change, key, holder);
    return status;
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
    struct sci_thread_record *holder = NULL;
    sc_thread_id id;
    sc_status status = check_thread_spec(change->state, spec);
    if (status == SC_OK)
        status = find_key_holder(change, SCI_BY_USER_ID, spec->user_id, SCI_CLAIM_IF_DEAD, &holder);
    if (status == SC_OK)
        status = sci_registry_reserve_keys(change->state);
    if (status == SC_OK)
        status = sci_registry_take_record(change->state, &change->record, &id);
    if (status != SC_OK)
        return status;
    if (holder)
        take_key_from(change, SCI_BY_USER_ID, holder);

    if (launch)
        change->record->launch = *launch;
    char name[SC_THREAD_NAME_BYTES];
    copy_thread_name(name, spec->name);
    sci_registry_fill(change->record, id, spec, name);
    sci_change_step(change, SC_THREAD_CREATED, 0, SC_ON_ADD);
    return SC_OK;
}

sc_status sc_registry_add(sc_registry *registry, const sc_thread_spec *spec, sc_thread_id *added)
{
    static const sc_thread_spec nothing_known;
    struct sci_registry *state;
    struct sci_thread_change change;
    sc_status status = sci_registry_open(registry, &state);
    if (status != SC_OK || (status = sci_change_begin(&change, state)) != SC_OK)
        return status;
    status = sci_change_add(&change, spec ? spec : &nothing_known, NULL);
    if (status == SC_OK && added)
        *added = change.record->entry.info.id;
    return sci_change_end(&change, status);
}

/* A thread that the wrapper of pthread_create launched will start itself. */
static bool record_awaits_start(const struct sci_thread_record *record)
{
    return record->entry.info.state == SC_THREAD_CREATED && !record->launch.state;
}

sc_status sc_registry_withdraw(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    if (!record_awaits_start(change.record))
        return sci_change_end(&change, SC_ALREADY_STARTED);
    sci_change_release(&change, &change.record);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_start(sc_registry *registry, sc_thread_id id, uint64_t os_id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    bool is_fiber = change.record->entry.info.kind == SC_THREAD_FIBER;
    if (!record_awaits_start(change.record))
        status = SC_ALREADY_STARTED;
    else if (!is_fiber)
        status = sci_change_claim(&change, SCI_BY_OS_ID, os_id, SCI_CLAIM_IF_DEAD);
    if (status != SC_OK)
        return sci_change_end(&change, status);

    struct sci_thread *self = sci_thread_self();
    if (is_fiber || !self || self->os_id != os_id) {
        sci_change_step(&change, SC_THREAD_RUNNING, os_id, SC_ON_START);
        return sci_change_end(&change, SC_OK);
    }
    sci_change_edit(&change);
    sci_change_start_own(&change, self);
    sci_change_end_and_reap(&change);
    return SC_OK;
}

sc_status sc_registry_finish(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    const sc_thread_info *info = &change.record->entry.info;
    if (info->state == SC_THREAD_RUNNING)
        sci_change_finish(&change, change.record);
    else
        status = sci_thread_has_ended(info) ? SC_ALREADY_FINISHED : SC_NOT_STARTED;
    return sci_change_end(&change, status);
}

/* Begins a change to a thread that is neither joined nor detached. */
static sc_status begin_with_joinable(struct sci_thread_change *change, sc_registry *registry,
                                     sc_thread_id id)
{
    sc_status status = sci_change_begin_for(change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    if (change->record->entry.info.detached)
        return sci_change_end(change, SC_ALREADY_DETACHED);
    if (change->record->entry.info.state == SC_THREAD_JOINED)
        return sci_change_end(change, SC_ALREADY_JOINED);
    return SC_OK;
}

sc_status sc_registry_join(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = begin_with_joinable(&change, registry, id);
    if (status != SC_OK)
        return status;
    const sc_thread_info *info = &change.record->entry.info;
    if (!sci_thread_has_ended(info)) {
        if (!sci_record_owner_is_gone(change.record))
            return sci_change_end(&change, SC_NOT_FINISHED);
        sci_change_finish(&change, change.record);
    }
    sci_change_step(&change, SC_THREAD_JOINED, info->os_id, SC_ON_JOIN);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_detach(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = begin_with_joinable(&change, registry, id);
    if (status != SC_OK)
        return status;
    sc_thread_info *info = sci_change_edit(&change);
    info->detached = true;
    if (sci_thread_has_ended(info))
        info->state = SC_THREAD_DETACHED;
    sci_change_commit(&change, SC_ON_DETACH);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_name(sc_registry *registry, sc_thread_id id, const char *name)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    copy_thread_name(sci_change_edit(&change)->name, name);
    sci_registry_commit(change.state, change.record, &change.entry);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_user_id(sc_registry *registry, sc_thread_id id, uint64_t user_id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    sci_change_edit(&change)->user_id = user_id;
    uint64_t key = sci_thread_key_of(&change.entry, SCI_BY_USER_ID);
    if (key && sci_thread_has_ended(&change.entry.info))
        status = sci_registry_reserve_keys(change.state);
    if (status == SC_OK)
        status = sci_change_claim(&change, SCI_BY_USER_ID, key, SCI_CLAIM_IF_DEAD);
    if (status == SC_OK)
        sci_registry_commit(change.state, change.record, &change.entry);
    return sci_change_end(&change, status);
}
