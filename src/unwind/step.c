/* One step of a walk, for any frame: it finds the rule, checks each read, and decides whether the
 * result can be believed. */
#include "base/bytes.h"
#include "platform/cpu.h"
#include "unwind/frame_checks.h"
#include "unwind/walk.h"

SCI_NOINLINE const struct sci_module *sci_walk_sight(struct sci_walk *walk, uintptr_t address)
{
    const struct sci_module *module = walk->seen.module;
    if (module ? sci_span_holds(module->span, address)
               : walk->has_sighted && walk->sighted_address == address)
        return module;
    walk->has_sighted = true;
    walk->sighted_address = address;
    walk->seen = sci_sight_code(address, &walk->spare_layout);
    return walk->seen.module;
}

const struct sci_module *sci_walk_module(struct sci_walk *walk, uintptr_t address)
{
    sci_walk_sight(walk, address);
    walk->generation = SCI_MAX(walk->generation, walk->seen.generation);
    return walk->seen.module;
}

void sci_walk_announced(struct sci_walk *walk, uintptr_t address, sci_tables_reader *read,
                        void *context)
{
    if (!sci_find_announced_code)
        return;
    sci_generation generation = sci_find_announced_code(address, read, context);
    /* Never 0: code that is announced here later must not lend this frame its name. */
    walk->generation = SCI_MAX(walk->generation, SCI_MAX(generation, SCI_GENERATION_START));
}

sci_rule sci_find_module_rule(struct sci_rule_caches *caches, const struct sci_sighting *seen,
                              uintptr_t pc, bool is_exact)
{
    const struct sci_module *module = seen->module;
    uint64_t key = sci_contents_key(seen, pc, is_exact);
    if (!caches || key == 0)
        return sci_make_rule(&module->tables, module, pc, is_exact);

    struct sci_rule_cache *cache = &caches->by_contents;
    if (module->is_permanent && !is_exact) {
        cache = &caches->by_address;
        key = pc;
    }
    sci_rule rule = sci_cached_rule(cache, key);
    if (rule == SCI_RULE_UNKNOWN) {
        rule = sci_make_rule(&module->tables, module, pc, is_exact);
        sci_cache_rule(cache, key, rule);
    }
    return rule;
}

struct announced_rule_query {
    const struct sci_walk *walk;
    sci_rule rule;
};

static void read_announced_rule(const struct sci_unwind_tables *tables, void *context)
{
    struct announced_rule_query *query = context;
    if (tables->frames.start)
        query->rule = sci_make_rule(tables, NULL, query->walk->frame.pc, query->walk->is_exact);
    if (query->rule == SCI_RULE_UNREADABLE)
        query->rule = SCI_RULE_NO_TABLE;
}

static sci_rule find_frame_rule(struct sci_walk *walk)
{
    static const struct sci_unwind_tables no_tables;
    uintptr_t pc = walk->frame.pc, address = pc - !walk->is_exact;
    struct announced_rule_query query = {walk, SCI_RULE_UNKNOWN};
    if (walk->caches && !walk->is_exact)
        query.rule = sci_cached_rule(&walk->caches->by_address, pc);
    if (query.rule == SCI_RULE_UNKNOWN) {
        const struct sci_module *module = sci_walk_module(walk, address);
        query.rule = module ? sci_find_module_rule(walk->caches, &walk->seen, pc, walk->is_exact)
                            : sci_make_rule(&no_tables, NULL, pc, walk->is_exact);
    }
    if (query.rule == SCI_RULE_NO_TABLE || query.rule == SCI_RULE_UNREADABLE)
        sci_walk_announced(walk, address, read_announced_rule, &query);
    return query.rule == SCI_RULE_UNREADABLE ? SCI_RULE_NO_FRAME : query.rule;
}

void sci_walk_enter_context(struct sci_walk *walk, const void *ucontext)
{
    walk->anchor.pc = sci_os_context_registers(ucontext, walk->anchor.values);
    walk->anchor.known = SCI_ALL_REGISTERS;
    walk->frame = sci_frame_of_registers(&walk->anchor);
    walk->is_exact = walk->anchor_is_exact = true;
    walk->failed_to_fetch = sci_os_context_failed_to_fetch(ucontext);
}

