/* Runs the components' fork hooks in one fixed order. */
#include "base/fork.h"

#include "base/lock.h"
#include "base/thread.h"

#include <sancommon/process.h>

SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_enrolled_mutexes;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_logs;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_signals;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_registries;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_jit;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_modules;
SCI_OPTIONAL const struct sci_fork_hooks *sci_fork_mutex_queues;

/* Lets one thread fork at a time, so that a child knows which thread it is. */
static struct sci_lock forker_lock;
static _Atomic(struct sci_thread *) forker;
static _Atomic uint64_t forker_process;

/* A signal handler, or a host's fork handler, may fork at any point of another fork. So every level
 * announces itself, and pushes these bits on the thread's `fork_levels` to undo just that. */
enum { LEVEL_TOOK_LOCK = 1, LEVEL_WAS_ANNOUNCED = 2, LEVEL_BITS = 2 };

static void set_forker(struct sci_thread *thread)
{
    /* A handler that forked between these would leave its child with the parent's id. */
    sci_signal_mask signals = sci_os_block_signals();
    atomic_store(&forker_process, sci_os_process_id());
    atomic_store(&forker, thread);
    sci_os_restore_signals(signals);
}

static void announce_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    uint32_t level = sci_lock_acquire(&forker_lock) != SCI_LOCK_REENTERED ? LEVEL_TOOK_LOCK
                     : atomic_load(&forker)                               ? LEVEL_WAS_ANNOUNCED
                                                                          : 0;
    self->locals.fork_levels = self->locals.fork_levels << LEVEL_BITS | level;
    set_forker(self);
}

static void withdraw_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    uint32_t level = self->locals.fork_levels;
    self->locals.fork_levels = level >> LEVEL_BITS;
    set_forker(level & LEVEL_WAS_ANNOUNCED ? self : NULL);
    if (level & LEVEL_TOOK_LOCK)
        sci_lock_release(&forker_lock, SCI_LOCK_TAKEN);
}

static const struct sci_fork_hooks *const forker_hooks =
    &(const struct sci_fork_hooks){.before = announce_fork, .after = withdraw_fork};

/* The runtime's own mutexes come first, since it calls the library while it holds them. */
static const struct sci_fork_hooks *const *const fork_order[] = {
    &sci_fork_enrolled_mutexes, &forker_hooks, &sci_fork_logs,    &sci_fork_signals,
    &sci_fork_registries,       &sci_fork_jit, &sci_fork_modules, &sci_fork_mutex_queues,
};

SCI_COLD static void forget_other_threads(struct sci_thread *survivor)
{
    /* Without TLS, a handler could not find this thread's block meanwhile. */
    sci_signal_mask signals = sci_os_block_signals();
    atomic_store(&forker, NULL);
    sci_thread_forget_others(survivor);
    for (size_t stage = SCI_COUNT(fork_order); stage-- > 0;)
        if (*fork_order[stage] && (*fork_order[stage])->forget_others)
            (*fork_order[stage])->forget_others();
    sci_os_restore_signals(signals);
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
    if (!self)
        return;
    if (self->locals.fork_depth++ > 0) {
        announce_fork();
        return;
    }
    for (size_t stage = 0; stage < SCI_COUNT(fork_order); stage++)
        if (*fork_order[stage] && (*fork_order[stage])->before)
            (*fork_order[stage])->before();
}

SCI_COLD void sc_fork_after_in_parent(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self || self->locals.fork_depth == 0)
        return;
    if (self->locals.fork_depth > 1)
        withdraw_fork();
    else
        for (size_t stage = SCI_COUNT(fork_order); stage-- > 0;)
            if (*fork_order[stage] && (*fork_order[stage])->after)
                (*fork_order[stage])->after();
    /* Last, so that a signal handler passes through each lock until it is released. */
    self->locals.fork_depth--;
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
