/* The step of nearly every frame: a return address whose rule is cached and quick, on the thread's
 * own stack. */
#ifndef SCI_UNWIND_QUICK_STEP_H
#define SCI_UNWIND_QUICK_STEP_H

#include "unwind/walk.h"

SCI_INLINE bool sci_may_step_quickly(const struct sci_walk *walk)
{
    return !walk->is_exact && !sci_walk_lacks_sp(walk) &&
           sci_span_holds(walk->stack.trusted, walk->frame.sp);
}

/* Returns false, with nothing changed, unless the rule is quick and stays on the trusted stack. */
SCI_INLINE bool sci_step_quickly(struct sci_frame *frame, sci_rule rule, struct sci_span trusted)
{
    uintptr_t cfa = sci_rule_cfa(rule, frame->sp, frame->fp);
    uintptr_t return_slot = sci_rule_return_slot(rule, cfa);
    uintptr_t fp_slot = sci_rule_fp_slot(rule, return_slot);
    if (SCI_UNLIKELY(!(rule & SCI_RULE_IS_QUICK) || cfa <= frame->sp || cfa >= trusted.end ||
                     fp_slot < frame->sp || cfa % SCI_WORD_BYTES != 0))
        return false;
    uintptr_t saved_fp = sci_peek(fp_slot);
    frame->fp = fp_slot == return_slot ? frame->fp : saved_fp;
    frame->pc = sci_cpu_strip_signature(sci_peek(return_slot));
    frame->sp = cfa;
    return true;
}

#endif