/* A caller's frame lies above its callee's. A walk that changes stacks may go down, but only below
 * every frame so far, so it cannot loop. */
static bool moves_outward(struct sci_walk *walk, uintptr_t sp, uintptr_t caller_sp,
                          bool may_change_stacks)
{
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, sp);
    return caller_sp > sp || (may_change_stacks && caller_sp < walk->lowest_sp);
}

static SCI_COLD bool step_through_signal(struct sci_walk *walk)
{
    uintptr_t context[SCI_CONTEXT_BYTES / SCI_WORD_BYTES], sp = walk->frame.sp;
    for (size_t i = 0; i < SCI_COUNT(context); i++)
        if (!sci_window_read(&walk->stack, sp + SCI_SIGNAL_CONTEXT_OFFSET + i * SCI_WORD_BYTES,
                             &context[i]))
            return false;
    sci_walk_enter_context(walk, context);
    return moves_outward(walk, sp, walk->frame.sp, true);
}

/* Reads the caller's frame from the slots where a callee saved it. */
static SCI_NOINLINE bool read_saved_frame(struct sci_walk *walk, uintptr_t cfa,
                                          uintptr_t return_slot, uintptr_t fp_slot,
                                          struct sci_frame *caller)
{
    *caller = (struct sci_frame){0, cfa, walk->frame.fp};
    bool is_read =
        (fp_slot == return_slot || sci_window_read(&walk->stack, fp_slot, &caller->fp)) &&
        sci_window_read(&walk->stack, return_slot, &caller->pc);
    caller->pc = sci_cpu_strip_signature(caller->pc);
    return is_read;
}

static bool step_by_quick_rule(struct sci_walk *walk, sci_rule rule, struct sci_frame *caller)
{
    uintptr_t sp = walk->frame.sp, cfa = sci_rule_cfa(rule, sp, walk->frame.fp);
    uintptr_t return_slot = sci_rule_return_slot(rule, cfa);
    /* A function may call another on a stack of its own, and keep its frame pointer. */
    bool comes_home =
        !sci_span_holds(walk->stack.trusted, sp) && sci_span_holds(walk->stack.trusted, cfa);
    return moves_outward(walk, sp, cfa, comes_home) &&
           read_saved_frame(walk, cfa, return_slot, sci_rule_fp_slot(rule, return_slot), caller);
}

/* A frame record is the saved frame pointer, then the return address. */
static bool read_frame_record(struct sci_walk *walk, uintptr_t record, struct sci_frame *caller)
{
    return sci_is_plausible_record(walk->stack.trusted, walk->frame.sp, record) &&
           read_saved_frame(walk, record + 2 * SCI_WORD_BYTES, record + SCI_WORD_BYTES, record,
                            caller);
}

/* For a function that has done nothing to the stack. */
static bool read_fresh_call(struct sci_walk *walk, struct sci_frame *caller)
{
    uintptr_t sp = walk->frame.sp;
    if (SCI_CALL_PUSHES_RETURN_ADDRESS)
        return read_saved_frame(walk, sp + SCI_WORD_BYTES, sp, sp, caller);
    *caller = walk->frame;
    caller->pc = sci_cpu_strip_signature(walk->anchor.values[SCI_RETURN_REGISTER]);
    return true;
}

static enum sci_frame_shape shape_of_next_frame(const struct sci_walk *walk)
{
    if (!walk->is_exact)
        return SCI_FRAME_LINKED;
    struct sci_nearby_code nearby;
    const uint8_t *code = sci_read_nearby_code(walk->frame.pc, &nearby);
    return walk->failed_to_fetch || !nearby.is_readable ? SCI_FRAME_ABSENT
                                                        : sci_cpu_frame_shape(code);
}

