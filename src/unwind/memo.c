/* Walks at speed through return addresses in permanent modules, on the thread's own stack.
 *
 * A plain step must load a return address before it can look up the rule that finds the next one.
 * The memo breaks that chain. Once a walk reaches a frame of the last stack, it only checks that
 * each remembered slot still holds the remembered address, with loads that do not wait for each
 * other. Those are the very slots that plain steps would read, so the result is the same. */
#include "unwind/memo.h"

void *_Atomic sci_rule_caches;

enum { MEMO_SLOTS = 2 * SCI_MEMO_FRAMES, MEMO_PLACES = 512, MEMO_PLACE_SHIFT = 4 };

/* The last stack ends at the last slot, so its outer frames stay where they are from one walk to
 * the next. New frames gather from the first slot on, and are then moved up against the rest. */
struct sci_unwind_memo {
    uint16_t places[MEMO_PLACES]; /* By stack pointer: a slot that had it. Only a hint. */
    uintptr_t pcs[MEMO_SLOTS];
    struct memo_step {
        uintptr_t sp;
        /* Quick if the next slot holds the caller and the step was a quick one, or
         * SCI_RULE_OUTERMOST, or else unknown. */
        sci_rule rule;
    } steps[MEMO_SLOTS];
};

SCI_COLD bool sci_map_memo(struct sci_thread *thread)
{
    thread->unwind_memo = sci_map(sizeof *thread->unwind_memo);
    return thread->unwind_memo != NULL;
}

SCI_INLINE uint16_t *memo_place(struct sci_unwind_memo *memo, uintptr_t sp)
{
    return &memo->places[(sp >> MEMO_PLACE_SHIFT) % MEMO_PLACES];
}

SCI_INLINE bool may_step_quickly(const struct sci_walk *walk)
{
    return !walk->is_exact && sci_span_holds(walk->stack.trusted, walk->frame.sp);
}

/* Returns false, with nothing changed, unless the rule is quick and stays on the trusted stack. */
SCI_INLINE bool step_quickly(struct sci_frame *frame, sci_rule rule, struct sci_span trusted)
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

/* Takes one step by the quickest means. Returns false if the frame was not real. */
SCI_INLINE bool step_somehow(struct sci_walk *walk, size_t index)
{
    if (walk->caches && may_step_quickly(walk)) {
        walk->lowest_sp = SCI_MIN(walk->lowest_sp, walk->frame.sp);
        sci_rule rule = sci_cached_rule(&walk->caches->by_address, walk->frame.pc);
        if (step_quickly(&walk->frame, rule, walk->stack.trusted))
            return true;
    }
    return sci_walk_step(walk, index);
}

void sci_walk_skip(struct sci_walk *walk, size_t count)
{
    for (; count > 0 && !walk->has_ended; count--)
        step_somehow(walk, SC_CAPTURE_MAX_FRAMES);
    walk->generation = SCI_GENERATION_START;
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

/* Takes the remembered steps from `slot` for as long as they hold, but not from `last` on. Returns
 * the slot of the frame that it stops at. */
SCI_INLINE size_t replay_steps(const struct sci_unwind_memo *memo, size_t slot, size_t last,
                               struct sci_frame *frame)
{
    uintptr_t fp = frame->fp;
    for (; slot < last; slot++) {
        sci_rule rule = memo->steps[slot].rule;
        uintptr_t cfa = memo->steps[slot + 1].sp, return_slot = sci_rule_return_slot(rule, cfa);
        if (!(rule & SCI_RULE_IS_QUICK) || sci_rule_cfa(rule, memo->steps[slot].sp, fp) != cfa ||
            sci_cpu_strip_signature(sci_peek(return_slot)) != memo->pcs[slot + 1])
            break;
        uintptr_t fp_slot = sci_rule_fp_slot(rule, return_slot), saved_fp = sci_peek(fp_slot);
        fp = fp_slot == return_slot ? fp : saved_fp;
    }
    *frame = (struct sci_frame){memo->pcs[slot], memo->steps[slot].sp, fp};
    return slot;
}

/* Moves the `count` new frames up against the `kept` outer ones. */
SCI_INLINE struct sci_frame_list settle_memo(struct sci_thread *thread, size_t count, size_t kept)
{
    struct sci_unwind_memo *memo = thread->unwind_memo;
    size_t first = MEMO_SLOTS - kept - count;
    for (size_t i = 0; i < count; i++) {
        memo->pcs[first + i] = memo->pcs[i];
        memo->steps[first + i] = memo->steps[i];
        *memo_place(memo, memo->steps[i].sp) = (uint16_t)(first + i);
    }
    thread->locals.memo_depth = (uint32_t)(count + kept);
    return (struct sci_frame_list){&memo->pcs[first], count + kept};
}

/* Gathers frames for as long as the steps are quick. Returns how many outer frames of the last
 * stack complete this one, or 0 if it stopped at walk->frame. */
SCI_INLINE size_t gather_quickly(struct sci_walk *walk, size_t *gathered, size_t limit)
{
    struct sci_unwind_memo *memo = walk->thread->unwind_memo;
    struct sci_rule_cache *cache = &walk->caches->by_address;
    struct sci_span trusted = walk->stack.trusted;
    struct sci_frame frame = walk->frame;
    size_t count = *gathered, first = MEMO_SLOTS - walk->thread->locals.memo_depth;
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, frame.sp);
    while (count < limit) {
        size_t slot = *memo_place(memo, frame.sp);
        if (memo->pcs[slot] == frame.pc && memo->steps[slot].sp == frame.sp && slot >= first) {
            size_t last = SCI_MIN(slot + (limit - count), MEMO_SLOTS) - 1;
            size_t end = replay_steps(memo, slot, last, &frame);
            if (memo->steps[end].rule == SCI_RULE_OUTERMOST) {
                *gathered = count;
                return MEMO_SLOTS - slot;
            }
            for (; slot < end; slot++, count++) {
                memo->pcs[count] = memo->pcs[slot];
                memo->steps[count] = memo->steps[slot];
            }
        }
        sci_rule rule = sci_cached_rule(cache, frame.pc);
        memo->pcs[count] = frame.pc;
        memo->steps[count] = (struct memo_step){frame.sp, rule};
        if (!step_quickly(&frame, rule, trusted)) {
            walk->has_ended = rule == SCI_RULE_OUTERMOST;
            count += walk->has_ended;
            break;
        }
        count++;
    }
    walk->frame = frame;
    *gathered = count;
    return 0;
}

struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, size_t limit)
{
    struct sci_unwind_memo *memo = walk->thread->unwind_memo;
    size_t count = 0, kept = 0;
    while (count < limit && !walk->has_ended) {
        if (SCI_LIKELY(may_step_quickly(walk))) {
            kept = gather_quickly(walk, &count, limit);
            walk->has_ended |= kept > 0;
            if (SCI_LIKELY(walk->has_ended || count == limit))
                break;
        }
        memo->pcs[count] = walk->frame.pc;
        memo->steps[count] = (struct memo_step){walk->frame.sp, SCI_RULE_UNKNOWN};
        count += sci_walk_step(walk, count);
    }
    return settle_memo(walk->thread, count, kept);
}
