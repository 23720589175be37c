/* What the files of this folder share about signals. Define _GNU_SOURCE first.
 *
 *     thread_setup.c     gives each thread the library's stack, and hides that from the program
 *     signal_mask.c      keeps fault signals unblocked, and hides that
 *     shared_signal.c    keeps our handler in front of the program's, and hides that
 *     raised_again.c     finds the fault behind a signal that its handler has raised again
 *     old_signal_calls.c sigset, sighold and their like, on top of those two
 *     private_signal.c   the signal that samples and stops threads
 */
#ifndef SCI_HOST_SIGNALS_H
#define SCI_HOST_SIGNALS_H

#include "host/guard.h"
#include "platform/linux/libc/host.h"

#include <sancommon/stackdepot.h>

#define SCI_FAULT_SIGNALS \
    (SCI_MASK_OF(SIGSEGV) | SCI_MASK_OF(SIGBUS) | SCI_MASK_OF(SIGILL) | SCI_MASK_OF(SIGFPE))
/* Held off while a runtime's code runs in a handler. The kernel kills a thread that raises one of
 * the rest while it blocks it. */
#define SCI_HELD_OFF_SIGNALS (~(SCI_FAULT_SIGNALS | SCI_MASK_OF(SIGTRAP) | SCI_MASK_OF(SIGSYS)))

/* Faults that the program believes to be blocked, and the kernel's mask that was set beside them.
 */
struct sci_hidden_faults {
    sci_signal_mask faults, beside;
};

/* See sampling.c. The times are on the thread's CPU clock. */
struct sci_thread_sampling {
    bool has_started, has_ended;
    atomic_bool is_in_sample;
    sc_stack_id last_sample;
    int64_t last_periods; /* What that stands for, or 0 if there is none. */
    int64_t credited_ns;
    int64_t paused_at_ns; /* Or 0. */
};

/* The last fault that went to a handler of the program's. */
struct sci_handed_fault {
    int number, code;
    void *address;
    uintptr_t pc;
    const ucontext_t *context; /* The handler's. */
};

struct sci_host_thread {
    const struct sci_hooked_call *hooked_call; /* See allocation_hooks.c. */

    struct sci_span library_stack; /* Empty until it is first needed. */
    bool is_switched;              /* sci_run_on_library_stack has moved the thread there. */
    /* The kernel's signal stack is the library's, and the program's is only noted here. */
    bool keeps_program_stack;
    struct sci_span program_stack;

    int spawn_depth; /* Its calls of posix_spawn and the like that have not returned. */

    /* See signal_mask.c. */
    uint8_t handled_fault;
    struct sci_hidden_faults hidden;

    struct sci_handed_fault handed_fault;
    struct sci_thread_sampling sampling;

    struct sci_span own_stack; /* Empty if unknown. */
    struct sci_resumed_sleep resumed_sleep;
};

SCI_DEFINE_THREAD_PART(host, struct sci_host_thread, sci_host_of)

/* ---- thread_setup.c ---- */

/* Counts the changes to what a thread needs. It is 0 while no runtime handles a signal. */
extern SCI_HIDDEN _Atomic uint32_t sci_signal_setup;
/* If set, it runs on each thread as that is prepared. */
extern SCI_HIDDEN void (*_Atomic sci_thread_prepared)(struct sci_host_thread *host);

/* Has every thread prepared anew: at once if it can be reached, and else when it is next met. */
void sci_prepare_all_threads(void);

void sci_prepare_thread_now(struct sci_thread *self, ucontext_t *interrupted);

/* Prepares the calling thread, unless it is up to date. A handler passes its context, since the
 * return from it restores the signal stack and the mask from there. */
