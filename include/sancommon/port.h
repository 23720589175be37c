/* What the library needs from an OS. A program that builds it with PLATFORM=bare defines these
 * functions; see docs/porting.md. Other programs have no use for this header.
 *
 * Each function keeps errno, never calls malloc, is no cancellation point, and is safe on any
 * thread and in a signal handler. */
#ifndef SANCOMMON_PORT_H
#define SANCOMMON_PORT_H

#include "status.h"

SC_BEGIN_DECLS

/* Memory */

/* Sizes given to sci_os_map are multiples of this, and its results are aligned to it. */
enum { SCI_PAGE_BYTES = 4096 };

/* Returns zeroed memory, or NULL. */
void *sci_os_map(size_t size_bytes);
/* Gives back one whole result of sci_os_map. */
void sci_os_unmap(void *memory, size_t size_bytes);

/* Sleeping and time */

#define SCI_FOREVER UINT32_MAX

/* The word that threads sleep on. C++17 has no _Atomic, and the same layout without it. */
#ifdef __cplusplus
typedef uint32_t sci_os_word;
#else
typedef _Atomic uint32_t sci_os_word;
#endif

/* Sleeps while *word is `expected`, for at most `timeout_us`. It may return early. */
void sci_os_wait(sci_os_word *word, uint32_t expected, uint32_t timeout_us);
/* Wakes one thread, or all, asleep on `word`. It must not touch the word, which may be freed. */
void sci_os_wake(sci_os_word *word, bool all);
/* Reads a clock that never goes back. Time limits are measured on it. */
uint64_t sci_os_monotonic_ns(void);

/* Threads */

/* Names a live thread. It is never 0, is below 2^63, and may pass to another thread later. */
typedef uint64_t sci_os_id;

sci_os_id sci_os_thread_id(void);
/* Returns the calling thread's start time, in any unit, which tells it from earlier threads with
 * its id. It may be slow, and 0 if unknown. */
uint64_t sci_os_thread_birth(void);
/* True only if no thread of this process has the id, so its last owner runs no more code. */
bool sci_os_thread_is_gone(sci_os_id id);

/* Any member is 0 if the port does not know it. */
struct sci_os_thread {
    uint64_t handle;                 /* Its pthread_t. */
    uintptr_t stack_low, stack_high; /* Its own stack, even while it runs on another. */
    bool is_main;
};

/* Describes the calling thread. */
void sci_os_describe_thread(struct sci_os_thread *thread);

/* True if a thread has run its last instruction, though it is not yet gone. A join can return in
 * between. It may be slow, and false if the port cannot tell. */
bool sci_os_thread_is_exiting(sci_os_id id);

/* Called on an ending thread as each round of its destructors runs.
 * A thread that is first watched from a destructor may miss the last call, or all of them. */
typedef void sci_exit_callback(bool last_round);
/* Asks for `callback`, which is always the same, as the calling thread ends. Best effort. */
void sci_os_watch_thread_exit(sci_exit_callback *callback);

/* Holds off the calling thread's asynchronous signals, and returns what to restore. */
typedef uint64_t sci_signal_mask;
sci_signal_mask sci_os_block_signals(void);
void sci_os_restore_signals(sci_signal_mask mask);

/* The process */

uint64_t sci_os_process_id(void);
/* Has the C library call these around fork, if there is one. Called once, from a constructor. */
void sci_os_watch_fork(void (*before)(void), void (*in_parent)(void), void (*in_child)(void));
/* Ends the process as abort does. */
SC_NORETURN void sci_os_abort(void);

/* Output */

typedef int sci_fd;
enum { SCI_NO_FD = -1, SCI_STDERR = 2 };

/* Writes every byte, waiting if it must. Raises no SIGPIPE. */
sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size);

SC_END_DECLS

#endif
