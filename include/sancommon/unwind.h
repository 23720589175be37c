/* Takes the calling thread's stack, in any program and any context.
 *
 * Frames are innermost first. Each is a return address, but for an interrupted instruction. A walk
 * ends from any register state, does not fault, and stops where it cannot tell the caller. */
#ifndef SANCOMMON_UNWIND_H
#define SANCOMMON_UNWIND_H

#include "stackdepot.h"

SC_BEGIN_DECLS

/* The capture calls keep this many innermost frames. They mark a stack as cut if it is deeper, or
 * if the walk stopped for any other reason before it reached the start of its thread or fiber. */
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

/* Like sc_unwind and sc_depot_capture, but by frame pointers alone. They miss the caller of each
 * function that was built without a frame pointer, and the function that a signal interrupted. From
 * a signal stack they go on to the thread's own stack, but not to a fiber's. A stack counts as
 * whole if only start-up code is missing.
 *
 * Threads: Any. Take no lock.
 * Signals: Safe, even in a handler that interrupts these calls. Keep errno.
 * Failure: As for sc_unwind and sc_depot_capture. */
size_t sc_unwind_frame_pointers(uintptr_t *pcs, size_t capacity);
sc_stack_id sc_depot_capture_frame_pointers(sc_depot *depot, size_t skip);

/* Stores a shadow stack: return addresses, innermost first, whose code is loaded now. Unlike
 * sc_depot_put, it records which modules they are in, so the names survive dlclose.
 *
 * Threads: Any. Takes no lock. The frames' code must stay loaded meanwhile.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns SC_STACK_NONE if `count` is 0 or the depot refuses the stack. */
sc_stack_id sc_depot_put_code(sc_depot *depot, const uintptr_t *pcs, size_t count);

/* Stores the stack `callers`, or none for SC_STACK_NONE, with the return address `pc` as a new
 * innermost frame. It gives the id that sc_depot_put_code would, in a time that does not depend on
 * the depth.
 *
 * Threads: Any. Takes no lock. The code of all the frames must be loaded, and stay so meanwhile.
 * Signals: Safe, even in a handler that interrupts this call. Keeps errno.
 * Failure: Returns SC_STACK_NONE if the depot never issued `callers`, or refuses the stack. Do not
 *          push onto that result: it would start a new stack, which lacks the callers. */
sc_stack_id sc_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc);

/* A compiler may turn `return sc_depot_capture(depot, 1)` into a jump. The caller's frame would be
 * gone before the walk began, and `skip` would take the wrong one. These macros prevent that,
 * except in a call through a function pointer. */
static inline size_t sc_internal_keep_frame(size_t count)
{
    __asm__ __volatile__("");
    return count;
}

static inline sc_stack_id sc_internal_keep_frame_for_id(sc_stack_id id)
{
    __asm__ __volatile__("");
    return id;
}

#define sc_unwind(...) sc_internal_keep_frame(sc_unwind(__VA_ARGS__))
#define sc_unwind_frame_pointers(...) sc_internal_keep_frame(sc_unwind_frame_pointers(__VA_ARGS__))
#define sc_depot_capture(...) sc_internal_keep_frame_for_id(sc_depot_capture(__VA_ARGS__))
#define sc_depot_capture_frame_pointers(...) \
    sc_internal_keep_frame_for_id(sc_depot_capture_frame_pointers(__VA_ARGS__))

SC_END_DECLS

#endif
