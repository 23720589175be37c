/* The loops that take quick steps, and each thread's memo of its last stack. */
#ifndef SCI_UNWIND_MEMO_H
#define SCI_UNWIND_MEMO_H

#include "base/memory.h"
#include "unwind/frame_checks.h"
#include "unwind/walk.h"

enum { SCI_MEMO_FRAMES = 384 };

extern SCI_HIDDEN void *_Atomic sci_rule_caches;

/* Starts a walk at `ucontext`, or if that is NULL at the caller of the function that this is
 * inlined into, which must itself never be inlined. */
SCI_INLINE void sci_walk_start(struct sci_walk *walk, const void *ucontext)
{
    walk->has_ended = walk->has_exact = false;
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS)
        walk->sp_is_bound = false;
    walk->lowest_sp = UINTPTR_MAX;
    walk->generation = SCI_GENERATION_NOW;
    walk->seen.module = NULL;
    walk->has_sighted = false;
    walk->thread = sci_thread_self();
    walk->caches = sci_map_once(&sci_rule_caches, sizeof *walk->caches);
    sci_window_open(&walk->stack, sci_trusted_stack(walk->thread));
    if (ucontext) {
        sci_walk_enter_context(walk, ucontext);
        return;
    }
    uintptr_t record = (uintptr_t)__builtin_frame_address(0);
    walk->frame = (struct sci_frame){sci_cpu_strip_signature(SCI_CALLER()),
                                     sci_cpu_caller_sp(record), sci_peek(record)};
    walk->is_exact = walk->failed_to_fetch = false;
    walk->anchor.known = 0;
}

/* Passes `count` frames, and forgets their modules. */
void sci_walk_skip(struct sci_walk *walk, size_t count);

/* Lists frames from pcs[count] on, and returns the new count. */
size_t sci_walk_plainly(struct sci_walk *walk, uintptr_t *pcs, size_t count, size_t capacity);

struct sci_frame_list {
    const uintptr_t *pcs;
    size_t count;
};

/* Lists the same frames in the thread's memo, which must have been taken. It gives up after
 * `limit` <= SCI_MEMO_FRAMES new frames, and the walk can then go on. It may list more. */
struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, size_t limit);

/* Maps a memo, or empties the one that an earlier thread left. */
bool sci_prepare_memo(struct sci_thread *thread);

/* Fails in a handler that interrupts a walk, and when memory runs out. */
static inline bool sci_take_memo(const struct sci_walk *walk)
{
    struct sci_thread *thread = walk->thread;
    if (SCI_UNLIKELY(!thread || !walk->caches || thread->locals.is_using_memo))
        return false;
    thread->locals.is_using_memo = true;
    atomic_signal_fence(memory_order_seq_cst);
    if (SCI_UNLIKELY(!thread->locals.has_memo) && !sci_prepare_memo(thread))
        return thread->locals.is_using_memo = false;
    return true;
}

static inline void sci_return_memo(const struct sci_walk *walk)
{
    atomic_signal_fence(memory_order_seq_cst);
    walk->thread->locals.is_using_memo = false;
}

#endif
