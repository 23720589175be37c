/* What surrounds every change: the lock, the freeze and the callbacks. Also a registry's own
 * beginning and end. */
#include "thread_registry/change.h"

#include "base/assert.h"
#include "output/fatal.h"

struct sci_registries sci_registries;

static void repair_every_registry(void)
{
    /* A handler's query would miss keys while their tables are rebuilt. */
    sci_signal_mask signals = sci_os_block_signals();
    for (struct sci_registry *state = sci_registries.first; state; state = state->next)
        sci_registry_repair(state);
    sci_os_restore_signals(signals);
}

enum sci_lock_result sci_registries_lock(uint32_t timeout_ms)
{
    enum sci_lock_result lock =
        timeout_ms == SCI_FOREVER
            ? sci_lock_acquire(&sci_registries.lock, SCI_RANK_REGISTRY)
            : sci_lock_acquire_within(&sci_registries.lock, SCI_RANK_REGISTRY, timeout_ms);
    if (lock == SCI_LOCK_ORPHANED)
        repair_every_registry();
    return lock;
}

void sci_registries_unlock(enum sci_lock_result lock)
{
    sci_lock_release(&sci_registries.lock, lock);
    if (sci_registries.unreset_os_id)
        sci_registries_reset_child();
}

void sci_registry_nap(void)
{
    enum { REGISTRY_NAP_US = 200 };
    sci_nap(REGISTRY_NAP_US);
}

static sc_status ensure_registry_state(sc_registry *registry)
{
    if (sci_registry_view(registry))
        return SC_OK;
    if (!registry)
        return SC_INVALID_ARGUMENT;
    sci_set_hooks(SCI_HOOKS_REGISTRIES, &sci_registry_hooks);
    sci_set_thread_printer(sci_registries_print_own_thread);
    sci_os_watch_system_workers(sci_registries_adopt_own_thread);
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    if (!sci_lock_was_acquired(lock))
        return SC_REENTERED;
    struct sci_registry *state = sci_registry_state(registry);
    sc_status status = SC_OK;
    if (!state && (status = sci_registry_map(registry, &state)) == SC_OK) {
        state->next = sci_registries.first;
        SCI_KEEP_ORDER_FOR_FORK();
        sci_registries.first = state;
        SCI_REGISTRY_STORE(*SCI_ATOMIC(registry->state), state);
    }
    sci_registries_unlock(lock);
    return status;
}

/* ---- The freeze ----
 *
 * It is a lock of its own, so a fork and other registries carry on meanwhile. A change never takes
 * it, but looks at it under the lock of changes. A host's fork handler passes through, since the
 * holder may be waiting for a mutex that the fork holds. */

sc_status sc_registry_freeze(sc_registry *registry)
{
    struct sci_thread *self = sci_thread_self();
    sc_status status = self ? ensure_registry_state(registry) : SC_NO_MEMORY;
    if (status != SC_OK)
        return status;
    if (sci_lock_is_held(&sci_registries.lock))
        return SC_REENTERED;
    struct sci_registry *state = sci_registry_state(registry);
    enum sci_lock_result freeze = sci_lock_acquire_within(
        &state->freeze, SCI_RANK_FREEZE, sci_thread_is_forking(self) ? 0 : SCI_FOREVER);
    if (freeze == SCI_LOCK_TIMED_OUT)
        return SC_REENTERED;
    if (freeze == SCI_LOCK_REENTERED) {
        state->nested_freezes++;
        return SC_OK;
    }
    state->nested_freezes = 0; /* The last holder may have died. */
    /* A collector must not be sent to the stack of a dead thread. Being a change, this also waits
     * for the end of one that had passed the freeze. */
    status = sci_registry_reap(state);
    if (status != SC_OK)
        sci_lock_release(&state->freeze, freeze);
    return status;
}

sc_status sc_registry_thaw(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    if (!state || !sci_lock_is_held(&state->freeze))
        return SC_NOT_FROZEN;
    if (state->nested_freezes > 0)
        state->nested_freezes--;
    else
        sci_lock_release(&state->freeze, SCI_LOCK_TAKEN);
    return SC_OK;
}

static bool freeze_delays_caller(const struct sci_registry *state)
{
    return state->freeze.owner && !sci_lock_is_held(&state->freeze) &&
           !sci_thread_is_forking(sci_thread_self());
}

/* ---- Beginning a change ---- */

static bool lock_for_change(struct sci_thread_change *change, struct sci_registry *state,
                            uint32_t timeout_ms)
{
    change->state = state;
    change->record = NULL;
    change->event_count = 0;
    change->lock = sci_registries_lock(timeout_ms);
    return sci_lock_was_acquired(change->lock);
}

sc_status sci_change_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    if (!sci_thread_is_forking(sci_thread_self()))
        sci_lock_declare_wait(&state->freeze, SCI_RANK_FREEZE);
    /* A wait that times out could never end, as when the caller has stopped the holder. */
    bool may_wait = true;
    while (lock_for_change(change, state, SCI_FOREVER)) {
        if (!may_wait || !freeze_delays_caller(state))
            return SC_OK;
        sci_registries_unlock(change->lock);
        may_wait = sci_lock_await_release(&state->freeze, SCI_RANK_FREEZE) != SCI_LOCK_TIMED_OUT;
    }
    return SC_REENTERED;
}

