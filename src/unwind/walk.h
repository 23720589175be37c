/* A walk in progress, and its steps.
 *
 * A quick step takes a return address whose rule is cached and counts from the stack or frame
 * pointer, and reads only memory that is known to be readable. Every other frame takes the general
 * step, in step.c. The two give the same result wherever both apply. */
#ifndef SCI_UNWIND_WALK_H
#define SCI_UNWIND_WALK_H

#include "unwind/outcome.h"
#include "unwind/rule.h"
#include "unwind/stack_reader.h"

struct sci_walk {
    struct sci_frame frame; /* The next to be listed, if it turns out to be real. */
    enum sci_walk_state state;
    bool is_exact;        /* frame.pc is an interrupted instruction, and no return address. */
    bool failed_to_fetch; /* A call or jump led to frame.pc, but nothing ran there. */
    bool sp_is_bound;     /* frame.sp may be too low. Only with a link register. */
    uint8_t frameless_steps;
    uintptr_t guessed_sp; /* Of the last frame that was found without a table. */
    uintptr_t lowest_sp;  /* Of all frames so far. */

    /* What the depot stores with the frames. */
    sci_generation generation;
    struct sci_exact_frames exact;

    struct sci_unwind_cache *cache; /* Or NULL. */
    struct sci_stack_reader stack;
    struct sci_module_lookup lookup; /* The last. It is of a live frame, so it stays true. */

    /* The last frame whose registers are all known, as far as they can be. If `known` is 0, that is
     * the walker's own. See all_registers.c. */
    struct sci_registers anchor;
    bool anchor_is_exact;
};

/* A frame that a walk has passed. */
struct sci_step {
    struct sci_frame frame;
    /* SCI_RULE_UNKNOWN unless the step is repeatable: from the same frame, with the same modules
     * loaded and the same words in the rule's slots, it would go the same way. */
    sci_rule rule;
    sci_generation generation;
};

/* The caller of the function that this is inlined into, which must itself never be inlined. */
SCI_INLINE struct sci_frame sci_caller_frame(void)
{
    uintptr_t record = (uintptr_t)__builtin_frame_address(0);
    return (struct sci_frame){sci_cpu_strip_signature(SCI_CALLER()), sci_cpu_caller_sp(record),
                              sci_peek(record)};
}

/* Makes the interrupted instruction the next frame. */
void sci_walk_enter_context(struct sci_walk *walk, const void *ucontext);

/* Starts a walk at `ucontext`, or if that is NULL at `caller`, a live frame of this thread. */
SCI_INLINE void sci_walk_start(struct sci_walk *walk, const void *ucontext, struct sci_frame caller)
{
    walk->state = SCI_WALK_GOES_ON;
    walk->is_exact = walk->failed_to_fetch = walk->sp_is_bound = walk->exact.has_any = false;
    walk->frameless_steps = 0;
    walk->guessed_sp = 0;
    walk->generation = SCI_GENERATION_NOW;
    walk->cache = sci_unwind_cache();
    walk->stack.thread = sci_thread_self();
    walk->lookup.same = (struct sci_span){0};
    walk->anchor.known = 0;
    walk->frame = caller;
    if (ucontext)
        sci_walk_enter_context(walk, ucontext);
    else
        sci_enter_stack(&walk->stack, caller.sp, true);
    walk->lowest_sp = walk->frame.sp;
}

SCI_INLINE const struct sci_module_lookup *sci_walk_look_up(struct sci_walk *walk,
                                                            uintptr_t address)
{
    if (!sci_span_holds(walk->lookup.same, address))
        sci_module_look_up(address, &walk->lookup);
    return &walk->lookup;
}

/* ---- The quick step ---- */

SCI_INLINE bool sci_may_step_quickly(const struct sci_walk *walk)
{
    return walk->cache && !walk->is_exact &&
           (SCI_CALL_PUSHES_RETURN_ADDRESS || !walk->sp_is_bound) &&
           walk->frame.sp >= walk->stack.readable.start &&
           walk->frame.sp <= walk->stack.readable.end && walk->frame.sp % SCI_WORD_BYTES == 0;
}

/* Returns the cached rule of a return address, or SCI_RULE_UNKNOWN. If the address is in a plugin,
 * it sets *generation and counts that for the walk. */
