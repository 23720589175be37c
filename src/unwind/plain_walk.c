/* Walks frame by frame, with no memo. */
#include "unwind/memo.h"
#include "unwind/quick_step.h"

void *_Atomic sci_rule_caches;

/* Takes one step by the quickest means. Returns false if the frame was not real. */
SCI_INLINE bool step_somehow(struct sci_walk *walk, size_t index)
{
    if (walk->caches && sci_may_step_quickly(walk)) {
        walk->lowest_sp = SCI_MIN(walk->lowest_sp, walk->frame.sp);
        sci_rule rule = sci_cached_rule(&walk->caches->by_address, walk->frame.pc);
        if (sci_step_quickly(&walk->frame, rule, walk->stack.trusted.end))
            return true;
    }
    return sci_walk_step(walk, index);
}

void sci_walk_skip(struct sci_walk *walk, size_t count)
{
    for (; count > 0 && !walk->has_ended; count--)
        step_somehow(walk, SC_CAPTURE_MAX_FRAMES);
    walk->generation = SCI_GENERATION_NOW;
}

size_t sci_walk_plainly(struct sci_walk *walk, uintptr_t *pcs, size_t count, size_t capacity)
{
    while (count < capacity && !walk->has_ended) {
        uintptr_t pc = walk->frame.pc;
        if (step_somehow(walk, count))
            pcs[count++] = pc;
    }
    return count;
}
