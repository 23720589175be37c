/* Carries every registry across fork.
 *
 * No lock is held across the fork. A host's own fork handler may run after ours and join its
 * threads, and those need the lock to finish. So the child may find a change half made, and repairs
 * it. That relies on the order of a change's steps: a record joins the list of ended ones before
 * the commit that ends it, and leaves after the commit that drops it. At worst one slot is lost. */
#include "base/bytes.h"
#include "thread_registry/change.h"

static void repair_ended_list(struct sci_registry *state)
{
    struct sci_thread_record **link = &state->oldest_ended;
    while (*link) {
        if (sci_thread_has_ended(&(*link)->entry.info))
            link = &(*link)->next;
        else
            *link = (*link)->next;
    }
    state->ended_tail = link;
}

void sci_registries_repair(void)
{
    /* A handler's query would miss keys while the indexes are rebuilt. */
    sci_signal_mask signals = sci_os_block_signals();
    for (struct sci_registry *state = sci_registries.first; state; state = state->next) {
        struct sci_thread_tables *tables = state->tables;
        if (!tables)
            continue;
        sci_registry_redo_commit(state);
        repair_ended_list(state);
        for (enum sci_thread_key key = 0; key < SCI_THREAD_KEY_COUNT; key++) {
            sci_fill((void *)tables->cells[key], 0, sizeof(uint32_t) << tables->index_bits);
            tables->key_counts[key] = 0;
        }
        sci_registry_index_all(state, tables);
    }
    sci_os_restore_signals(signals);
}

/* Fibers are only memory, and the child can still start a thread that the runtime has added. */
static bool needs_os_thread(const struct sci_thread_record *record)
{
    const sc_thread_info *info = &record->entry.info;
    return (info->state == SC_THREAD_CREATED && record->launch.state) ||
           (info->state == SC_THREAD_RUNNING && info->kind != SC_THREAD_FIBER);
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

static void forget_others_in_registry(struct sci_registry *state, sci_os_id forker)
{
    struct sci_thread *self = sci_fork_survivor;
    sci_thread_serial serial = self ? self->serial : 0;
    struct sci_thread_record *own = NULL, *record;
    for (size_t slot = 0; (record = sci_registry_record(state, slot)); slot++) {
        const struct sci_thread_entry *entry = &record->entry;
        if (entry->owner ? entry->owner == serial
                         : sci_thread_key_of(entry, SCI_BY_OS_ID) == forker)
            own = record;
        else if (needs_os_thread(record))
            /* No callback: the thread may have stopped halfway through writing its payload. */
            sci_registry_commit_finish(state, record);
        if (record->launch.state) /* A needless store would copy the page. */
            record->launch.state = NULL;
    }
    if (own)
        move_to_new_os_id(state, own, self ? self->os_id : sci_os_thread_id());

    atomic_store(&state->visitors, 0);
    if (state->freezer != serial)
        sci_registry_lift_freeze(state);
}

void sci_registries_forget_others(void)
{
    enum sci_lock_result lock = sci_registries_lock(0);
    if (lock >= SCI_LOCK_REENTERED)
        return;
    sci_os_id forker = atomic_exchange(&sci_registries.unhandled_forker, 0);
    for (struct sci_registry *state = sci_registries.first; forker && state; state = state->next)
        forget_others_in_registry(state, forker);
    sci_lock_release(&sci_registries.lock, lock);
}

static void registries_before_fork(void)
{
    atomic_store(&sci_registries.forker, sci_os_thread_id());
}

static void registries_in_child(void)
{
    /* It is 0 if the first hook had no memory to run, or the fork was within another. */
    sci_os_id forker = atomic_load(&sci_registries.forker);
    atomic_store(&sci_registries.unhandled_forker, forker ? forker : sci_os_thread_id());
    sci_registries_forget_others();
    /* Last, since it sends other threads to sci_fork_catch_up, where they wait for this. */
    atomic_store(&sci_registries.forker, 0);
}

static void registries_after_fork(void)
{
    atomic_store(&sci_registries.forker, 0);
}

const struct sci_process_hooks sci_registry_fork_hooks = {.before_fork = registries_before_fork,
                                                          .reset_child = registries_in_child,
                                                          .after_fork = registries_after_fork};
