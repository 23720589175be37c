/* The frame around every change: the lock, the freeze, the retention limit and the callbacks.
 * Every user of a registry links this file, so it also plugs the registry into the base. */
#include "thread_registry/change.h"

struct sci_registries sci_registries;

const struct sci_fork_hooks *sci_fork_registries = &sci_registry_fork_hooks;
bool (*sci_print_own_thread)(struct sci_out *out) = sci_registry_print_own_thread;

SCI_COLD static sc_status open_new_registry(sc_registry *registry, struct sci_registry **state)
{
    enum sci_lock_result lock = sci_lock_acquire(&sci_registries.lock);
    if (lock == SCI_LOCK_REENTERED)
        return SC_REENTERED;
    *state = sci_registry_state(registry);
    sc_status status = SC_OK;
    if (!*state && (status = sci_registry_map(registry, state)) == SC_OK) {
        (*state)->next = sci_registries.first;
        /* Keeps the list whole for a handler on this thread. */
        atomic_signal_fence(memory_order_release);
        sci_registries.first = *state;
        /* Release: pairs with the load in sci_registry_state. */
        atomic_store_explicit(SCI_ATOMIC(registry->state), *state, memory_order_release);
    }
    sci_registries_unlock(lock);
    return status;
}

sc_status sci_registry_open(sc_registry *registry, struct sci_registry **state)
{
    *state = sci_registry_view(registry);
    return *state ? SC_OK : open_new_registry(registry, state);
}

static void handle_interrupting_fork(void)
{
    /* Relaxed: only a handler on this thread sets it. */
    if (SCI_UNLIKELY(atomic_load_explicit(&sci_registries.unhandled_forker, memory_order_relaxed)))
        sci_registries_forget_others(atomic_exchange(&sci_registries.unhandled_forker, 0));
}

void sci_registries_unlock(enum sci_lock_result lock)
{
    if (lock < SCI_LOCK_REENTERED)
        handle_interrupting_fork();
    sci_lock_release(&sci_registries.lock, lock);
}

/* A host's fork handler passes through the freeze: the freezer may be waiting for a lock that our
 * fork hooks hold. */
static bool change_is_frozen_out(const struct sci_thread_change *change)
{
    sci_thread_serial freezer = change->state->freezer;
    if (SCI_LIKELY(!freezer) || change->lock == SCI_LOCK_BORROWED)
        return false;
    struct sci_thread *self = sci_thread_self();
    return !self || self->serial != freezer;
}

static void prepare_thread_change(struct sci_thread_change *change, struct sci_registry *state)
{
    change->state = state;
    change->ended_a_thread = false;
    change->record = NULL;
    change->event_count = 0;
}

sc_status sci_change_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    prepare_thread_change(change, state);
    for (;;) {
        change->lock = sci_lock_acquire(&sci_registries.lock);
        if (change->lock == SCI_LOCK_REENTERED)
            return SC_REENTERED;
        handle_interrupting_fork();
        uint32_t thaws = state->thaws;
        if (!change_is_frozen_out(change))
            return SC_OK;
        sci_registries_unlock(change->lock);
        sci_os_wait(&state->thaws, thaws, SCI_FOREVER);
    }
}

SCI_COLD bool sci_change_try_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    prepare_thread_change(change, state);
    change->lock = sci_lock_acquire_within(&sci_registries.lock, 0);
    if (change->lock < SCI_LOCK_REENTERED && !change_is_frozen_out(change))
        return true;
    sci_registries_unlock(change->lock);
    return false;
}

sc_status sci_change_begin_for(struct sci_thread_change *change, struct sci_registry *state,
                               sc_thread_id id)
{
    struct sci_thread_record *record =
        state ? sci_registry_record(state, sci_thread_slot(id)) : NULL;
    if (!record)
        return SC_UNKNOWN_THREAD;
    sc_status status = sci_change_begin(change, state);
    if (status != SC_OK)
        return status;
    sci_change_select(change, record);
    status = sci_thread_id_status(&record->entry.info, id);
    return status == SC_OK ? SC_OK : sci_change_end(change, status);
}