bool sci_change_try_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    if (lock_for_change(change, state, 0) && !freeze_delays_caller(state))
        return true;
    sci_registries_unlock(change->lock);
    return false;
}

sc_status sci_change_open(struct sci_thread_change *change, sc_registry *registry)
{
    sc_status status = ensure_registry_state(registry);
    return status == SC_OK ? sci_change_begin(change, sci_registry_state(registry)) : status;
}

sc_status sci_change_begin_for(struct sci_thread_change *change, struct sci_registry *state,
                               sc_thread_id id)
{
    struct sci_thread_record *record = sci_registry_record(state, sci_thread_slot(id));
    if (!record)
        return SC_UNKNOWN_THREAD;
    sc_status status = sci_change_begin(change, state);
    if (status != SC_OK)
        return status;
    change->record = record;
    status = sci_thread_id_status(&record->entry.info, id);
    return status == SC_OK ? SC_OK : sci_change_end(change, status);
}

/* ---- Callbacks ----
 *
 * Several threads may be running callbacks for one record, and SC_ON_RELEASE must follow them all.
 * So `pending_events` counts the events that are not over, and the commit that vacates the record
 * also sets RELEASE_IS_DUE. Whoever ends the last event makes that call, and clears the bit. */
#define RELEASE_IS_DUE (UINT32_C(1) << 31)

void sci_change_commit(struct sci_thread_change *change, struct sci_thread_record *record,
                       const struct sci_thread_entry *entry, sc_thread_event event)
{
    if (change->state->settings.on_event) {
        SCI_ASSERT(change->event_count < SCI_MAX_THREAD_EVENTS);
        /* Relaxed: the lock orders it before any reuse of the record. */
        atomic_fetch_add_explicit(&record->pending_events,
                                  event == SC_ON_RELEASE ? 1 + RELEASE_IS_DUE : 1,
                                  memory_order_relaxed);
        change->events[change->event_count++] =
            (struct sci_thread_event){record, entry->info.id, event};
    }
    sci_registry_commit(change->state, record, entry);
}

void sci_change_run_callbacks(const struct sci_thread_change *change)
{
    const sc_registry *settings = &change->state->settings;
    for (size_t i = 0; i < change->event_count; i++) {
        struct sci_thread_event event = change->events[i];
        _Atomic uint32_t *pending = &event.record->pending_events;
        void *payload = sci_registry_payload(change->state, event.record);
        if (event.kind != SC_ON_RELEASE)
            settings->on_event(settings->context, event.kind, event.id, payload);
        /* Both updates pair with each other, and with the load in callbacks_are_over. */
        sci_race_release(pending);
        if (atomic_fetch_sub_explicit(pending, 1, memory_order_acq_rel) == 1 + RELEASE_IS_DUE) {
            sci_race_acquire(pending);
            settings->on_event(settings->context, SC_ON_RELEASE, event.id, payload);
            sci_race_release(pending);
            atomic_store_explicit(pending, 0, memory_order_release);
        }
    }
}

sc_status sci_change_end(struct sci_thread_change *change, sc_status status)
{
    sci_registries_unlock(change->lock);
    if (change->event_count)
        sci_change_run_callbacks(change);
    return status;
}

/* ---- Destruction ----
 *
 * Threads that the registry knows may be starting or exiting meanwhile. They count as visitors, and
 * find it through the list. So it is private once it is off the list with no visitors. */

void sci_registry_leave(struct sci_registry *state)
{
    /* It is 0 in the child of a fork that a callback made during the visit. */
    if (atomic_load(&state->visitors))
        atomic_fetch_sub(&state->visitors, 1);
}

static bool try_to_unlist_registry(struct sci_registry *state)
{
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    bool is_unvisited = state->visitors == 0;
    if (is_unvisited) {
        struct sci_registry **link = &sci_registries.first;
        while (*link != state)
            link = &(*link)->next;
        *link = state->next;
    }
    sci_registries_unlock(lock);
    return is_unvisited;
}

static void release_every_payload(struct sci_registry *state)
{
    /* A callback may still add threads. They must land ahead of this walk, and drop nothing. */
    state->settings.max_ended = SIZE_MAX;
    sci_registry_forget_vacant_records(state);
    struct sci_thread_record *record;
    for (size_t slot = 0; (record = sci_registry_record(state, slot)); slot++)
        if (record->entry.info.state != SCI_THREAD_VACANT)
            state->settings.on_event(state->settings.context, SC_ON_RELEASE, record->entry.info.id,
                                     sci_registry_payload(state, record));
}

void sc_registry_destroy(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    if (!state)
        return;
    if (state->freeze.owner) /* Whoever holds it, since visitors may be waiting. */
        sci_lock_release(&state->freeze, SCI_LOCK_TAKEN);
    while (!try_to_unlist_registry(state))
        sci_registry_nap();
    if (state->settings.on_event)
        release_every_payload(state);
    atomic_store(SCI_ATOMIC(registry->state), NULL);
    sci_lock_retire(&state->freeze);
    sci_registry_unmap(state);
}
