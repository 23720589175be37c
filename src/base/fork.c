/* Runs the components' fork hooks in one fixed order. */
#include "base/fork.h"

#include "base/lock.h"
#include "base/thread.h"

#include <sancommon/process.h>

SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_enrolled_mutexes;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_logs;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_registries;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_jit;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_modules;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_mutex_queues;

/* Lets one thread fork at a time, so that a child knows which thread it is. */
static struct sci_lock forker_lock;
static _Atomic(struct sci_thread *) forker;
static _Atomic uint64_t forker_process;

static void announce_fork(void)
{
    sci_lock_before_fork(&forker_lock);
    atomic_store(&forker_process, sci_os_process_id());
    atomic_store(&forker, sci_thread_self());
}

static void withdraw_fork(void)
{
    atomic_store(&forker, NULL);
    sci_lock_after_fork(&forker_lock);
}

static const struct sci_fork_hooks *const forker_hooks =
    &(const struct sci_fork_hooks){.before = announce_fork, .after = withdraw_fork};

/* The runtime's own mutexes come first, since it calls the library while it holds them. */
static const struct sci_fork_hooks *const *const fork_order[] = {
    &sci_fork_enrolled_mutexes, &forker_hooks, &sci_fork_logs,
    &sci_fork_registries,       &sci_fork_jit, &sci_fork_modules,
    &sci_fork_mutex_queues,
};

SCI_COLD static void forget_other_threads(struct sci_thread *survivor)
{
    atomic_store(&forker, NULL);
    sci_thread_forget_others(survivor);
    for (size_t stage = SCI_COUNT(fork_order); stage-- > 0;)
        if (*fork_order[stage] && (*fork_order[stage])->forget_others)
            (*fork_order[stage])->forget_others();
}

void sci_fork_catch_up(void)
{
    struct sci_thread *survivor = atomic_load(&forker);
    if (survivor && atomic_load(&forker_process) != sci_os_process_id())
        forget_other_threads(survivor);
}

SCI_COLD void sc_fork_before(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self || self->locals.fork_depth++ > 0)
        return;
    for (size_t stage = 0; stage < SCI_COUNT(fork_order); stage++)
        if (*fork_order[stage] && (*fork_order[stage])->before)
            (*fork_order[stage])->before();
}

SCI_COLD void sc_fork_after_in_parent(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self || self->locals.fork_depth == 0 || --self->locals.fork_depth > 0)
        return;
    for (size_t stage = SCI_COUNT(fork_order); stage-- > 0;)
        if (*fork_order[stage] && (*fork_order[stage])->after)
            (*fork_order[stage])->after();
}

SCI_COLD void sc_fork_after_in_child(void)
{
    /* Not left to sci_fork_catch_up: in a new PID namespace the child may have its parent's id. */
    struct sci_thread *survivor = atomic_load(&forker);
    if (survivor)
        forget_other_threads(survivor);
    struct sci_thread *self = sci_thread_self();
    /* There was no memory for a block before the fork, so no hook ran. */
    if (!self || self->locals.fork_depth == 0)
        forget_other_threads(self);
    sc_fork_after_in_parent();
}

__attribute__((constructor(101))) static void watch_fork(void)
{
    sci_os_watch_fork(sc_fork_before, sc_fork_after_in_parent, sc_fork_after_in_child);
}
