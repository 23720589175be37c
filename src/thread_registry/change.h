/* The writer's side of a registry.
 *
 * One lock serves the changes of all registries, and guards the list of them. So there is no order
 * between registries for a signal handler or a fork to get wrong. It never spans user code: a
 * change notes its events, and the callbacks run after the lock is released. */
#ifndef SCI_THREAD_REGISTRY_CHANGE_H
#define SCI_THREAD_REGISTRY_CHANGE_H

#include "process/fork.h"
#include "process/lock.h"
#include "thread_registry/state.h"

struct sci_registries {
    struct sci_lock lock;
    struct sci_registry *first;
    /* The OS id that the forking thread had, from our first fork hook to our last. Else 0. */
    _Atomic sci_os_id forker;
    /* The same in a child, until the other threads are forgotten. If the fork interrupted a
     * change, that waits for its end. */
    _Atomic sci_os_id unhandled_forker;
};

extern SCI_HIDDEN struct sci_registries sci_registries;

/* An adoption has the most events: it may finish two dead predecessors, then add and start. */
enum {
    SCI_MAX_DROPS_PER_FINISH = 4,
    SCI_MAX_THREAD_EVENTS = 2 * (1 + SCI_MAX_DROPS_PER_FINISH) + 2
};

struct sci_thread_notice {
    struct sci_thread_record *record;
    sc_thread_id id;
    sc_thread_event event;
};

struct sci_thread_change {
    struct sci_registry *state;
    enum sci_lock_result lock;
    /* The record that the change is about, and what sci_change_edit copied from it. */
    struct sci_thread_record *record;
    struct sci_thread_entry entry;

    size_t event_count;
    struct sci_thread_notice events[SCI_MAX_THREAD_EVENTS];
};

/* change.c. A begin that returns SC_OK is paired with sci_change_end. */

enum sci_lock_result sci_registries_lock(uint32_t timeout_ms);
void sci_registries_unlock(enum sci_lock_result lock);
/* Maps the registry's state at first use. */
sc_status sci_registry_open(sc_registry *registry, struct sci_registry **state);
sc_status sci_change_begin(struct sci_thread_change *change, struct sci_registry *state);
/* Opens the registry, then begins. */
sc_status sci_change_open(struct sci_thread_change *change, sc_registry *registry);
/* Also selects the record of `id`. `state` may be NULL. */
sc_status sci_change_begin_for(struct sci_thread_change *change, struct sci_registry *state,
                               sc_thread_id id);
/* The same from the registry, which it does not map. */
sc_status sci_change_open_for(struct sci_thread_change *change, sc_registry *registry,
                              sc_thread_id id);
/* Returns false rather than wait. */
bool sci_change_try_begin(struct sci_thread_change *change, struct sci_registry *state);
/* Unlocks, runs the callbacks, and returns `status`. */
sc_status sci_change_end(struct sci_thread_change *change, sc_status status);

void sci_change_note_for_callback(struct sci_thread_change *change,
                                  struct sci_thread_record *record, sc_thread_event event);
/* Commits the copy that is being edited, and notes the event. */
void sci_change_commit(struct sci_thread_change *change, sc_thread_event event);

static inline void sci_change_prepare(struct sci_thread_change *change, struct sci_registry *state)
{
    change->state = state;
    change->record = NULL;
    change->event_count = 0;
}

/* Comes before the commit, so that a fork between the two leaves too many references, not too few.
 */
static inline void sci_change_note(struct sci_thread_change *change,
                                   struct sci_thread_record *record, sc_thread_event event)
{
    if (change->state->settings.on_event)
        sci_change_note_for_callback(change, record, event);
}

/* A thread that the wrapper of pthread_create launched will start itself. */
static inline bool sci_record_awaits_start(const struct sci_thread_record *record)
{
    return record->entry.info.state == SC_THREAD_CREATED && !record->launch.state;
}

static inline sc_status sci_record_joinability(const struct sci_thread_record *record)
{
    if (record->entry.info.detached)
        return SC_ALREADY_DETACHED;
    return record->entry.info.state == SC_THREAD_JOINED ? SC_ALREADY_JOINED : SC_OK;
}