static bool step_without_table(struct sci_walk *walk, struct sci_frame *caller)
{
    enum sci_frame_shape shape = shape_of_next_frame(walk);
    bool is_fresh = (shape == SCI_FRAME_ABSENT || shape >= SCI_FRAME_BINDING) &&
                    read_fresh_call(walk, caller) &&
                    sci_is_return_site(sci_classify_return_address(caller->pc));
    if (is_fresh && shape == SCI_FRAME_BINDING)
        caller->sp += 2 * SCI_WORD_BYTES;
    uintptr_t record = shape == SCI_FRAME_PUSHED ? walk->frame.sp : walk->frame.fp;
    if (!is_fresh && !read_frame_record(walk, record, caller))
        return false;
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, walk->frame.sp);
    sci_registers_of_frame(&walk->anchor, *caller);
    walk->anchor_is_exact = false;
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS)
        walk->sp_is_bound = !is_fresh;
    return true;
}

/* With a link register, a frame record may be anywhere in its frame, so a step through one does not
 * give the caller's stack pointer. That follows from the place of the caller's own record. */
static bool recover_sp(struct sci_walk *walk, sci_rule rule)
{
    struct sci_frame *frame = &walk->frame;
    if (!(rule & SCI_RULE_IS_QUICK))
        return rule == SCI_RULE_NO_TABLE;
    if (!(rule & SCI_RULE_FROM_FP)) {
        uintptr_t return_offset = sci_rule_return_slot(rule, sci_rule_cfa(rule, 0, 0));
        uintptr_t record_offset = sci_rule_fp_slot(rule, return_offset);
        if (return_offset != record_offset + SCI_WORD_BYTES ||
            !sci_is_plausible_record(walk->stack.trusted, frame->sp + record_offset, frame->fp))
            return false;
        frame->sp = frame->fp - record_offset;
        sci_registers_of_frame(&walk->anchor, *frame);
    }
    walk->sp_is_bound = false;
    return true;
}

static SCI_COLD bool step_by_whole_row(struct sci_walk *walk, struct sci_frame *caller,
                                       bool *is_exact)
{
    if (!sci_step_all_registers(walk, caller, is_exact))
        return false;
    /* An interrupted function may have its return address in a register, and no frame. */
    bool has_no_frame = walk->is_exact && !*is_exact && caller->sp == walk->frame.sp;
    return moves_outward(walk, walk->frame.sp, caller->sp, true) || has_no_frame;
}

static bool move_to_caller(struct sci_walk *walk, sci_rule rule)
{
    if (sci_walk_lacks_sp(walk) && !recover_sp(walk, rule))
        return false;
    if (rule == SCI_RULE_SIGNAL)
        return step_through_signal(walk);
    struct sci_frame caller;
    bool is_exact = false, has_moved = false;
    if (rule & SCI_RULE_IS_QUICK)
        has_moved = step_by_quick_rule(walk, rule, &caller);
    else if (rule == SCI_RULE_GENERAL)
        has_moved = step_by_whole_row(walk, &caller, &is_exact);
    else if (rule == SCI_RULE_NO_TABLE)
        has_moved = step_without_table(walk, &caller);
    if (!has_moved)
        return false;
    walk->frame = caller;
    walk->is_exact = is_exact;
    walk->failed_to_fetch = false;
    return caller.pc != 0;
}

static SCI_COLD void mark_exact_frame(struct sci_walk *walk, size_t index)
{
    if (index >= SC_CAPTURE_MAX_FRAMES)
        return;
    if (!walk->has_exact)
        sci_fill(walk->exact, 0, sizeof walk->exact);
    walk->has_exact = true;
    walk->exact[index / 32] |= UINT32_C(1) << index % 32;
}

bool sci_walk_step(struct sci_walk *walk, size_t index)
{
    if (!sci_span_holds(walk->stack.trusted, walk->frame.sp))
        walk->stack.trusted = sci_trust_stack_from(walk->thread, walk->frame.sp);
    sci_generation generation = walk->generation;
    sci_rule rule = find_frame_rule(walk);
    if (rule == SCI_RULE_NO_FRAME)
        walk->generation = generation;
    /* No call comes before these addresses, so they must not be moved back to be named. */
    if (walk->is_exact || rule == SCI_RULE_SIGNAL || rule == SCI_RULE_PLANTED)
        mark_exact_frame(walk, index);
    walk->has_ended = !move_to_caller(walk, rule);
    return rule != SCI_RULE_NO_FRAME;
}
