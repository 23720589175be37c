/* What the library keeps for the whole process: memory, fork and thread exit. */
#ifndef SANCOMMON_PROCESS_H
#define SANCOMMON_PROCESS_H

#include "decls.h"

SC_BEGIN_DECLS

/* Returns the bytes that this copy of the library has mapped now.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
size_t sc_mapped_bytes(void);

/* Prepare for a fork, and recover after it. libc's fork calls these by itself. Call them around
 * _Fork or a raw clone, and in builds without libc. Pairs nest.
 *
 * Threads: The forking thread calls all three. The first waits for enrolled mutexes.
 * Signals: Safe in a handler that interrupts no lock or unlock of an enrolled mutex.
 * Failure: Holding a mutex that orders after an enrolled one is a lock violation. */
void sc_fork_before(void);
void sc_fork_after_in_parent(void);
void sc_fork_after_in_child(void);

/* Says that the calling thread is ending. With libc that is noticed by itself. Without it, make
 * this the thread's last call.
 *
 * Threads: Any.
 * Signals: Not for a handler.
 * Failure: Holding a mutex is a lock violation. */
void sc_thread_ending(void);

SC_END_DECLS

#endif
