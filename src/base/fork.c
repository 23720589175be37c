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
/* The thread of a child that is running the `forget_others` hooks, or 0. */
static _Atomic sci_os_id forgetter;

enum { FORGETTER_POLL_US = 50 };

/* A signal handler, or a host's fork handler, may fork at any point of another fork. So every level
 * announces itself, and leaves the announcement standing unless it was the one to take the lock. */
static void update_announcement(struct sci_thread *self, bool withdraws)
{
    /* A handler that forked between these would leave its child with the parent's id. */
    sci_signal_mask signals = sci_os_block_signals();
    atomic_store(&forker_process, sci_os_process_id());
    atomic_store(&forker, withdraws ? NULL : self);
    if (withdraws) {
        self->locals.depth_of_forker_lock = 0;
        sci_lock_release(&forker_lock, SCI_LOCK_TAKEN);
    }
    sci_os_restore_signals(signals);
}

static void announce_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    if (sci_lock_acquire(&forker_lock) != SCI_LOCK_REENTERED)
        self->locals.depth_of_forker_lock = self->locals.fork_depth;
    update_announcement(self, false);
}

static void withdraw_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    update_announcement(self, self->locals.depth_of_forker_lock == self->locals.fork_depth);
}

static const struct sci_fork_hooks *const forker_hooks =
    &(const struct sci_fork_hooks){.before = announce_fork, .after = withdraw_fork};

/* The runtime's own mutexes come first, since it calls the library while it holds them. */
static const struct sci_fork_hooks *const *const fork_order[] = {
    &sci_fork_enrolled_mutexes, &forker_hooks, &sci_fork_logs,    &sci_fork_signals,
    &sci_fork_registries,       &sci_fork_jit, &sci_fork_modules, &sci_fork_mutex_queues,
};

/* Returns false if the caller has it already. A lock would need a block, which needs this first. */
static bool become_forgetter(void)
{
    static _Atomic uint32_t never_woken;
    sci_os_id self = sci_os_thread_id(), busy;
    while (busy = 0, !atomic_compare_exchange_strong(&forgetter, &busy, self) && busy != self)
        sci_os_wait(&never_woken, 0, FORGETTER_POLL_US);
    return busy != self;
}

/* A thread that a host's handler has started may get here first. Any other waits for it. */
SCI_COLD static void forget_other_threads(struct sci_thread *survivor, bool is_surely_caller)
{
    /* Without TLS, a handler could not find this thread's block meanwhile. One that forked would
     * change the id. */
    sci_signal_mask signals = sci_os_block_signals();
    sci_os_id new_id = is_surely_caller ? sci_os_thread_id() : sci_os_forker_id(survivor->os_id);
    if (new_id && become_forgetter()) {
        if (atomic_load(&forker) == survivor) {
            sci_thread_forget_others(survivor, new_id);
            for (size_t stage = SCI_COUNT(fork_order); stage-- > 0;)
                if (*fork_order[stage] && (*fork_order[stage])->forget_others)
                    (*fork_order[stage])->forget_others();
            atomic_store(&forker, NULL);
        }
        atomic_store(&forgetter, 0);
    }
    sci_os_restore_signals(signals);
}

void sci_fork_catch_up(void)
{
    struct sci_thread *survivor = atomic_load(&forker);
    if (survivor && atomic_load(&forker_process) != sci_os_process_id())
        forget_other_threads(survivor, false);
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
        forget_other_threads(survivor, true);
    struct sci_thread *self = sci_thread_self();
    /* There was no memory for a block before the fork, so no hook ran. */
    if (!self || self->locals.fork_depth == 0) {
        atomic_store(&forker, self);
        forget_other_threads(self, true);
    }
    sc_fork_after_in_parent();
}

__attribute__((constructor(101))) static void watch_fork(void)
{
    sci_os_watch_fork(sc_fork_before, sc_fork_after_in_parent, sc_fork_after_in_child);
}
