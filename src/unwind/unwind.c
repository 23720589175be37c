/* Lists a stack for the caller. */
#include "unwind/unwind.h"

#include "unwind/memo.h"

/* So few frames are stepped through sooner than the rest of a memo is checked. */
enum { MAX_FRAMES_WITHOUT_MEMO = 6 };

SCI_INLINE size_t list_frames(struct sci_walk *walk, uintptr_t *pcs, size_t capacity)
{
    struct sci_unwind_memo *memo = capacity > MAX_FRAMES_WITHOUT_MEMO ? sci_take_memo(walk) : NULL;
    size_t count = 0;
    if (SCI_LIKELY(memo)) {
        struct sci_frame_list list = sci_walk_with_memo(walk, memo, capacity);
        count = SCI_MIN(list.count, capacity);
        sci_copy(pcs, list.pcs, count * sizeof *pcs);
        sci_give_back_memo(walk);
    }
    return walk->state == SCI_WALK_GOES_ON ? sci_walk_plainly(walk, pcs, count, capacity) : count;
}

SCI_NOINLINE size_t(sc_unwind)(uintptr_t *pcs, size_t capacity)
{
    if (SCI_UNLIKELY(!pcs))
        return 0;
    struct sci_walk walk;
    sci_walk_start(&walk, NULL, sci_caller_frame());
    return list_frames(&walk, pcs, capacity);
}

size_t sc_unwind_context(const void *ucontext, uintptr_t *pcs, size_t capacity)
{
    if (!ucontext || !pcs)
        return 0;
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext, (struct sci_frame){0});
    return list_frames(&walk, pcs, capacity);
}

SCI_NOINLINE bool sci_unwind_each(const void *ucontext, sci_frame_visitor *visit, void *context)
{
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext, sci_caller_frame());
    while (walk.state == SCI_WALK_GOES_ON) {
        uintptr_t pc = walk.frame.pc;
        walk.generation = SCI_GENERATION_NOW;
        walk.exact.has_any = false;
        if (sci_walk_pass_frame(&walk, 0) &&
            !visit(pc, walk.exact.has_any, walk.generation, context))
            return false;
    }
    return walk.state == SCI_WALK_REACHED_ROOT;
}
