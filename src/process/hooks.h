/* The table through which components hear of a fork, of a thread's end, and of unloading.
 * A component sets its row before it first makes state that a hook must look after, so the table
 * needs no constructor, and links in no component. */
#ifndef SCI_PROCESS_HOOKS_H
#define SCI_PROCESS_HOOKS_H

#include "base/base.h"

struct sci_thread;

/* Any member may be NULL. A row may be set during a fork, so the later hooks can run without
 * `before_fork` having run. */
struct sci_process_hooks {
    /* Takes the enrolled mutexes. No lock that guards the library's data is held across a fork. */
    void (*before_fork)(void);
    /* In the child only, before `after_fork`: forgets the threads that were left behind. It may run
     * on a new thread, so it acts for sci_fork_survivor, and waits for no lock. */
    void (*reset_child)(void);
    /* In both processes: undoes `before_fork`. */
    void (*after_fork)(void);
    /* On an ending thread, in its last round of destructors. */
    void (*end_thread)(struct sci_thread *self);
    /* As dlclose unloads a plugin that embeds the library: gives back what no object of the user's
     * owns. No other thread is in the library. It does not run at exit, when some may be. */
    void (*unload)(void);
};

/* `before_fork` runs down the table, and every other hook runs up it. */
enum sci_hook_row {
    /* First, since a runtime calls the library while it holds its own mutexes. */
    SCI_HOOKS_ENROLLED_MUTEXES,
    SCI_HOOKS_GUARDED_HEAPS,
    SCI_HOOKS_FORKING_THREAD,
    SCI_HOOKS_HELD_MUTEXES,
    SCI_HOOKS_LOGS,
    SCI_HOOKS_SIGNALS,
    SCI_HOOKS_REGISTRIES,
    SCI_HOOKS_MODULES,
    SCI_HOOKS_JIT,
    SCI_HOOKS_UNWIND,
    SCI_HOOKS_SYMBOLS,
    SCI_HOOKS_HOST,
    SCI_HOOKS_END,
    SCI_HOOKS_LAUNCHES,
    SCI_HOOKS_WORLD,
    SCI_HOOK_ROW_COUNT
};

extern SCI_HIDDEN _Atomic(const struct sci_process_hooks *) sci_hook_table[SCI_HOOK_ROW_COUNT];

/* Cheap to call again. */
static inline void sci_set_hooks(enum sci_hook_row row, const struct sci_process_hooks *hooks)
{
    if (!atomic_load(&sci_hook_table[row]))
        atomic_store(&sci_hook_table[row], hooks);
}

/* Runs the hook named `member` of each row, from the last row to the first. */
#define SCI_RUN_HOOKS_UPWARD(member, arguments)                                    \
    for (size_t row = SCI_HOOK_ROW_COUNT; row-- > 0;) {                            \
        const struct sci_process_hooks *hooks = atomic_load(&sci_hook_table[row]); \
        if (hooks && hooks->member)                                                \
            hooks->member arguments; /* NOLINT(bugprone-macro-parentheses) */      \
    }

#endif
