/* Decides which stack words a walk may read, with as few system calls as it can.
 *
 * The thread's own stack is never unmapped, so each of its pages is probed once.
 *
 * Any other is a foreign stack: a fiber's, or a signal stack. Its bounds are unknown, and it may be
 * unmapped between two walks, so it is not enough to remember that a page could be read. What is
 * remembered is a crossing: that a frame of this pc and this size reached into that page, and a
 * return address was there. A walk that starts at its own live frame, and meets the same pc with
 * the same size, is in such a frame again. A stale pointer into that page gives another size. A
 * garbage pointer, or a wrong table at the top of a fiber, finds no return address. Both are probed
 * each time. */
#ifndef SCI_UNWIND_STACK_READER_H
#define SCI_UNWIND_STACK_READER_H

#include "process/thread.h"
#include "unwind/cache.h"

struct sci_unwind_thread {
    /* The own stack has been probed from `stack_low` up. It cannot go below `stack_floor`, which is
     * 0 until the OS has been asked. */
    uintptr_t stack_low, stack_top, stack_floor;
    struct sci_unwind_memo *memo; /* NULL until this thread has emptied it. */
    bool is_using_memo;
};

SCI_DEFINE_THREAD_PART(unwind, struct sci_unwind_thread, sci_unwind_thread_of)

struct sci_span sci_extend_own_stack(struct sci_unwind_thread *part, uintptr_t address);

/* Returns the part of the own stack that can be read, after trying to extend it down to `address`.
 * It is empty if `thread` is NULL, or the OS does not tell. */
SCI_INLINE struct sci_span sci_own_stack(struct sci_thread *thread, uintptr_t address)
{
    if (SCI_UNLIKELY(!thread))
        return (struct sci_span){0};
    struct sci_unwind_thread *part = sci_unwind_thread_of(thread);
    uintptr_t top = part->stack_top;
    atomic_signal_fence(memory_order_seq_cst); /* A handler may set both, and sets the top last. */
    if (SCI_LIKELY(address < top && address >= part->stack_low))
        return (struct sci_span){part->stack_low, top};
    return sci_extend_own_stack(part, address);
}

enum {
    SCI_MAX_FOREIGN_FRAME_BYTES = 1 << 20,
    /* A crossing that no table vouches for is remembered only if it is this short. It cannot then
     * reach the frames of the next fiber, which keeps as much stack free for its own walks. */
    SCI_MAX_GUESSED_CROSSING_BYTES = 8 << 10
};

/* True if a frame record could be at `fp`, for a function whose stack pointer is `sp`. */
static inline bool sci_is_plausible_record(struct sci_span own_stack, uintptr_t sp, uintptr_t fp)
{
    if (sci_span_holds(own_stack, sp))
        return fp >= sp && fp < own_stack.end;
    return fp - sp < SCI_MAX_FOREIGN_FRAME_BYTES && !sci_span_holds(own_stack, fp);
}

/* True if `sp` is so near to the top of the own stack's frames that only start-up code can be
 * there. That tells a root where libc or the loader has no tables. */
bool sci_is_at_stack_start(struct sci_span own_stack, uintptr_t sp);

static inline struct sci_span sci_whole_pages(struct sci_span words)
{
    return (struct sci_span){words.start & -(uintptr_t)SCI_PAGE_BYTES,
                             sci_align_up(words.end, SCI_PAGE_BYTES)};
}

/* For the frame of `pc`, which starts at `sp` and has saved `words`. */
static inline uint64_t sci_crossing_key(uintptr_t pc, uintptr_t sp, struct sci_span words)
{
    struct sci_span pages = sci_whole_pages(words);
    return sci_pair_key(pc + (words.start - sp) * SCI_GOLDEN_RATIO, pages.start + pages.end);
}

struct sci_stack_reader {
    struct sci_thread *thread; /* Or NULL. */
    struct sci_span readable;  /* The own stack, or the pages of the last step. */
    bool is_own;
    /* On the own stack, or else reached from a live frame by crossings that may be remembered.
     * Only then may the walk rely on what earlier ones read. */
    bool is_proven;
};

/* Moves to the stack that `sp` is on, as at the start of a walk or after a signal frame.
 * `is_live` vouches that the word under `sp` is in a frame of the caller's. */
SCI_INLINE void sci_enter_stack(struct sci_stack_reader *stack, uintptr_t sp, bool is_live)
{
    stack->readable = sci_own_stack(stack->thread, sp);
    stack->is_own = sci_span_holds(stack->readable, sp);
    stack->is_proven = stack->is_own || is_live;
    if (SCI_UNLIKELY(!stack->is_own))
        stack->readable =
            is_live ? sci_whole_pages((struct sci_span){sp - 1, sp}) : (struct sci_span){0};
}

/* What says that a frame has saved words. */
enum sci_evidence {
    SCI_BY_TABLE, /* For these two, the last word should be a return address. */
    SCI_BY_GUESS,
    SCI_BY_KERNEL /* They are a signal's context, or where that has its stack pointer. */
};

/* Makes `words` readable, for the step from a frame with that pc and sp. Returns false if they are
 * not aligned, or cannot be read. */
bool sci_reach_words(struct sci_stack_reader *stack, uintptr_t pc, uintptr_t sp,
                     struct sci_span words, enum sci_evidence evidence);

#endif
