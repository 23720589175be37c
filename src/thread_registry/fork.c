/* Carries every registry across fork.
 *
 * No lock is held across the fork. A host's own fork handler may run after ours and join its
 * threads, and those need the lock to finish. So the child may find a change half made. The first
 * to take the orphaned lock repairs it. */
#include "thread_registry/change.h"

/* Fibers are only memory, and the child can still start a thread that the runtime has added. */
static bool needs_os_thread(const struct sci_thread_record *record)
{
    const sc_thread_info *info = &record->entry.info;
    return (info->state == SC_THREAD_CREATED && record->launch.state) ||
           (info->state == SC_THREAD_RUNNING && info->kind != SC_THREAD_FIBER);
}

/* With no callback: the thread may have stopped halfway through writing its payload. */
static void finish_lost_thread(struct sci_registry *state, struct sci_thread_record *record)
{
    struct sci_thread_entry entry = record->entry;
    entry.info.state = sci_state_once_finished(&entry.info);
    sci_registry_commit(state, record, &entry);
}

static void move_to_new_os_id(struct sci_registry *state, struct sci_thread_record *own,
                              sci_os_id os_id)
{
    struct sci_thread_entry entry;
    struct sci_thread_record *earlier = sci_registry_look_up(state, SCI_BY_OS_ID, os_id, &entry);
    if (earlier && earlier != own) {
        entry = earlier->entry;
        entry.owner = 0;
        sci_registry_commit(state, earlier, &entry);
    }
    entry = own->entry;
    entry.info.os_id = os_id;
    sci_registry_commit(state, own, &entry);
}

static void reset_registry_in_child(struct sci_registry *state, sci_os_id old_os_id)
{
    struct sci_thread *self = sci_fork_survivor;
    sci_thread_serial serial = self ? self->serial : 0;
    struct sci_thread_record *own = NULL, *record;
    for (size_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        const struct sci_thread_entry *entry = &record->entry;
        if (entry->owner ? entry->owner == serial
                         : sci_thread_key_of(entry, SCI_BY_OS_ID) == old_os_id)
            own = record;
        else if (needs_os_thread(record))
            finish_lost_thread(state, record);
        if (record->launch.state) /* A needless store would copy the page. */
            record->launch.state = NULL;
    }
    if (own)
        move_to_new_os_id(state, own, self ? self->os_id : sci_os_thread_id());

    atomic_store(&state->visitors, 0);
}

void sci_registries_reset_child(void)
{
    enum sci_lock_result lock = sci_registries_lock(0);
    if (!sci_lock_was_acquired(lock))
        return;
    sci_os_id old_os_id = atomic_exchange(&sci_registries.unreset_os_id, 0);
    for (struct sci_registry *state = sci_registries.first; old_os_id && state; state = state->next)
        reset_registry_in_child(state, old_os_id);
    sci_lock_release(&sci_registries.lock, lock);
}

static void registries_before_fork(void)
{
    atomic_store(&sci_registries.forking_os_id, sci_os_thread_id());
}

static void registries_in_child(void)
{
    /* It is 0 if the first hook had no memory to run, or the fork was within another. */
    sci_os_id old_os_id = atomic_load(&sci_registries.forking_os_id);
    atomic_store(&sci_registries.unreset_os_id, old_os_id ? old_os_id : sci_os_thread_id());
    sci_registries_reset_child();
    /* Last, since it sends other threads to sci_fork_catch_up, where they wait for this. */
    atomic_store(&sci_registries.forking_os_id, 0);
}

static void registries_after_fork(void)
{
    atomic_store(&sci_registries.forking_os_id, 0);
}

const struct sci_process_hooks sci_registry_hooks = {.before_fork = registries_before_fork,
                                                     .reset_child = registries_in_child,
                                                     .after_fork = registries_after_fork,
                                                     .end_thread = sci_registries_end_thread};