SCI_INLINE void sci_prepare_thread(struct sci_thread *self, ucontext_t *interrupted)
{
    /* Relaxed: a thread that misses a change is sent a signal, or is met again. */
    uint32_t setup = atomic_load_explicit(&sci_signal_setup, memory_order_relaxed);
    if (self && SCI_UNLIKELY(sci_guard_of(self)->signal_setup != setup))
        sci_prepare_thread_now(self, interrupted);
}

/* Returns the calling thread's state, or NULL if it has none of its own. A child of vfork or of a
 * raw clone may share another's TLS. */
struct sci_thread *sci_own_thread(void);

/* Finds and remembers the calling thread's own stack. One that the program supplied can be found
 * only from on it. */
struct sci_span sci_remembered_stack(struct sci_host_thread *host);

/* Calls `function` on the library's stack, or where the thread is if that cannot be had. */
void sci_run_on_library_stack(void (*function)(void *argument), void *argument);

/* ---- signal_mask.c ---- */

/* The faults that no thread may block, and the private signal once it brings samples. Bits are only
 * added. */
extern SCI_HIDDEN _Atomic sci_signal_mask sci_spared_signals;

void sci_unblock_faults(struct sci_host_thread *host, ucontext_t *interrupted);
/* Returns what to give the kernel for a program's handler of `number` that is to block `mask`. */
sci_signal_mask sci_mask_for_handler(struct sci_host_thread *host, int number,
                                     sci_signal_mask mask);
/* True only if the program would have had a fault blocked, where the kernel's mask is `mask`. */
bool sci_fault_is_blocked(const struct sci_host_thread *host, int number, sci_signal_mask mask);
/* For a signal that no instruction raised. If it is a fault that the program has blocked, this
 * makes it pending again, as from the return of the handler, and returns true. */
bool sci_hold_back_fault(struct sci_host_thread *host, const siginfo_t *info, ucontext_t *context);

/* ---- shared_signal.c ---- */

/* Set before sharing a signal whose filter resumes sleeps. If a handler blocks that signal, it
 * arrives as the handler returns, and seems to have ended the sleep which the handler's own signal
 * ended. So a handler that blocks every signal then passes through ours. One that blocks only some
 * does not, since ours could not add the temporary mask of a call such as sigsuspend. */
extern SCI_HIDDEN _Atomic bool sci_resumes_sleeps;

/* Brings every action and thread up to date with what the runtime has asked for. The program must
 * be dynamically linked. */
void sci_watch_actions(void);
/* False in a child that no fork hook ran in, which may be using its parent's memory. */
bool sci_is_watched_process(void);

/* Has `watcher` run before a signal's default action ends the process. It may return false to drop
 * a signal that is no fault. */
typedef bool sci_fatal_signal_watcher(const siginfo_t *info, const ucontext_t *context);
void sci_watch_fatal_signals(sci_fatal_signal_watcher *watcher);

/* A program that exec starts inherits an ignored signal, but not our handler of one. The first
 * gives such signals back to the kernel, and the second takes them again. */
void sci_release_ignored_signals(void);
void sci_retake_ignored_signals(void);

/* ---- raised_again.c ---- */

/* `context` is the one that the handler will get. */
void sci_note_handed_fault(struct sci_host_thread *host, const siginfo_t *info,
                           const ucontext_t *context);
/* If a fault's handler has sent this signal, this replaces both arguments with the fault's. */
void sci_recover_handed_fault(siginfo_t *info, const ucontext_t **context);

/* ---- end.c ---- */

/* True from when a thread sets out to run the end hook. */
bool sci_end_has_begun(void);

/* ---- private_signal.c ---- */

enum sci_private_use { SCI_USE_STOP, SCI_USE_SAMPLE, SCI_PRIVATE_USE_COUNT };

/* Runs on the library's stack, and need not keep errno. */
typedef void sci_private_handler(siginfo_t *info, ucontext_t *context);

/* Returns the value that such a signal is to carry, or NULL if the signal cannot be had. */
void *sci_use_private_signal(enum sci_private_use use, sci_private_handler *handler);

#endif
