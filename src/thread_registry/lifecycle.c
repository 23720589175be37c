/* The changes that move a thread from state to state, or amend its record. Each checks everything
 * before its first commit, so a call that fails changes nothing. */
#include "base/assert.h"
#include "base/utf8.h"
#include "thread_registry/change.h"

/* ---- Finishing, and the limit on ended threads ---- */

static void vacate_record(struct sci_thread_change *change, struct sci_thread_record *record)
{
    struct sci_thread_entry entry = record->entry;
    entry.info.state = SCI_THREAD_VACANT;
    sci_change_commit(change, record, &entry, SC_ON_RELEASE);
}

/* Joined and detached threads go first, since a runtime may still need the payload of a joinable
 * one. A record whose owner still runs destructors stays past the limit, until a later finish. */
static void drop_excess_records(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    size_t event_limit = change->event_count + SCI_MAX_DROPS_PER_FINISH;
    struct sci_link *link = state->settled.next;
    for (uint64_t left = state->counts.ended;
         left > state->settings.max_ended && change->event_count < event_limit; left--) {
        if (link == &state->settled)
            link = state->joinable.next;
        struct sci_thread_record *record = SCI_RECORD_OF(link, by_state);
        link = link->next;
        if (!record->entry.owner || sci_record_owner_is_gone(record))
            vacate_record(change, record);
    }
}

void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record)
{
    SCI_ASSERT(sci_thread_is_live(record->entry.info.state));
    struct sci_thread_entry entry = record->entry;
    entry.info.state = sci_state_once_finished(&entry.info);
    sci_change_commit(change, record, &entry, SC_ON_FINISH);
    drop_excess_records(change);
}

/* ---- Passing an OS id or a user id from the thread that had it to a new one ---- */

/* Finds who else has a key, if anyone, and says whether that thread stands in the way. */
static sc_status find_key_holder(struct sci_thread_change *change, enum sci_thread_key key,
                                 uint64_t value, enum sci_key_claim claim,
                                 struct sci_thread_record **holder)
{
    struct sci_thread_entry entry;
    *holder = sci_registry_look_up(change->state, key, value, &entry);
    if (*holder == change->record)
        *holder = NULL;
    if (!*holder || !sci_thread_is_live(entry.info.state))
        return SC_OK;
    /* A user id with no owner may be the runtime's own number, which proves nothing. */
    bool is_superseded = claim == SCI_CLAIM_FROM_OS && (entry.owner || key == SCI_BY_OS_ID);
    if (is_superseded || sci_record_owner_is_gone(*holder))
        return SC_OK;
    return key == SCI_BY_OS_ID ? SC_OS_ID_IN_USE : SC_USER_ID_IN_USE;
}

