/* Runs the components' hooks, in one fixed order, around a fork and at an unload.
 *
 * A host's own fork handlers may run between ours, wait for its threads, and call the library. So
 * the only things held across a fork are the enrolled mutexes and `fork_lock`. In the child, a
 * reset marks the other threads as gone, and whatever they held is taken over when next wanted. */
#include "process/fork.h"

#include "process/lock.h"
#include "process/thread.h"

#include <sancommon/process.h>

_Atomic(const struct sci_process_hooks *) sci_hook_table[SCI_HOOK_ROW_COUNT];

/* Lets one thread fork at a time, so that a child knows which thread it is. */
static struct sci_lock fork_lock;
static _Atomic(struct sci_thread *) forking_thread;
static _Atomic uint64_t forking_process;
/* The thread of a child that is running the `reset_child` hooks, or 0. */
static _Atomic sci_os_id resetting_thread;

enum { CHILD_RESET_POLL_US = 50 };

/* A signal handler, or a host's fork handler, may fork at any point of another fork. So every level
 * announces itself, and leaves the announcement standing unless it was the one to take the lock. */
static void update_announcement(struct sci_thread *self, bool withdraws)
{
    /* A handler that forked between these would leave its child with the parent's id. */
    sci_signal_mask signals = sci_os_block_signals();
    atomic_store(&forking_process, sci_os_process_id());
    atomic_store(&forking_thread, withdraws ? NULL : self);
    if (withdraws) {
        self->depth_of_fork_lock = 0;
        sci_lock_release(&fork_lock, SCI_LOCK_TAKEN);
    }
    sci_os_restore_signals(signals);
}

static void announce_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    if (sci_lock_was_acquired(sci_lock_acquire(&fork_lock, SCI_RANK_FORK)))
        self->depth_of_fork_lock = self->fork_depth;
    update_announcement(self, false);
}

static void withdraw_fork(void)
{
    struct sci_thread *self = sci_thread_self();
    update_announcement(self, self->depth_of_fork_lock == self->fork_depth);
}

static const struct sci_process_hooks forking_thread_hooks = {.before_fork = announce_fork,
                                                              .after_fork = withdraw_fork};

/* Claims the job of resetting the library in a forked child. Returns false if this thread already
 * has it. It cannot use sci_lock: that needs per-thread state, and creating that state waits for
 * the reset. */
static bool claim_child_reset(void)
{
    sci_os_id self = sci_os_thread_id(), busy;
    while (busy = 0,
           !atomic_compare_exchange_strong(&resetting_thread, &busy, self) && busy != self)
        sci_nap(CHILD_RESET_POLL_US);
    return busy != self;
}

/* A thread that a host's handler has started may get here first. Any other waits for it. */
static void reset_child(struct sci_thread *survivor, bool is_surely_caller)
{
    /* Without TLS, a handler could not find this thread's state meanwhile. One that forked would
     * change the id. */
    sci_signal_mask signals = sci_os_block_signals();
    sci_os_id new_id =
        is_surely_caller ? sci_os_thread_id() : sci_os_forking_thread_id(survivor->os_id);
    if (new_id && claim_child_reset()) {
        if (atomic_load(&forking_thread) == survivor) {
            sci_thread_forget_others(survivor, new_id);
            SCI_RUN_HOOKS_UPWARD(reset_child, ())
            atomic_store(&forking_thread, NULL);
        }
        atomic_store(&resetting_thread, 0);
    }
    sci_os_restore_signals(signals);
}

void sci_fork_catch_up(void)
{
    struct sci_thread *survivor = atomic_load(&forking_thread);
    if (survivor && sci_fork_is_in_child())
        reset_child(survivor, false);
}

bool sci_fork_is_in_child(void)
{
    return atomic_load(&forking_process) != sci_os_process_id();
}

void sc_fork_before(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return;
    sci_set_hooks(SCI_HOOKS_FORKING_THREAD, &forking_thread_hooks);
    if (self->fork_depth++ > 0) {
        announce_fork();
        return;
    }
    for (size_t row = 0; row < SCI_HOOK_ROW_COUNT; row++) {
        const struct sci_process_hooks *hooks = atomic_load(&sci_hook_table[row]);
        if (hooks && hooks->before_fork)
            hooks->before_fork();
    }
}

void sc_fork_after_in_parent(void)
{
    struct sci_thread *self = sci_thread_self();
    if (!self || self->fork_depth == 0)
        return;
    if (self->fork_depth > 1)
        withdraw_fork();
    else
        SCI_RUN_HOOKS_UPWARD(after_fork, ())
    /* Last, so that a signal handler passes through each lock until it is released. */
    self->fork_depth--;
}

void sc_fork_after_in_child(void)
{
    /* Not left to sci_fork_catch_up: in a new PID namespace the child may have its parent's id. */
    struct sci_thread *survivor = atomic_load(&forking_thread);
    if (survivor)
        reset_child(survivor, true);
    struct sci_thread *self = sci_thread_self();
    /* There was no memory for its state before the fork, so no hook ran. */
    if (!self || self->fork_depth == 0) {
        atomic_store(&forking_thread, self);
        reset_child(self, true);
    }
    sc_fork_after_in_parent();
}

void sci_watch_fork(void)
{
    static _Atomic uint32_t is_watching;
    if (!atomic_exchange(&is_watching, true))
        sci_os_watch_fork(sc_fork_before, sc_fork_after_in_parent, sc_fork_after_in_child);
}

static void unload_library(void)
{
    SCI_RUN_HOOKS_UPWARD(unload, ())
    sci_thread_unmap_all();
}

__attribute__((constructor(101))) static void watch_process(void)
{
    sci_os_watch_unload(unload_library);
    sci_watch_fork();
}