SCI_INLINE sci_rule sci_cached_rule(struct sci_walk *walk, uintptr_t pc, sci_generation *generation)
{
    sci_rule rule = sci_cache_get(walk->cache, SCI_TOPIC_RULE, pc);
    if (SCI_LIKELY(rule != SCI_RULE_UNKNOWN))
        return rule;
    const struct sci_module_lookup *lookup = sci_walk_look_up(walk, pc - 1);
    if (!lookup->alias_offset)
        return SCI_RULE_UNKNOWN;
    rule = sci_cache_get(walk->cache, SCI_TOPIC_RULE_BY_ALIAS, pc + lookup->alias_offset);
    if (sci_rule_kind(rule) != SCI_RULE_FROM_SP && sci_rule_kind(rule) != SCI_RULE_FROM_FP)
        return SCI_RULE_UNKNOWN;
    *generation = lookup->generation;
    walk->generation = SCI_MAX(walk->generation, lookup->generation);
    return rule;
}

/* Moves to the caller, or returns false with nothing changed. Memory is readable from frame->sp up
 * to `top`, and the rule of a return address has no slot under the register that it counts from. */
SCI_INLINE bool sci_step_quickly(struct sci_frame *frame, sci_rule rule, uintptr_t top)
{
    uintptr_t base = frame->sp;
    if (SCI_UNLIKELY(sci_rule_kind(rule) != SCI_RULE_FROM_SP)) {
        base = frame->fp;
        if (SCI_UNLIKELY(sci_rule_kind(rule) != SCI_RULE_FROM_FP || base < frame->sp ||
                         base >= top || base % SCI_WORD_BYTES != 0))
            return false;
    }
    uintptr_t cfa = base + sci_rule_n_bytes(rule), pc_slot = sci_rule_pc_slot(rule, cfa);
    if (SCI_UNLIKELY(pc_slot >= top))
        return false;
    uintptr_t fp_slot = sci_rule_fp_slot(rule, pc_slot), saved_fp = sci_peek(fp_slot);
    SCI_COMPUTE_HERE(saved_fp); /* Whether a function saves it is hard to predict. */
    frame->fp = fp_slot == pc_slot ? frame->fp : saved_fp;
    frame->pc = sci_cpu_strip_signature(sci_peek(pc_slot));
    frame->sp = cfa;
    return true;
}

/* ---- The general step ---- */

/* Judges the next frame, which would be listed at `index`, and moves on to its caller or ends the
 * walk. Returns false if it was no real frame, which also ends the walk. */
bool sci_walk_step(struct sci_walk *walk, size_t index, struct sci_step *step);

/* The same, by a quick step if it can. */
SCI_INLINE bool sci_walk_pass_frame(struct sci_walk *walk, size_t index)
{
    struct sci_step step;
    if (SCI_LIKELY(sci_may_step_quickly(walk))) {
        sci_rule rule = sci_cached_rule(walk, walk->frame.pc, &step.generation);
        if (SCI_LIKELY(sci_step_quickly(&walk->frame, rule, walk->stack.readable.end)))
            return true;
    }
    return sci_walk_step(walk, index, &step);
}

/* Passes `count` frames, and forgets their marks. */
SCI_INLINE void sci_walk_skip(struct sci_walk *walk, size_t count)
{
    for (; count > 0 && walk->state == SCI_WALK_GOES_ON; count--)
        sci_walk_pass_frame(walk, SIZE_MAX);
    walk->generation = SCI_GENERATION_NOW;
}

/* Lists frames one by one, from pcs[count] on, and returns the new count. */
size_t sci_walk_plainly(struct sci_walk *walk, uintptr_t *pcs, size_t count, size_t capacity);

/* ---- For step.c. Each finds the next frame's caller, and returns false if it cannot. ---- */

/* By the whole row. Sets *is_exact for the caller's pc. */
bool sci_find_caller_by_row(struct sci_walk *walk, struct sci_frame *caller, bool *is_exact);

/* From the instructions around an exact pc that has no table, if the function has not yet linked a
 * frame record, has unlinked it, or never makes one. */
bool sci_find_caller_by_code(struct sci_walk *walk, struct sci_frame *caller);

/* Forgets all registers but those of `frame`. */
static inline void sci_registers_of_frame(struct sci_registers *registers, struct sci_frame frame)
{
    registers->pc = registers->values[SCI_RETURN_REGISTER] = frame.pc;
    registers->values[SCI_SP_REGISTER] = frame.sp;
    registers->values[SCI_FP_REGISTER] = frame.fp;
    registers->known = SCI_REGISTER_BIT(SCI_RETURN_REGISTER) | SCI_REGISTER_BIT(SCI_SP_REGISTER) |
                       SCI_REGISTER_BIT(SCI_FP_REGISTER);
}

static inline struct sci_frame sci_frame_of_registers(const struct sci_registers *registers)
{
    struct sci_frame frame = {registers->pc, registers->values[SCI_SP_REGISTER], 0};
    sci_read_register(registers, SCI_FP_REGISTER, &frame.fp);
    return frame;
}

#endif
