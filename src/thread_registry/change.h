/* The writer's side of a registry. A change is what one call does under the lock: a few commits,
 * and the events that they cause.
 *
 * One lock serves the changes of all registries, and guards the list of them. So there is no order
 * between registries for a signal handler or a fork to get wrong. It never spans user code: the
 * callbacks run after it is released. */
#ifndef SCI_THREAD_REGISTRY_CHANGE_H
#define SCI_THREAD_REGISTRY_CHANGE_H

#include "process/fork.h"
#include "thread_registry/store.h"

struct sci_registries {
    struct sci_lock lock;
    struct sci_registry *first;
    /* The OS id that the forking thread had, from our first fork hook to our last. Else 0. */
    _Atomic sci_os_id forking_os_id;
    /* The same in a child, until its registries are reset. If the fork interrupted a change, the
     * reset waits for the end of that change. */
    _Atomic sci_os_id unreset_os_id;
};

extern SCI_HIDDEN struct sci_registries sci_registries;

/* An adoption has the most events: it may finish two dead predecessors, then add and start. */
enum {
    SCI_MAX_DROPS_PER_FINISH = 4,
    SCI_MAX_THREAD_EVENTS = 2 * (1 + SCI_MAX_DROPS_PER_FINISH) + 2
};

struct sci_thread_event {
    struct sci_thread_record *record;
    sc_thread_id id;
    sc_thread_event kind;
};

struct sci_thread_change {
    struct sci_registry *state;
    enum sci_lock_result lock;
    struct sci_thread_record *record; /* The one that the change is about. */
    size_t event_count;
    struct sci_thread_event events[SCI_MAX_THREAD_EVENTS];
};

/* Returns the state for a query, which a host's fork handler may make before ours has run. */
static inline struct sci_registry *sci_registry_view(sc_registry *registry)
{
    /* Relaxed: it only matters in a child, whose threads all come after the store. */
    if (SCI_UNLIKELY(atomic_load_explicit(&sci_registries.forking_os_id, memory_order_relaxed)))
        sci_fork_catch_up();
    return sci_registry_state(registry);
}

/* ---- change.c. A begin that succeeds is paired with sci_change_end. ---- */

enum sci_lock_result sci_registries_lock(uint32_t timeout_ms);
void sci_registries_unlock(enum sci_lock_result lock);

/* Waits for the lock, and for the end of another thread's freeze. Returns SC_REENTERED if that
 * wait could never end. */
sc_status sci_change_begin(struct sci_thread_change *change, struct sci_registry *state);
/* Returns false rather than wait. */
bool sci_change_try_begin(struct sci_thread_change *change, struct sci_registry *state);
/* Begins, and maps the registry's state at first use. */
sc_status sci_change_open(struct sci_thread_change *change, sc_registry *registry);
/* Begins a change to the record of `id`. `state` may be NULL. */
sc_status sci_change_begin_for(struct sci_thread_change *change, struct sci_registry *state,
                               sc_thread_id id);

/* Commits, and keeps the event for the callback. */
void sci_change_commit(struct sci_thread_change *change, struct sci_thread_record *record,
                       const struct sci_thread_entry *entry, sc_thread_event event);

/* Unlocks, runs the callbacks, and returns `status`. */
sc_status sci_change_end(struct sci_thread_change *change, sc_status status);
/* The second half of that, after sci_registries_unlock. */
void sci_change_run_callbacks(const struct sci_thread_change *change);

/* Sleeps for a moment, between looks at what another thread is about to finish. */
void sci_registry_nap(void);
/* Ends a visit that was counted with the lock held. The state may be gone afterwards. */
void sci_registry_leave(struct sci_registry *state);

/* ---- lifecycle.c ---- */

/* Adds a record, and makes it the change's. `launch` may be NULL. */
sc_status sci_change_add(struct sci_thread_change *change, const sc_thread_spec *spec,
                         const struct sci_thread_launch *launch);
void sci_change_withdraw(struct sci_thread_change *change);
/* Finishes a live thread, and drops what is then past the limit. */
void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record);

/* What the caller knows about an earlier thread that still has a key which it needs. */
enum sci_key_claim {
    SCI_CLAIM_IF_DEAD,
    SCI_CLAIM_FROM_OS /* The system gave it to the new thread, so it is no longer the old one's. */
};

/* Takes a key from any record but the change's, unless a live thread has a right to it. */
sc_status sci_change_claim(struct sci_thread_change *change, enum sci_thread_key key,
                           uint64_t value, enum sci_key_claim claim);

/* ---- owner.c ---- */

/* Starts the change's record as the calling thread's. The second also takes the OS id and the
 * pthread_t from earlier records, for a thread that has just been created or met. */
void sci_change_start_own(struct sci_thread_change *change, struct sci_thread *self);
void sci_change_start_new_thread(struct sci_thread_change *change, struct sci_thread *self);

/* Finishes the threads that died unnoticed: all of them, or only if the running ones have doubled.
 */
sc_status sci_registry_reap(struct sci_registry *state);
void sci_registry_reap_if_due(struct sci_registry *state);

/* These three are handed down to lower layers when the first registry is used. */
void sci_registries_end_thread(struct sci_thread *self);
void sci_registries_adopt_own_thread(void);
struct sci_out;
bool sci_registries_print_own_thread(struct sci_out *out);

/* ---- fork.c ---- */

extern SCI_HIDDEN const struct sci_process_hooks sci_registry_hooks;
/* Ends the threads that a fork left behind, unless the caller holds the lock. */
void sci_registries_reset_child(void);

#endif