static void take_key_from(struct sci_thread_change *change, enum sci_thread_key key,
                          struct sci_thread_record *holder)
{
    if (sci_thread_is_live(holder->entry.info.state))
        sci_change_finish(change, holder);
    struct sci_thread_entry entry = holder->entry;
    if (!sci_thread_key_of(&entry, key)) /* The finish took the key, or dropped the record. */
        return;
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

/* ---- Adding ---- */

static void copy_thread_name(char out[SC_THREAD_NAME_BYTES], const char *name)
{
    sci_fill(out, 0, SC_THREAD_NAME_BYTES);
    if (name)
        sci_utf8_abridge(out, SC_THREAD_NAME_BYTES, name);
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

/* Member by member: gcc zeroes an initializer this large with a slow string instruction. */
static void describe_new_thread(struct sci_thread_entry *entry, const sc_thread_spec *spec)
{
    sc_thread_info *info = &entry->info;
    info->state = SC_THREAD_CREATED;
    info->kind = spec->kind;
    info->os_id = 0;
    info->user_id = spec->user_id;
    info->parent = spec->parent;
    info->stack = spec->stack;
    info->detached = spec->detached;
    info->stack_low = spec->stack_low;
    info->stack_high = spec->stack_high;
    copy_thread_name(info->name, spec->name);
    entry->owner = 0;
}

sc_status sci_change_add(struct sci_thread_change *change, const sc_thread_spec *spec,
                         const struct sci_thread_launch *launch)
{
    struct sci_thread_entry entry;
    describe_new_thread(&entry, spec);
    struct sci_thread_record *holder = NULL;
    sc_status status = check_thread_spec(change->state, spec);
    if (status == SC_OK)
        status = find_key_holder(change, SCI_BY_USER_ID, spec->user_id, SCI_CLAIM_IF_DEAD, &holder);
    if (status == SC_OK)
        status = sci_registry_take_record(change->state, &change->record, &entry.info);
    if (status != SC_OK)
        return status;
    if (holder)
        take_key_from(change, SCI_BY_USER_ID, holder);
    if (launch)
        change->record->launch = *launch;
    sci_change_commit(change, change->record, &entry, SC_ON_ADD);
    return SC_OK;
}

sc_status sc_registry_add(sc_registry *registry, const sc_thread_spec *spec, sc_thread_id *added)
{
    static const sc_thread_spec nothing_known;
    struct sci_thread_change change;
    sc_status status = sci_change_open(&change, registry);
    if (status != SC_OK)
        return status;
    status = sci_change_add(&change, spec ? spec : &nothing_known, NULL);
    if (status == SC_OK && added)
        *added = change.record->entry.info.id;
    return sci_change_end(&change, status);
}

/* ---- The later changes ---- */

/* A thread that the wrapper of pthread_create launched will start itself. */
static bool awaits_start(const struct sci_thread_record *record)
{
    return record->entry.info.state == SC_THREAD_CREATED && !record->launch.state;
}

void sci_change_withdraw(struct sci_thread_change *change)
{
    SCI_ASSERT(awaits_start(change->record));
    vacate_record(change, change->record);
}

sc_status sc_registry_withdraw(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    if (!awaits_start(change.record))
        return sci_change_end(&change, SC_ALREADY_STARTED);
    sci_change_withdraw(&change);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_start(sc_registry *registry, sc_thread_id id, uint64_t os_id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    struct sci_thread_entry entry = change.record->entry;
    bool is_fiber = entry.info.kind == SC_THREAD_FIBER;
    if (!awaits_start(change.record))
        status = SC_ALREADY_STARTED;
    else if (!is_fiber)
        status = sci_change_claim(&change, SCI_BY_OS_ID, os_id, SCI_CLAIM_IF_DEAD);
    if (status != SC_OK)
        return sci_change_end(&change, status);

    struct sci_thread *self = sci_thread_self();
    if (!is_fiber && self && self->os_id == os_id) {
        sci_change_start_own(&change, self);
        sci_change_end(&change, SC_OK);
        sci_registry_reap_if_due(change.state);
        return SC_OK;
    }
    entry.info.state = SC_THREAD_RUNNING;
    entry.info.os_id = os_id;
    sci_change_commit(&change, change.record, &entry, SC_ON_START);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_finish(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    sc_thread_state state = change.record->entry.info.state;
    if (state != SC_THREAD_RUNNING)
        return sci_change_end(&change,
                              state == SC_THREAD_CREATED ? SC_NOT_STARTED : SC_ALREADY_FINISHED);
    sci_change_finish(&change, change.record);
    return sci_change_end(&change, SC_OK);
}

static sc_status check_joinable(const sc_thread_info *info)
{
    if (info->detached)
        return SC_ALREADY_DETACHED;
    return info->state == SC_THREAD_JOINED ? SC_ALREADY_JOINED : SC_OK;
}

/* A real join returns a moment before the kernel forgets the thread. */
static bool owner_ended_unnoticed(const struct sci_thread_record *record)
{
    return record->entry.owner &&
           (sci_os_thread_is_exiting(record->entry.info.os_id) || sci_record_owner_is_gone(record));
}

sc_status sc_registry_join(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    struct sci_thread_record *record = change.record;
    if ((status = check_joinable(&record->entry.info)) != SC_OK)
        return sci_change_end(&change, status);
    if (sci_thread_is_live(record->entry.info.state)) {
        if (!owner_ended_unnoticed(record))
            return sci_change_end(&change, SC_NOT_FINISHED);
        sci_change_finish(&change, record); /* As the newest joinable thread, it is not dropped. */
    }
    struct sci_thread_entry entry = record->entry;
    entry.info.state = SC_THREAD_JOINED;
    /* No thread joins itself, so the caller only acted for this one, under its own OS id. */
    if (sci_record_is_callers(record))
        entry.owner = 0;
    sci_change_commit(&change, record, &entry, SC_ON_JOIN);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_detach(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    struct sci_thread_entry entry = change.record->entry;
    if ((status = check_joinable(&entry.info)) != SC_OK)
        return sci_change_end(&change, status);
    entry.info.detached = true;
    if (entry.info.state == SC_THREAD_FINISHED)
        entry.info.state = SC_THREAD_DETACHED;
    sci_change_commit(&change, change.record, &entry, SC_ON_DETACH);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_name(sc_registry *registry, sc_thread_id id, const char *name)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    struct sci_thread_entry entry = change.record->entry;
    copy_thread_name(entry.info.name, name);
    sci_registry_commit(change.state, change.record, &entry);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_user_id(sc_registry *registry, sc_thread_id id, uint64_t user_id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_begin_for(&change, sci_registry_view(registry), id);
    if (status != SC_OK)
        return status;
    struct sci_thread_entry entry = change.record->entry;
    entry.info.user_id = user_id;
    status = sci_change_claim(&change, SCI_BY_USER_ID, sci_thread_key_of(&entry, SCI_BY_USER_ID),
                              SCI_CLAIM_IF_DEAD);
    if (status == SC_OK) /* Finishing a dead holder may have dropped this very record. */
        status = sci_thread_id_status(&change.record->entry.info, id);
    if (status == SC_OK)
        sci_registry_commit(change.state, change.record, &entry);
    return sci_change_end(&change, status);
}
