/* Finds the caller of interrupted code that has no table, and no frame record of its own to follow:
 * a prologue, an epilogue, a PLT entry, a call through a bad pointer, or a leaf in assembly.
 *
 * The return address is then in the link register, or at or near the top of the stack. So are stale
 * ones, so it is believed only if the instructions show that it must be the right one. */
#include "base/checked_read.h"
#include "unwind/call_sites.h"
#include "unwind/walk.h"

/* The interrupted function's registers are in the walk's anchor. */
static bool read_interrupted_register(const struct sci_walk *walk, uint64_t number,
                                      uintptr_t *value)
{
    return walk->anchor.pc == walk->frame.pc && sci_read_register(&walk->anchor, number, value);
}

static bool read_stack_word(struct sci_walk *walk, uintptr_t slot, uintptr_t *word)
{
    if (!sci_reach_words(&walk->stack, walk->frame.pc, walk->frame.sp,
                         (struct sci_span){slot, slot + SCI_WORD_BYTES}, SCI_BY_GUESS))
        return false;
    *word = sci_peek(slot);
    return true;
}

/* For a function that has pushed `pushed_count` words since it was called, and done nothing else to
 * the stack. Returns false unless the result is a return address. */
static bool read_fresh_call(struct sci_walk *walk, size_t pushed_count, struct sci_frame *caller)
{
    *caller = walk->frame;
    caller->sp += pushed_count * SCI_WORD_BYTES;
    bool is_read = SCI_CALL_PUSHES_RETURN_ADDRESS
                       ? read_stack_word(walk, caller->sp, &caller->pc)
                       : read_interrupted_register(walk, SCI_RETURN_REGISTER, &caller->pc);
    caller->sp += SCI_CALL_PUSHES_RETURN_ADDRESS ? SCI_WORD_BYTES : 0;
    caller->pc = sci_cpu_strip_signature(caller->pc);
    return is_read && sci_is_return_site(sci_classify_return_address(caller->pc));
}

/* For a function that has pushed its frame record, but does not point to it yet. */
static bool read_unlinked_record(struct sci_walk *walk, struct sci_frame *caller)
{
    uintptr_t record = walk->frame.sp;
    if (!read_stack_word(walk, record, &caller->fp) ||
        !read_stack_word(walk, record + SCI_WORD_BYTES, &caller->pc))
        return false;
    caller->pc = sci_cpu_strip_signature(caller->pc);
    caller->sp = record + 2 * SCI_WORD_BYTES;
    walk->sp_is_bound = !SCI_CALL_PUSHES_RETURN_ADDRESS;
    return true;
}

/* Returns where a call or jump leads, or 0. */
static uintptr_t target_of_branch(const struct sci_walk *walk, struct sci_branch branch)
{
    uintptr_t target = 0;
    if (branch.kind == SCI_BRANCH_DIRECT)
        target = branch.operand;
    else if (branch.kind == SCI_BRANCH_THROUGH_MEMORY)
        sci_read_checked(branch.operand, &target, sizeof target);
    else if (branch.kind == SCI_BRANCH_THROUGH_REGISTER)
        read_interrupted_register(walk, branch.operand, &target);
    return target;
}

/* Returns the function that was called from `return_address`, past any PLT entry, or 0. */
static uintptr_t callee_of(const struct sci_walk *walk, uintptr_t return_address)
{
    struct sci_nearby_code nearby;
    const uint8_t *code = sci_read_nearby_code(return_address, &nearby);
    uintptr_t callee = target_of_branch(walk, sci_cpu_call_before(code, return_address));
    code = sci_read_nearby_code(callee, &nearby);
    uintptr_t past_plt = target_of_branch(walk, sci_cpu_plt_jump_at(code, callee));
    return past_plt ? past_plt : callee;
}

/* A leaf may push a few registers. The first return address above them is its own if that call led
 * to just before the pc, and nothing from there on makes room on the stack for stale words. */
static bool read_leaf_call(struct sci_walk *walk, struct sci_frame *caller)
{
    enum { MAX_PUSHES = SCI_CALL_PUSHES_RETURN_ADDRESS ? 8 : 0, MAX_LEAF_BYTES = 16 << 10 };
    uintptr_t pc = walk->frame.pc;
    const struct sci_module_lookup *lookup = sci_walk_look_up(walk, pc);
    if (!(lookup->flags & PF_X) || !(lookup->flags & PF_R))
        return false;
    for (size_t pushed_count = 0; pushed_count <= MAX_PUSHES; pushed_count++) {
        if (!read_fresh_call(walk, pushed_count, caller))
            continue;
        uintptr_t callee = callee_of(walk, caller->pc);
        return pc - callee <= MAX_LEAF_BYTES && sci_span_holds(lookup->same, callee) &&
               !sci_cpu_may_build_frame((const uint8_t *)callee, (const uint8_t *)pc);
    }
    return false;
}

bool sci_find_caller_by_code(struct sci_walk *walk, struct sci_frame *caller)
{
    struct sci_nearby_code nearby;
    const uint8_t *code = sci_read_nearby_code(walk->frame.pc, &nearby);
    bool has_run = nearby.is_readable && !walk->failed_to_fetch;
    switch (has_run ? sci_cpu_frame_shape(code) : SCI_FRAME_ABSENT) {
    case SCI_FRAME_ABSENT:
    case SCI_FRAME_BOUND:
        return read_fresh_call(walk, 0, caller);
    case SCI_FRAME_INDEXED:
        return read_fresh_call(walk, 1, caller);
    case SCI_FRAME_BINDING:
        return read_fresh_call(walk, 2, caller);
    case SCI_FRAME_PUSHED:
        return read_unlinked_record(walk, caller);
    default:
        return read_leaf_call(walk, caller);
    }
}
