/* The step of nearly every frame: a return address whose rule is cached and quick, on the thread's
 * own stack. */
#ifndef SCI_UNWIND_QUICK_STEP_H
#define SCI_UNWIND_QUICK_STEP_H

#include "platform/cpu.h"
#include "unwind/walk.h"

/* True if `base` is the address of a word from `low` up to `top`. A quick step reads only between
 * its base and its CFA, so it is safe from such a base if its CFA is under `top` too. */
SCI_INLINE bool sci_is_frame_base(uintptr_t base, uintptr_t low, uintptr_t top)
{
    return sci_span_holds((struct sci_span){low, top}, base) && base % SCI_WORD_BYTES == 0;
}

SCI_INLINE bool sci_may_step_quickly(const struct sci_walk *walk)
{
    return !walk->is_exact && !sci_walk_lacks_sp(walk) &&
           sci_is_frame_base(walk->frame.sp, walk->stack.trusted.start, walk->stack.trusted.end);
}

/* Returns false, with nothing changed, unless the rule is quick and stays under `top`. */
SCI_INLINE bool sci_step_quickly(struct sci_frame *frame, sci_rule rule, uintptr_t top)
{
    uintptr_t base = frame->sp;
    if (SCI_UNLIKELY((rule & (SCI_RULE_IS_QUICK | SCI_RULE_FROM_FP)) != SCI_RULE_IS_QUICK)) {
        base = frame->fp;
        if (!(rule & SCI_RULE_IS_QUICK) || !sci_is_frame_base(base, frame->sp, top))
            return false;
    }
    uintptr_t cfa = sci_rule_cfa(rule, base, base);
    if (SCI_UNLIKELY(cfa >= top))
        return false;
    uintptr_t return_slot = sci_rule_return_slot(rule, cfa);
    uintptr_t fp_slot = sci_rule_fp_slot(rule, return_slot);
    uintptr_t saved_fp = sci_peek(fp_slot);
    SCI_COMPUTE_HERE(saved_fp);
    frame->fp = fp_slot == return_slot ? frame->fp : saved_fp;
    frame->pc = sci_cpu_strip_signature(sci_peek(return_slot));
    frame->sp = cfa;
    return true;
}

#endif
