/* Walks with the help of the thread's last walk.
 *
 * A plain step must load a return address before it can look up the rule that finds the next one,
 * so each step waits for the one before. But a thread's stacks differ only in a few inner frames.
 * So a walk steps only until it meets a frame of the last one, with the same pc and stack pointer.
 *
 *     last walk:  a  b  c  d  e  root
 *     this walk:     x  y  d  .  .        steps through x and y, then joins at d
 *
 * From there it checks each stack word that the last walk read, in the same order, with loads that
 * do not wait for each other. If none has changed, a plain walk would list the same frames, so this
 * one joins the last. If one has, it just goes on stepping. Each word is read only after all that
 * led to it have proved the same, so a plain walk would read it too: a check never strays into a
 * dead part of the stack. */
#include "unwind/memo.h"

#include "base/assert.h"

enum { LAST_SLOT = SCI_MEMO_FRAMES - 1 };

struct sci_unwind_memo *sci_prepare_memo(struct sci_thread *thread)
{
    struct sci_unwind_memo *memo = sci_thread_map(thread, SCI_MAPPING_UNWIND, sizeof *memo);
    if (!memo)
        return NULL;
    memo->first_joinable = memo->first_steady = SCI_MEMO_FRAMES;
    memo->sps[SCI_MEMO_FRAMES] = UINTPTR_MAX;
    memo->checks[SCI_MEMO_CHECKS] =
        (struct sci_memo_check){(uintptr_t)&memo->sps[SCI_MEMO_FRAMES], 0};
    return memo;
}

/* ---- Meeting the last walk ---- */

/* The search for a frame to join at. */
struct join_search {
    size_t slot;         /* No earlier slot can be met. */
    size_t least_check;  /* A check before this one has failed. */
    size_t wanted_count; /* Of frames in all. */
};

/* Says whether a walk that has taken `step_count` steps, and has come to the pc and stack pointer
 * in `slot` with that frame pointer, may take over the frames from there on. */
SCI_INLINE bool may_join(const struct sci_unwind_memo *memo, struct join_search *search,
                         size_t slot, uintptr_t fp, size_t step_count)
{
    const struct sci_memo_frame *frame = &memo->frames[slot];
    if (frame->first_check < search->least_check || (frame->needs_fp & (frame->fp != fp)) ||
        step_count > slot)
        return false;
    if (SCI_UNLIKELY(memo->state == SCI_WALK_GOES_ON) &&
        step_count + SCI_MEMO_FRAMES - slot < search->wanted_count)
        return false;
    if (frame->generation != SCI_GENERATION_NOW &&
        (memo->modules_version == 0 || memo->modules_version != sci_modules_version()))
        return false;

    const struct sci_memo_check *check = &memo->checks[frame->first_check];
    while (sci_peek(check->address) == check->value)
        check++;
    search->least_check = (size_t)(check - memo->checks) + 1;
    return check == &memo->checks[SCI_MEMO_CHECKS];
}

/* Takes quick steps for as long as it can, and adds them from memo->steps[*step_count] on. Returns
 * true if it has joined the last walk, at search->slot. */
SCI_INLINE bool step_until_joined(struct sci_walk *walk, struct sci_unwind_memo *memo,
                                  struct join_search *search, size_t *step_count, size_t most_steps)
{
    struct sci_unwind_cache *cache = walk->cache;
    struct sci_frame frame = walk->frame;
    uintptr_t top = walk->stack.readable.end;
    size_t slot = walk->stack.is_proven ? search->slot : SCI_MEMO_FRAMES, count = *step_count;
    bool is_joined = false;
    for (; count < most_steps; count++) {
        struct sci_step *step = &memo->steps[count];
        *step = (struct sci_step){frame, SCI_RULE_UNKNOWN, SCI_GENERATION_NOW};
        sci_rule rule = sci_cached_rule(walk, cache, frame.pc, &step->generation);
        while (memo->sps[slot] < frame.sp)
            slot++;
        is_joined = memo->sps[slot] == frame.sp && memo->pcs[slot] == frame.pc &&
                    may_join(memo, search, slot, frame.fp, count);
        if (is_joined || SCI_UNLIKELY(!sci_step_quickly(&frame, rule, top)))
            break;
        step->rule = rule;
    }
    if (SCI_LIKELY(walk->stack.is_proven))
        search->slot = slot;
    else
        for (size_t i = *step_count; i < count; i++)
            memo->steps[i].rule = SCI_RULE_UNKNOWN;
    walk->frame = frame;
    *step_count = count;
    return is_joined;
}

/* ---- Remembering this walk ---- */

SCI_INLINE void add_check(struct sci_unwind_memo *memo, struct sci_memo_frame *frame,
                          uintptr_t address)
{
    SCI_ASSERT(frame->first_check > 0);
    memo->checks[--frame->first_check] = (struct sci_memo_check){address, sci_peek(address)};
}

/* Turns what the caller depends on into what the frame of `step` does. Checks are added from the
 * outside in, so in the reverse of the order of reading. */
