/* The general step, for any frame: it finds the rule, checks each read, and decides whether the
 * result can be believed. */
#include "jit/jit.h"
#include "unwind/walk.h"

/* ---- Finding the rule ---- */

static bool rule_lacks_table(sci_rule rule)
{
    return sci_rule_kind(rule) == SCI_RULE_FRAME_RECORD || rule == SCI_RULE_NO_TABLE;
}

/* Sets the step's rule and generation. Returns false unless they hold for as long as the same
 * modules are loaded. */
static bool find_frame_rule(struct sci_walk *walk, struct sci_step *step)
{
    uintptr_t pc = walk->frame.pc, address = pc - !walk->is_exact;
    step->generation = SCI_GENERATION_NOW;
    step->rule = sci_recall(walk->is_exact ? SCI_TOPIC_EXACT_RULE : SCI_TOPIC_RULE, pc);
    bool is_lasting = true;
    if (step->rule == SCI_RULE_UNKNOWN) {
        const struct sci_module_lookup *lookup = sci_walk_look_up(walk, address);
        step->generation = lookup->generation;
        is_lasting = lookup->alias_offset != 0;
        if (lookup->flags & PF_X)
            step->rule = sci_module_rule(lookup, pc, walk->is_exact);
    }
    if (step->rule != SCI_RULE_UNKNOWN && !rule_lacks_table(step->rule))
        return is_lasting;

    /* Code may also be announced inside a module that has no table for it. */
    struct sci_jit_lookup announced = sci_jit_look_up(address);
    if (step->rule != SCI_RULE_UNKNOWN && !announced.alias_offset)
        return is_lasting;
    step->rule = sci_generated_rule(announced.alias_offset, pc, walk->is_exact);
    step->generation = SCI_MAX(step->generation, announced.generation);
    return step->rule == SCI_RULE_NOT_CODE;
}

/* ---- Moving to the caller ---- */

void sci_walk_enter_context(struct sci_walk *walk, const void *ucontext)
{
    walk->anchor.pc = sci_os_context_registers(ucontext, walk->anchor.values);
    walk->anchor.known = SCI_ALL_REGISTERS;
    walk->frame = sci_frame_of_registers(&walk->anchor);
    walk->is_exact = walk->anchor_is_exact = true;
    walk->failed_to_fetch = sci_os_context_failed_to_fetch(ucontext);
    sci_enter_stack(&walk->stack, walk->frame.sp, false);
}

/* A caller's frame lies above its callee's. A walk that changes stacks may go down, but only below
 * every frame so far, so it cannot loop. */
static bool moves_outward(const struct sci_walk *walk, uintptr_t sp, uintptr_t caller_sp,
                          bool may_change_stacks)
{
    return caller_sp > sp || (may_change_stacks && caller_sp < walk->lowest_sp);
}

static bool reach_frame_words(struct sci_walk *walk, uintptr_t start, uintptr_t end,
                              enum sci_evidence evidence)
{
    return sci_reach_words(&walk->stack, walk->frame.pc, walk->frame.sp,
                           (struct sci_span){start, end}, evidence);
}

static enum sci_walk_state step_through_signal(struct sci_walk *walk)
{
    struct sci_frame trampoline = walk->frame;
    uintptr_t context = trampoline.sp + SCI_SIGNAL_CONTEXT_OFFSET;
    if (!reach_frame_words(walk, context, context + SCI_CONTEXT_BYTES, SCI_BY_KERNEL))
        return SCI_WALK_BAD_FRAME;
    struct sci_stack_reader handlers = walk->stack;
    sci_walk_enter_context(walk, (const void *)context);
    /* The interrupted frames are as live as the handler's, unless their stack has overflowed. */
    struct sci_span top_word = {walk->frame.sp, walk->frame.sp + SCI_WORD_BYTES};
    if (handlers.is_proven && !walk->stack.is_own &&
        sci_reach_words(&handlers, trampoline.pc, trampoline.sp, top_word, SCI_BY_KERNEL))
        sci_enter_stack(&walk->stack, top_word.end, true);
    return moves_outward(walk, trampoline.sp, walk->frame.sp, true) ? SCI_WALK_GOES_ON
                                                                    : SCI_WALK_BAD_FRAME;
}