static inline bool sci_record_is_callers(const struct sci_thread_record *record)
{
    struct sci_thread *self = record->entry.owner ? sci_thread_self() : NULL;
    return self && self->serial == record->entry.owner;
}

/* Costs a system call if another thread owns the record. */
static inline bool sci_record_owner_is_gone(const struct sci_thread_record *record)
{
    return record->entry.owner && !sci_record_is_callers(record) &&
           sci_thread_is_gone(record->owner_block, record->entry.owner);
}

/* With the lock held: ends the freeze, if any, and wakes the changes that it delayed. */
void sci_registry_lift_freeze(struct sci_registry *state);
/* Ends a visit that was counted with the lock held. The state may be gone afterwards. */
void sci_registry_leave(struct sci_registry *state);

/* lifecycle.c */

/* Returns a copy of the selected record, to change and commit. */
sc_thread_info *sci_change_edit(struct sci_thread_change *change);
/* Adds a record, and selects it. `launch` may be NULL. */
sc_status sci_change_add(struct sci_thread_change *change, const sc_thread_spec *spec,
                         const struct sci_thread_launch *launch);

/* retention.c */

/* Finishes a thread that has not ended, and drops what is then past the limit. */
void sci_change_finish(struct sci_thread_change *change, struct sci_thread_record *record);
/* Only commits the end of a thread, and queues its record to be dropped in its turn. */
void sci_registry_commit_finish(struct sci_registry *state, struct sci_thread_record *record);
/* Vacates the selected record, whose thread has not started. */
void sci_change_withdraw(struct sci_thread_change *change);

/* amend.c */

void sci_copy_thread_name(char out[SC_THREAD_NAME_BYTES], const char *name);

/* keys.c */

/* What the caller knows about an earlier thread that still has a key which it needs. */
enum sci_key_claim {
    SCI_CLAIM_IF_DEAD,
    SCI_CLAIM_FROM_OS /* The system gave it to the new thread, so it is no longer the old one's. */
};

/* Finds who else has a key, if anyone, and says whether that thread stands in the way. */
sc_status sci_change_find_holder(struct sci_thread_change *change, enum sci_thread_key key,
                                 uint64_t value, enum sci_key_claim claim,
                                 struct sci_thread_record **holder);
void sci_change_take_key(struct sci_thread_change *change, enum sci_thread_key key,
                         struct sci_thread_record *holder);
/* Does both, so that the selected record can have the key. */
sc_status sci_change_claim(struct sci_thread_change *change, enum sci_thread_key key,
                           uint64_t value, enum sci_key_claim claim);

/* owner.c */

sc_thread_id sci_registry_find_or_adopt(sc_registry *registry);
/* Commits the copy that is being edited, as running and owned by the calling thread. */
void sci_change_start_own(struct sci_thread_change *change, struct sci_thread *self);
/* Starts the selected record as the calling thread, which has just been created or met. */
void sci_change_start_new_thread(struct sci_thread_change *change, struct sci_thread *self);
struct sci_out;
bool sci_registry_print_own_thread(struct sci_out *out);

/* reap.c */

sc_status sci_registry_reap(struct sci_registry *state);
/* Ends a change that gave a record an owner, and reaps if the running threads have doubled. */
void sci_change_end_and_reap(struct sci_thread_change *change);

/* fork.c */

extern SCI_HIDDEN const struct sci_process_hooks sci_registry_fork_hooks;
/* Completes or undoes the change of a thread that a fork left behind with the lock. */
void sci_registries_repair(void);
/* Ends the threads that `unhandled_forker` left behind, unless the caller holds the lock. */
void sci_registries_forget_others(void);

/* Returns the state for a query, which a host's fork handler may make before ours has run. */
static inline struct sci_registry *sci_registry_view(sc_registry *registry)
{
    /* Relaxed: it only matters to the forking thread, which wrote it. */
    if (SCI_UNLIKELY(atomic_load_explicit(&sci_registries.forker, memory_order_relaxed)))
        sci_fork_catch_up();
    return sci_registry_state(registry);
}

#endif