static void note_thread_event(struct sci_thread_change *change, struct sci_thread_record *record,
                              sc_thread_event event)
{
    if (!change->state->settings.on_event) {
        if (event == SC_ON_RELEASE)
            sci_registry_spare_record(change->state, record);
        return;
    }
    /* An add also takes the reference for being on record, and a release only gives that up.
     * Relaxed: that reference keeps the count above zero while the lock is held. */
    if (event != SC_ON_RELEASE)
        atomic_fetch_add_explicit(&record->references, event == SC_ON_ADD ? 2 : 1,
                                  memory_order_relaxed);
    size_t last = change->event_count++;
    change->events[last].record = record;
    change->events[last].id = record->entry.info.id;
    change->events[last].event = event;
}

void sci_change_commit(struct sci_thread_change *change, struct sci_thread_record *record,
                       const struct sci_thread_entry *entry, sc_thread_event event)
{
    sci_registry_commit(change->state, record, entry);
    note_thread_event(change, record, event);
}

void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record)
{
    sci_registry_commit_finish(change->state, record);
    note_thread_event(change, record, SC_ON_FINISH);
    change->ended_a_thread = true;
}

void sci_change_release(struct sci_thread_change *change, struct sci_thread_record *record)
{
    struct sci_thread_entry entry = record->entry;
    entry.owner = 0;
    entry.info.state = SCI_THREAD_VACANT;
    sci_change_commit(change, record, &entry, SC_ON_RELEASE);
}

/* A record whose owner still runs destructors stays past the limit, until a later thread ends. */
static void drop_oldest_records(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    struct sci_thread_record **link = &state->oldest_ended;
    for (uint64_t newer = state->counts.ended;
         newer > state->settings.max_ended && change->event_count < SCI_MAX_THREAD_EVENTS;
         newer--) {
        struct sci_thread_record *record = *link;
        if (record->entry.owner && !sci_record_owner_is_gone(record)) {
            link = &record->next;
        } else {
            *link = record->next; /* Never the tail, since at least one ended thread is kept. */
            sci_change_release(change, record);
        }
    }
}

SCI_NOINLINE static void run_thread_callbacks(const struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    const sc_registry *settings = &state->settings;
    for (size_t i = 0; i < change->event_count; i++) {
        struct sci_thread_record *record = change->events[i].record;
        sc_thread_id id = change->events[i].id;
        void *payload = sci_registry_payload(state, record);
        if (change->events[i].event != SC_ON_RELEASE)
            settings->on_event(settings->context, change->events[i].event, id, payload);
        /* Acquire and release: pairs with itself, so the last callback follows all the others. */
        sci_race_release(&record->references);
        if (atomic_fetch_sub_explicit(&record->references, 1, memory_order_acq_rel) == 1) {
            sci_race_acquire(&record->references);
            settings->on_event(settings->context, SC_ON_RELEASE, id, payload);
            sci_race_release(record);
            sci_registry_spare_record(state, record);
        }
    }
}

sc_status sci_change_end(struct sci_thread_change *change, sc_status status)
{
    if (change->ended_a_thread)
        drop_oldest_records(change);
    sci_registries_unlock(change->lock);
    if (change->event_count)
        run_thread_callbacks(change);
    return status;
}

SCI_COLD void sci_registry_lift_freeze(struct sci_registry *state)
{
    if (!atomic_exchange(&state->freezer, 0))
        return;
    atomic_fetch_add(&state->thaws, 1);
    sci_os_wake(&state->thaws, true);
}

SCI_COLD void sci_registry_leave(struct sci_registry *state)
{
    /* It is 0 in the child of a fork that a callback made during the visit. */
    if (atomic_load(&state->visitors))
        atomic_fetch_sub(&state->visitors, 1);
}