/* Reads the caller's frame from the slots that the rule names. */
static bool read_saved_frame(struct sci_walk *walk, sci_rule rule, uintptr_t cfa,
                             enum sci_evidence evidence, struct sci_frame *caller)
{
    uintptr_t pc_slot = sci_rule_pc_slot(rule, cfa), fp_slot = sci_rule_fp_slot(rule, pc_slot);
    /* A function may call another on a stack of its own, and keep its frame pointer. */
    bool comes_home =
        !walk->stack.is_own && sci_span_holds(sci_own_stack(walk->stack.thread, cfa), cfa);
    if (!moves_outward(walk, walk->frame.sp, cfa, comes_home) ||
        !reach_frame_words(walk, fp_slot, pc_slot + SCI_WORD_BYTES, evidence))
        return false;
    *caller = (struct sci_frame){sci_cpu_strip_signature(sci_peek(pc_slot)), cfa,
                                 fp_slot == pc_slot ? walk->frame.fp : sci_peek(fp_slot)};
    return true;
}

static bool read_realigned_frame(struct sci_walk *walk, sci_rule rule, struct sci_frame *caller)
{
    /* The word above the saved frame pointer is a copy of the return address. */
    uintptr_t fp = walk->frame.fp, cfa_slot = fp - sci_rule_n_bytes(rule);
    if (!reach_frame_words(walk, cfa_slot, fp + 2 * SCI_WORD_BYTES, SCI_BY_TABLE))
        return false;
    uintptr_t saved_fp = sci_peek(fp);
    bool is_read = read_saved_frame(walk, rule, sci_peek(cfa_slot), SCI_BY_TABLE, caller);
    caller->fp = saved_fp;
    return is_read;
}

static bool has_plausible_record(const struct sci_walk *walk, uintptr_t sp)
{
    return sci_is_plausible_record(sci_own_stack(walk->stack.thread, sp), sp, walk->frame.fp);
}

static bool find_caller_without_table(struct sci_walk *walk, sci_rule rule,
                                      struct sci_frame *caller)
{
    bool is_by_code = walk->is_exact && sci_find_caller_by_code(walk, caller);
    if (!is_by_code) {
        uintptr_t cfa = walk->frame.fp + sci_rule_n_bytes(rule);
        if (rule == SCI_RULE_NO_TABLE || !has_plausible_record(walk, walk->frame.sp) ||
            !read_saved_frame(walk, rule, cfa, SCI_BY_GUESS, caller))
            return false;
        walk->sp_is_bound = !SCI_CALL_PUSHES_RETURN_ADDRESS;
    }
    walk->guessed_sp = caller->sp;
    sci_registers_of_frame(&walk->anchor, *caller);
    walk->anchor_is_exact = false;
    return true;
}

/* With a link register, a frame record may be anywhere in its frame, so a step through one does not
 * give the caller's stack pointer. That follows from where the caller's own record is. */
static bool recover_sp(struct sci_walk *walk, sci_rule rule)
{
    struct sci_frame *frame = &walk->frame;
    if (sci_rule_kind(rule) == SCI_RULE_FROM_SP) {
        uintptr_t pc_offset = sci_rule_pc_slot(rule, sci_rule_n_bytes(rule));
        uintptr_t record_offset = sci_rule_fp_slot(rule, pc_offset);
        if (pc_offset != record_offset + SCI_WORD_BYTES ||
            !has_plausible_record(walk, frame->sp + record_offset))
            return false;
        frame->sp = frame->fp - record_offset;
        sci_registers_of_frame(&walk->anchor, *frame);
    }
    walk->sp_is_bound = false;
    return rule != SCI_RULE_WHOLE_ROW && rule != SCI_RULE_SIGNAL_RETURN;
}

static bool find_caller_by_whole_row(struct sci_walk *walk, struct sci_frame *caller,
                                     bool *is_exact)
{
    if (!sci_find_caller_by_row(walk, caller, is_exact))
        return false;
    if (!sci_span_holds(walk->stack.readable, caller->sp))
        sci_enter_stack(&walk->stack, caller->sp, false);
    if (moves_outward(walk, walk->frame.sp, caller->sp, true))
        return true;
    /* An interrupted function may have its return address in a register, and no frame. An
     * interrupted stub may lead to another of its own instructions, with any stack pointer. Such
     * steps are counted, so that the walk cannot loop. */
    enum { MAX_FRAMELESS_STEPS = 16 };
    return walk->is_exact && (*is_exact || caller->sp == walk->frame.sp) &&
           walk->frameless_steps++ < MAX_FRAMELESS_STEPS;
}

