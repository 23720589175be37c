/* Carries every registry across fork. The hooks hold the lock of changes, so the child gets whole
 * records. They do not wait for a freeze, which spans user code. */
#include "thread_registry/change.h"

/* Fibers are only memory, and the child can still start a thread that the runtime has added. */
static bool is_left_behind_by_fork(const struct sci_thread_record *record)
{
    const sc_thread_info *info = &record->entry.info;
    return record->launch.state ||
           (info->state == SC_THREAD_RUNNING && info->kind != SC_THREAD_FIBER);
}

static void move_to_new_os_id(struct sci_registry *state, struct sci_thread_record *own)
{
    sci_os_id os_id = sci_os_thread_id();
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

static void forget_others_in_registry(struct sci_registry *state, sci_os_id forker)
{
    struct sci_thread *self = sci_thread_self();
    sci_thread_serial serial = self ? self->serial : 0;
    struct sci_thread_entry entry;
    struct sci_thread_record *own = sci_registry_look_up(state, SCI_BY_OS_ID, forker, &entry);
    if (own && entry.owner && entry.owner != serial)
        own = NULL;

    struct sci_thread_record *record;
    for (size_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        if (record == own || !is_left_behind_by_fork(record))
            continue;
        /* No callback: the thread may have stopped halfway through writing to its payload. */
        record->launch.state = NULL;
        sci_registry_commit_finish(state, record);
    }
    if (own)
        move_to_new_os_id(state, own);

    atomic_store(&state->visitors, 0);
    if (state->freezer != serial)
        sci_registry_lift_freeze(state);
}

SCI_COLD void sci_registries_forget_others(sci_os_id forker)
{
    for (struct sci_registry *state = sci_registries.first; state; state = state->next)
        forget_others_in_registry(state, forker);
}

static void registries_before_fork(void)
{
    sci_lock_before_fork(&sci_registries.lock);
    atomic_store(&sci_registries.forker, sci_os_thread_id());
}

static void registries_in_child(void)
{
    sci_os_id forker = atomic_exchange(&sci_registries.forker, 0);
    enum sci_lock_result lock = sci_lock_acquire(&sci_registries.lock);
    sci_os_id none = 0;
    if (lock == SCI_LOCK_REENTERED)
        atomic_compare_exchange_strong(&sci_registries.unhandled_forker, &none, forker);
    else
        sci_registries_forget_others(forker);
    sci_lock_release(&sci_registries.lock, lock);
}

static void registries_after_fork(void)
{
    atomic_store(&sci_registries.forker, 0);
    sci_lock_after_fork(&sci_registries.lock);
}

const struct sci_fork_hooks sci_registry_fork_hooks = {registries_before_fork, registries_in_child,
                                                       registries_after_fork};
