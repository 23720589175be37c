/* The part of the seam that every port supplies. */
#ifndef SCI_PLATFORM_SEAM_CORE_H
#define SCI_PLATFORM_SEAM_CORE_H

#include <sancommon/status.h>

/* Memory */

/* Sizes given to sci_os_map are multiples of this, and its results are aligned to it. */
enum { SCI_PAGE_BYTES = 4096 };

/* Returns zeroed memory, or NULL. Components call sci_map instead, which counts it. */
void *sci_os_map(size_t size_bytes);
/* Gives back one whole result of sci_os_map. */
void sci_os_unmap(void *memory, size_t size_bytes);

/* Sleeping */

#define SCI_FOREVER UINT32_MAX

/* Sleeps while *word is `expected`, for at most `timeout_us`. It may return early. */
void sci_os_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_us);
/* Wakes one thread, or all, asleep on `word`. It must not touch the word, which may be freed. */
void sci_os_wake(_Atomic uint32_t *word, bool all);

/* Threads */

/* Names a live thread. It is never 0, is below 2^63, and may pass to another thread later. */
typedef uint64_t sci_os_id;

sci_os_id sci_os_thread_id(void);
/* Tells the calling thread from earlier ones with its id. It may be slow, and 0 if unknown. */
uint64_t sci_os_thread_birth(void);
/* True only if no thread of this process has the id, so its last owner runs no more code. */
bool sci_os_thread_is_gone(sci_os_id id);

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
_Noreturn void sci_os_abort(void);

/* Output */

typedef int sci_fd;
enum { SCI_NO_FD = -1, SCI_STDERR = 2 };

/* Writes every byte, waiting if it must. Raises no SIGPIPE. */
sc_status sci_os_write(sci_fd fd, const char *bytes, size_t size);

#endif
