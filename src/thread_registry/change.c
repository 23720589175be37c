/* The frame around every change: the lock, the freeze and the callbacks.
 * Every user of a registry links this file, so it also plugs the registry into the base. */
#include "thread_registry/change.h"

#include "output/fatal.h"
#include "output/out.h"

/* How soon a delayed change notices that the freezer has died. */
enum { FREEZER_POLL_US = 100000 };

struct sci_registries sci_registries;

enum sci_lock_result sci_registries_lock(uint32_t timeout_ms)
{
    sci_set_hooks(SCI_HOOKS_REGISTRIES, &sci_registry_fork_hooks);
    sci_set_thread_printer(sci_registry_print_own_thread);
    enum sci_lock_result lock = sci_lock_acquire_within(&sci_registries.lock, timeout_ms);
    if (lock == SCI_LOCK_ORPHANED)
        sci_registries_repair();
    return lock;
}

void sci_registries_unlock(enum sci_lock_result lock)
{
    sci_lock_release(&sci_registries.lock, lock);
    if (sci_registries.unhandled_forker)
        sci_registries_forget_others();
}

SCI_COLD static sc_status open_new_registry(sc_registry *registry, struct sci_registry **state)
{
    if (!registry)
        return SC_INVALID_ARGUMENT;
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    if (lock == SCI_LOCK_REENTERED)
        return SC_REENTERED;
    *state = sci_registry_state(registry);
    sc_status status = SC_OK;
    if (!*state && (status = sci_registry_map(registry, state)) == SC_OK) {
        (*state)->next = sci_registries.first;
        SCI_KEEP_ORDER_FOR_FORK();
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

/* A host's fork handler passes through the freeze: the freezer may be waiting for a lock that our
 * fork hooks hold. */
SCI_COLD static bool freeze_holds_caller_back(sci_thread_serial freezer)
{
    struct sci_thread *self = sci_thread_self();
    return !self || (self->serial != freezer && !self->locals.fork_depth);
}

static bool change_is_frozen_out(const struct sci_thread_change *change)
{
    sci_thread_serial freezer = change->state->freezer;
    return SCI_UNLIKELY(freezer) && freeze_holds_caller_back(freezer);
}

/* Gives up the lock for a while. */
SCI_COLD static void wait_for_thaw(struct sci_thread_change *change)
{
    struct sci_registry *state = change->state;
    uint32_t thaws = state->thaws;
    if (sci_thread_serial_is_gone(state->freezer))
        sci_registry_lift_freeze(state);
    sci_thread_serial freezer = state->freezer;
    sci_registries_unlock(change->lock);
    sci_lend_report_gate(freezer); /* It may print before it thaws. */
    sci_os_wait(&state->thaws, thaws, FREEZER_POLL_US);
    sci_lend_report_gate(0);
    change->lock = sci_registries_lock(SCI_FOREVER);
}

sc_status sci_change_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    sci_change_prepare(change, state);
    change->lock = sci_registries_lock(SCI_FOREVER);
    if (change->lock == SCI_LOCK_REENTERED)
        return SC_REENTERED;
    while (change_is_frozen_out(change))
        wait_for_thaw(change);
    return SC_OK;
}

sc_status sci_change_open(struct sci_thread_change *change, sc_registry *registry)
{
    struct sci_registry *state;
    sc_status status = sci_registry_open(registry, &state);
    return status == SC_OK ? sci_change_begin(change, state) : status;
}

SCI_COLD bool sci_change_try_begin(struct sci_thread_change *change, struct sci_registry *state)
{
    sci_change_prepare(change, state);
    change->lock = sci_registries_lock(0);
    if (change->lock < SCI_LOCK_REENTERED && !change_is_frozen_out(change))
        return true;
    sci_registries_unlock(change->lock);
    return false;
}

sc_status sci_change_begin_for(struct sci_thread_change *change, struct sci_registry *state,
                               sc_thread_id id)
{
    struct sci_thread_record *record = sci_registry_record_of(state, id);
    if (!record)
        return SC_UNKNOWN_THREAD;
    sc_status status = sci_change_begin(change, state);
    if (status != SC_OK)
        return status;
    change->record = record;
    status = sci_thread_id_status(&record->entry.info, id);
    return status == SC_OK ? SC_OK : sci_change_end(change, status);
}

sc_status sci_change_open_for(struct sci_thread_change *change, sc_registry *registry,
                              sc_thread_id id)
{
    return sci_change_begin_for(change, sci_registry_view(registry), id);
}

/* An add also takes the reference for being on record, and a release only gives that up. */
void sci_change_note_for_callback(struct sci_thread_change *change,
                                  struct sci_thread_record *record, sc_thread_event event)
{
    /* Relaxed: the reference for being on record keeps the count above zero meanwhile. */
    if (event != SC_ON_RELEASE)
        atomic_fetch_add_explicit(&record->references, event == SC_ON_ADD ? 2 : 1,
                                  memory_order_relaxed);
    change->events[change->event_count++] =
        (struct sci_thread_notice){record, record->entry.info.id, event};
}

void sci_change_commit(struct sci_thread_change *change, sc_thread_event event)
{
    sci_change_note(change, change->record, event);
    sci_registry_commit(change->state, change->record, &change->entry);
}

static void run_thread_callbacks(const struct sci_thread_change *change)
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
            sci_registry_give_back_record(state, record);
        }
    }
}

sc_status sci_change_end(struct sci_thread_change *change, sc_status status)
{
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