SCI_INLINE void add_dependencies(struct sci_unwind_memo *memo, struct sci_memo_frame *frame,
                                 const struct sci_step *step, uintptr_t cfa)
{
    sci_rule rule = step->rule;
    uintptr_t pc_slot = sci_rule_pc_slot(rule, cfa);
    add_check(memo, frame, pc_slot);
    frame->generation = SCI_MAX(frame->generation, step->generation);
    /* Most functions use the frame pointer for data, which changes and does not matter. */
    if (SCI_LIKELY(!frame->needs_fp && sci_rule_kind(rule) == SCI_RULE_FROM_SP))
        return;

    bool is_realigned = sci_rule_kind(rule) == SCI_RULE_REALIGNED;
    uintptr_t fp_slot = is_realigned ? step->frame.fp : sci_rule_fp_slot(rule, pc_slot);
    if (frame->needs_fp && fp_slot != pc_slot) {
        add_check(memo, frame, fp_slot);
        frame->needs_fp = false;
    }
    if (SCI_UNLIKELY(is_realigned))
        add_check(memo, frame, step->frame.fp - sci_rule_n_bytes(rule));
    frame->needs_fp |= sci_rule_starts_from_fp(rule);
    frame->fp = step->frame.fp;
}

/* Puts the frames of the first `count` steps inside the frame in `slot`, and returns the innermost
 * one's slot. If that frame `is_joinable`, so are they, as far in as the steps are repeatable. */
SCI_INLINE size_t remember_steps(struct sci_unwind_memo *memo, size_t slot, size_t count,
                                 bool is_joinable)
{
    size_t steady = slot;
    for (size_t i = count; i > 0 && steady > memo->first_steady; i--, steady--)
        if (memo->pcs[steady - 1] != memo->steps[i - 1].frame.pc)
            break;
    memo->first_steady = SCI_MAX(memo->first_steady, steady);

    struct sci_memo_frame frame = memo->frames[slot];
    uintptr_t sp = memo->sps[slot];
    for (; is_joinable && count > 0 && memo->steps[count - 1].rule != SCI_RULE_UNKNOWN; count--) {
        const struct sci_step *step = &memo->steps[count - 1];
        add_dependencies(memo, &frame, step, sp);
        slot--;
        memo->frames[slot] = frame;
        memo->pcs[slot] = step->frame.pc;
        memo->sps[slot] = sp = step->frame.sp;
    }
    memo->first_joinable = is_joinable ? slot : SCI_MEMO_FRAMES;
    for (; count > 0; count--)
        memo->pcs[--slot] = memo->steps[count - 1].frame.pc;
    return slot;
}

/* For a walk that has not joined the last: makes its last step the memo's outermost frame. */
static void remember_last_step(struct sci_unwind_memo *memo, const struct sci_step *last,
                               enum sci_walk_state state, bool is_real)
{
    if (memo->pcs[LAST_SLOT] != last->frame.pc || memo->last_is_unreal == is_real)
        memo->first_steady = SCI_MEMO_FRAMES;
    memo->state = state;
    memo->last_is_unreal = !is_real;
    memo->last_is_exact =
        is_real && (last->rule == SCI_RULE_FIBER_START || last->rule == SCI_RULE_NO_CALL);
    memo->pcs[LAST_SLOT] = last->frame.pc;
    memo->sps[LAST_SLOT] = last->frame.sp;
    memo->frames[LAST_SLOT] = (struct sci_memo_frame){
        last->frame.fp, last->generation, SCI_MEMO_CHECKS, sci_rule_starts_from_fp(last->rule)};
}

/* ---- The walk ---- */

struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, struct sci_unwind_memo *memo,
                                         size_t wanted_count)
{
    struct join_search search = {memo->first_joinable, 0, wanted_count};
    size_t count = 0, most_steps = SCI_MIN(wanted_count, SCI_MEMO_FRAMES);
    bool is_joined = false, is_real = true;
    while (count < most_steps && walk->state == SCI_WALK_GOES_ON) {
        if (SCI_LIKELY(sci_may_step_quickly(walk)))
            is_joined = step_until_joined(walk, memo, &search, &count, most_steps);
        if (SCI_LIKELY(is_joined) || count == most_steps)
            break;
        is_real = sci_walk_step(walk, count, &memo->steps[count]);
        if (walk->frame.sp < memo->steps[count++].frame.sp)
            search.slot = memo->first_joinable; /* It has gone down to another stack. */
    }

    size_t slot = search.slot;
    bool is_joinable = true;
    if (SCI_LIKELY(is_joined)) {
        walk->state = memo->state;
        walk->generation = SCI_MAX(walk->generation, memo->frames[slot].generation);
        if (memo->last_is_exact)
            sci_mark_exact(&walk->exact, count + LAST_SLOT - slot);
    } else if (count > 0) {
        const struct sci_step *last = &memo->steps[--count];
        remember_last_step(memo, last, walk->state, is_real);
        slot = LAST_SLOT;
        /* A realigned frame may have failed by a word that has no check. */
        is_joinable =
            last->rule != SCI_RULE_UNKNOWN && sci_rule_kind(last->rule) != SCI_RULE_REALIGNED;
    } else {
        return (struct sci_frame_list){&memo->pcs[SCI_MEMO_FRAMES], 0};
    }
    slot = remember_steps(memo, slot, count, is_joinable);
    if (walk->generation != SCI_GENERATION_NOW)
        memo->modules_version = sci_modules_version();
    return (struct sci_frame_list){&memo->pcs[slot], SCI_MEMO_FRAMES - slot - memo->last_is_unreal};
}
