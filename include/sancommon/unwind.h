/* Takes the calling thread's stack, in any program and any context.
 *
 * Frames are innermost first. Each is a return address, but for an interrupted instruction. A walk
 * ends from any register state, does not fault, and stops where it cannot tell the caller. */
#ifndef SANCOMMON_UNWIND_H
#define SANCOMMON_UNWIND_H

#include "stackdepot.h"

SC_BEGIN_DECLS

/* The capture calls keep this many innermost frames, and mark a deeper stack as cut. */
enum { SC_CAPTURE_MAX_FRAMES = 256 };

/* Writes the stack to `pcs` and returns its depth. pcs[0] is in the caller. It reads .eh_frame, and
 * follows the frame pointer through code that has none.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns 0 if `pcs` is NULL. A result of `capacity` may mean a cut. */
size_t sc_unwind(uintptr_t *pcs, size_t capacity);

/* Does the same from a ucontext_t, such as the third argument of a signal handler. pcs[0] is the
 * interrupted instruction.
 *
 * Threads: Any. Takes no lock. The stack of `ucontext` must stay mapped meanwhile.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns 0 if a pointer is NULL. A result of `capacity` may mean a cut. */
size_t sc_unwind_context(const void *ucontext, uintptr_t *pcs, size_t capacity);

/* Stores the stack, less its `skip` innermost frames. Unlike sc_unwind with sc_depot_put, it
 * records which frames are exact and which modules were loaded, so the names survive dlclose.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns SC_STACK_NONE if no frame is left or the depot refuses the stack. */
sc_stack_id sc_depot_capture(sc_depot *depot, size_t skip);

/* Does the same from a ucontext_t.
 *
 * Threads: Any. Takes no lock. The stack of `ucontext` must stay mapped meanwhile.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns SC_STACK_NONE if `ucontext` is NULL or the depot refuses the stack. */
sc_stack_id sc_depot_capture_context(sc_depot *depot, const void *ucontext);

/* Like sc_unwind and sc_depot_capture, but by frame pointers alone, so they link no ELF or DWARF
 * code. They miss the caller of each function that was built without a frame pointer.
 *
 * Threads: Any. Take no lock.
 * Signals: Safe, even in a handler that interrupts these calls. Keep errno.
 * Failure: As for sc_unwind and sc_depot_capture. */
size_t sc_unwind_frame_pointers(uintptr_t *pcs, size_t capacity);
sc_stack_id sc_depot_capture_frame_pointers(sc_depot *depot, size_t skip);

SC_END_DECLS

#endif