/* The loader's entry point has no table, and nor has most of musl. */
static enum sci_walk_state root_if_at_start(const struct sci_walk *walk,
                                            enum sci_walk_state otherwise)
{
    uintptr_t sp = walk->frame.sp;
    bool is_at_start = sci_is_at_stack_start(sci_own_stack(walk->stack.thread, sp), sp);
    return is_at_start ? SCI_WALK_REACHED_ROOT : otherwise;
}

/* Fiber libraries end a stack with a null return address, or with one that follows no call. Such a
 * word is garbage if it was found by a guess, or in the middle of the thread's own stack. */
static bool is_bottom_of_fiber(const struct sci_walk *walk, sci_rule rule)
{
    return rule == SCI_RULE_FIBER_START ||
           ((rule == SCI_RULE_NO_CALL || (rule == SCI_RULE_NOT_CODE && walk->frame.pc == 0)) &&
            !walk->stack.is_own && walk->frame.sp != walk->guessed_sp);
}

static enum sci_walk_state move_to_caller(struct sci_walk *walk, sci_rule rule)
{
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS && walk->sp_is_bound && !recover_sp(walk, rule))
        return SCI_WALK_NO_UNWIND_DATA;
    struct sci_frame caller;
    bool is_found = false, is_exact = false;
    switch (sci_rule_kind(rule)) {
    case SCI_RULE_FROM_SP:
    case SCI_RULE_FROM_FP: {
        uintptr_t base = sci_rule_starts_from_fp(rule) ? walk->frame.fp : walk->frame.sp;
        is_found =
            read_saved_frame(walk, rule, base + sci_rule_n_bytes(rule), SCI_BY_TABLE, &caller);
        break;
    }
    case SCI_RULE_REALIGNED:
        is_found = read_realigned_frame(walk, rule, &caller);
        break;
    case SCI_RULE_WHOLE_ROW:
        is_found = find_caller_by_whole_row(walk, &caller, &is_exact);
        break;
    case SCI_RULE_FRAME_RECORD:
    case SCI_RULE_NO_TABLE:
        is_found = find_caller_without_table(walk, rule, &caller);
        if (!is_found)
            return root_if_at_start(walk, SCI_WALK_NO_UNWIND_DATA);
        break;
    case SCI_RULE_SIGNAL_RETURN:
        return step_through_signal(walk);
    case SCI_RULE_ROOT:
        return SCI_WALK_REACHED_ROOT;
    case SCI_RULE_BAD_TABLE:
        return SCI_WALK_NO_UNWIND_DATA;
    default:
        return is_bottom_of_fiber(walk, rule) ? SCI_WALK_REACHED_ROOT
                                              : root_if_at_start(walk, SCI_WALK_BAD_FRAME);
    }
    if (!is_found)
        return SCI_WALK_BAD_FRAME;
    walk->frame = caller;
    walk->is_exact = is_exact;
    walk->failed_to_fetch = false;
    return SCI_WALK_GOES_ON;
}

/* ---- The step ---- */

bool sci_walk_step(struct sci_walk *walk, size_t index, struct sci_step *step)
{
    step->frame = walk->frame;
    bool is_repeatable = find_frame_rule(walk, step) && !walk->is_exact && !walk->sp_is_bound &&
                         walk->stack.is_proven;
    sci_rule rule = step->rule;
    bool is_planted = rule != SCI_RULE_NOT_CODE && is_bottom_of_fiber(walk, rule);
    bool is_real = is_planted || (rule != SCI_RULE_NO_CALL && rule != SCI_RULE_NOT_CODE);
    if (walk->is_exact || is_planted || rule == SCI_RULE_SIGNAL_RETURN)
        sci_mark_exact(&walk->exact, index);
    if (!is_real)
        step->generation = SCI_GENERATION_NOW;
    walk->generation = SCI_MAX(walk->generation, step->generation);

    walk->state = move_to_caller(walk, rule);
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, walk->frame.sp);
    if (!is_repeatable || rule == SCI_RULE_WHOLE_ROW || rule == SCI_RULE_SIGNAL_RETURN ||
        walk->sp_is_bound || !walk->stack.is_proven || walk->frame.sp < step->frame.sp)
        step->rule = SCI_RULE_UNKNOWN;
    return is_real;
}

size_t sci_walk_plainly(struct sci_walk *walk, uintptr_t *pcs, size_t count, size_t capacity)
{
    while (count < capacity && walk->state == SCI_WALK_GOES_ON) {
        uintptr_t pc = walk->frame.pc;
        if (sci_walk_pass_frame(walk, count))
            pcs[count++] = pc;
    }
    return count;
}
