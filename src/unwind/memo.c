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

enum { LAST_SLOT = SCI_MEMO_FRAMES - 1, NO_SLOT = SCI_MEMO_FRAMES };

/* Nearly every walk has fewer new frames. One with more suggests that the next will share little
 * with it too, so it does not pay for checks that may never be used. Later walks add the rest. */
enum { MAX_NEW_JOINABLE_FRAMES = 8 };

struct sci_unwind_memo *sci_prepare_memo(struct sci_thread *thread)
{
    struct sci_unwind_memo *memo = sci_thread_map(thread, SCI_MAPPING_UNWIND, sizeof *memo);
    if (!memo)
        return NULL;
    /* A fork may have left an earlier thread between a step's rule and its pc. */
    bool was_used = memo->sps[NO_SLOT] != 0;
    for (size_t i = 0; was_used && i < SCI_MEMO_FRAMES; i++)
        memo->steps[i].rule = SCI_RULE_UNKNOWN;
    memo->first_joinable = memo->first_steady = SCI_MEMO_FRAMES;
    memo->has_plugins = false;
    memo->sps[NO_SLOT] = UINTPTR_MAX;
    for (size_t i = SCI_MEMO_CHECKS; i < SCI_COUNT(memo->checks); i++)
        memo->checks[i] = (struct sci_memo_check){(uintptr_t)&memo->sps[NO_SLOT], UINTPTR_MAX};
    return memo;
}

/* ---- Meeting the last walk ---- */

struct memo_walk {
    struct sci_step *step, *last_step; /* The next to be taken, and the end of the room for them. */
    size_t slot;                       /* The frames before it lie under the walk's. */
    size_t wanted_count;
    size_t least_check; /* A check before this one has failed. */
};

/* Fills in `step` and returns its rule. The innermost pcs are mostly the runtime's own, so this
 * step of the last walk often has the rule already. That spares the wait for the cache. */
SCI_INLINE sci_rule begin_step(struct sci_walk *walk, struct sci_step *step, struct sci_frame frame)
{
    sci_rule rule = step->rule;
    if (step->frame.pc != frame.pc || rule == SCI_RULE_UNKNOWN ||
        step->generation != SCI_GENERATION_NOW) {
        step->generation = SCI_GENERATION_NOW;
        step->rule = rule = sci_cached_rule(walk, frame.pc, &step->generation);
    }
    step->frame = frame;
    return rule;
}

/* Takes quick steps until one fails, or there is no room, or the walk meets a remembered frame that
 * is outside every failed check. Only then it returns true. */
SCI_INLINE bool step_until_met(struct sci_walk *walk, struct sci_unwind_memo *memo,
                               struct memo_walk *progress)
{
    struct sci_frame frame = walk->frame;
    uintptr_t top = walk->stack.readable.end;
    struct sci_step *step = progress->step;
    size_t slot = progress->slot;
    bool has_met = false;
    for (; step != progress->last_step; step++) {
        /* The wait for the rule then overlaps any wrong prediction of the branches below. */
        __builtin_prefetch(sci_cache_set(walk->cache, frame.pc));
        while (memo->sps[slot] < frame.sp)
            slot++;
        /* One branch for both: each is often equal alone, which is hard to predict. */
        uintptr_t difference = (memo->pcs[slot] ^ frame.pc) | (memo->sps[slot] ^ frame.sp);
        has_met = difference == 0 && memo->dependencies[slot].first_check >= progress->least_check;
        if (has_met)
            break;
        sci_rule rule = begin_step(walk, step, frame);
        if (SCI_UNLIKELY(!sci_step_quickly(&frame, rule, top)))
            break;
    }
    walk->frame = frame;
    progress->step = step;
    progress->slot = slot;
    return has_met;
}

/* Says whether the walk may take over the frames from the one that it has met. If not, it will meet
 * none before the frame whose step has changed. */
SCI_INLINE bool may_join(const struct sci_walk *walk, const struct sci_unwind_memo *memo,
                         struct memo_walk *progress)
{
    size_t slot = progress->slot, step_count = (size_t)(progress->step - memo->steps);
    struct sci_dependencies needed = memo->dependencies[slot];
    progress->least_check = needed.first_check + 1U;
    if (SCI_UNLIKELY(needed.needs_fp) && memo->fps[slot] != walk->frame.fp)
        return false;
    bool is_too_short = memo->state == SCI_WALK_GOES_ON &&
                        step_count + SCI_MEMO_FRAMES - slot < progress->wanted_count;
    if (SCI_UNLIKELY(step_count > slot || is_too_short))
        return false;

    /* The number of whole rounds seldom changes, so the CPU predicts where this loop ends. */
    const struct sci_memo_check *check = &memo->checks[needed.first_check];
    for (; check < &memo->checks[SCI_MEMO_CHECKS]; check += SCI_CHECKS_PER_ROUND) {
#pragma GCC unroll 8
        for (size_t i = 0; i < SCI_CHECKS_PER_ROUND; i++) {
            if (SCI_UNLIKELY(sci_peek(check[i].address) != check[i].value)) {
                progress->least_check = (size_t)(check + i - memo->checks) + 1;
                return false;
            }
        }
    }
    return true;
}

/* ---- Remembering this walk ---- */

SCI_INLINE void add_check(struct sci_memo_check **first, uintptr_t address)
{
    *--*first = (struct sci_memo_check){address, sci_peek(address)};
}

/* Adds the checks that frame pointers call for. Takes whether the walk needs the caller's, and
 * returns whether it needs this frame's. */
SCI_INLINE bool add_fp_checks(struct sci_memo_check **first, const struct sci_step *step,
                              uintptr_t pc_slot, bool needs_callers)
{
    bool is_realigned = sci_rule_kind(step->rule) == SCI_RULE_REALIGNED;
    uintptr_t fp_slot = is_realigned ? step->frame.fp : sci_rule_fp_slot(step->rule, pc_slot);
    bool is_saved = fp_slot != pc_slot;
    if (needs_callers && is_saved)
        add_check(first, fp_slot);
    if (SCI_UNLIKELY(is_realigned))
        add_check(first, step->frame.fp - sci_rule_n_bytes(step->rule));
    return (needs_callers && !is_saved) || sci_rule_kind(step->rule) != SCI_RULE_FROM_SP;
}

/* Puts the frames of the first `count` steps inside the one in `slot`, and lists the whole stack.
 * If that frame is joinable, so are the new ones, as far in as the steps are repeatable, up to a
 * limit. This works inwards, so it adds checks in the reverse of the order of reading. */
SCI_INLINE struct sci_frame_list remember_steps(struct sci_unwind_memo *memo, size_t slot,
                                                size_t count)
{
    const struct sci_step *step = &memo->steps[count];
    if (SCI_LIKELY(slot >= memo->first_joinable)) {
        struct sci_dependencies needed = memo->dependencies[slot];
        struct sci_memo_check *first_check = &memo->checks[needed.first_check];
        const struct sci_step *innermost = step - SCI_MIN(count, MAX_NEW_JOINABLE_FRAMES);
        for (uintptr_t cfa = memo->sps[slot]; step != innermost; cfa = step->frame.sp) {
            sci_rule rule = step[-1].rule;
            if (SCI_UNLIKELY(rule == SCI_RULE_UNKNOWN))
                break;
            step--, slot--;
            uintptr_t pc_slot = sci_rule_pc_slot(rule, cfa);
            add_check(&first_check, pc_slot);
            if (SCI_UNLIKELY(needed.needs_fp || sci_rule_kind(rule) != SCI_RULE_FROM_SP)) {
                needed.needs_fp = add_fp_checks(&first_check, step, pc_slot, needed.needs_fp);
                memo->fps[slot] = step->frame.fp;
            }
            needed.first_check = (uint16_t)(first_check - memo->checks);
            needed.generation = SCI_MAX(needed.generation, step->generation);
            memo->dependencies[slot] = needed;
            memo->pcs[slot] = step->frame.pc;
            memo->sps[slot] = step->frame.sp;
        }
        SCI_ASSERT(first_check >= memo->checks);
        memo->first_joinable = slot;
    }
    while (SCI_UNLIKELY(step != memo->steps))
        memo->pcs[--slot] = (--step)->frame.pc;
    return (struct sci_frame_list){&memo->pcs[slot], SCI_MEMO_FRAMES - slot - memo->last_is_unreal};
}

/* Takes the number of steps that will go inside the frame in `slot`. A pc may be the same though
 * its frame has moved, as on another fiber. That is worth a search only among many new frames. */
SCI_INLINE void note_steady_pcs(struct sci_unwind_memo *memo, size_t slot, size_t count)
{
    if (SCI_UNLIKELY(count > MAX_NEW_JOINABLE_FRAMES))
        for (; count > 0 && memo->pcs[slot - 1] == memo->steps[count - 1].frame.pc; count--)
            slot--;
    memo->first_steady = SCI_MAX(memo->first_steady, slot);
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
    memo->fps[LAST_SLOT] = last->frame.fp;
    memo->dependencies[LAST_SLOT] = (struct sci_dependencies){
        SCI_MEMO_CHECKS, sci_rule_starts_from_fp(last->rule), last->generation};
    /* A realigned frame may have failed by a word that has no check. */
    bool is_joinable =
        last->rule != SCI_RULE_UNKNOWN && sci_rule_kind(last->rule) != SCI_RULE_REALIGNED;
    memo->first_joinable = is_joinable ? LAST_SLOT : NO_SLOT;
}

/* ---- Plugins ----
 * A plugin's rules are cached under an alias that takes a lookup to find. The last walk's lookup,
 * like its frames, stays right until something is loaded or unloaded. */

SCI_INLINE void recall_plugins(struct sci_unwind_memo *memo, struct sci_walk *walk)
{
    if (!memo->has_plugins)
        return;
    memo->has_plugins = memo->modules_version && memo->modules_version == sci_modules_version();
    if (SCI_LIKELY(memo->has_plugins))
        walk->lookup = memo->lookup;
    else
        memo->first_joinable = NO_SLOT;
}

/* A lookup may be of an address in no live frame, so it is kept only if the version is older. */
SCI_INLINE void remember_plugins(struct sci_unwind_memo *memo, const struct sci_walk *walk)
{
    bool had_plugins = memo->has_plugins;
    memo->has_plugins = walk->generation != SCI_GENERATION_NOW;
    if (!memo->has_plugins)
        return;
    if (!had_plugins) {
        memo->modules_version = sci_modules_version();
        memo->lookup.same = (struct sci_span){0};
    } else if (walk->lookup.alias_offset) {
        memo->lookup = walk->lookup;
    }
}

/* ---- The walk ---- */

/* Where the stack is not proven, no step is repeatable, though most are still quick.
 * Out of line, to leave the registers to the loop of quick steps. */
static SCI_NOINLINE bool take_other_step(struct sci_walk *walk, size_t index, struct sci_step *step)
{
    if (walk->stack.is_proven)
        return sci_walk_step(walk, index, step);
    *step = (struct sci_step){walk->frame, SCI_RULE_UNKNOWN, SCI_GENERATION_NOW};
    return sci_walk_pass_frame(walk, index);
}

struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, struct sci_unwind_memo *memo,
                                         size_t wanted_count)
{
    SCI_ASSERT(wanted_count > 0 && walk->state == SCI_WALK_GOES_ON);
    recall_plugins(memo, walk);
    struct memo_walk progress = {memo->steps, &memo->steps[SCI_MIN(wanted_count, SCI_MEMO_FRAMES)],
                                 memo->first_joinable, wanted_count, 0};
    bool is_joined = false, is_real = true;
    do {
        if (SCI_LIKELY(sci_may_step_quickly(walk) && walk->stack.is_proven))
            while (!is_joined && step_until_met(walk, memo, &progress))
                is_joined = may_join(walk, memo, &progress);
        if (SCI_LIKELY(is_joined) || progress.step == progress.last_step)
            break;
        is_real = take_other_step(walk, (size_t)(progress.step - memo->steps), progress.step);
        if (walk->frame.sp < progress.step->frame.sp)
            progress.slot = memo->first_joinable; /* It has gone down to another stack. */
    } while (++progress.step != progress.last_step && walk->state == SCI_WALK_GOES_ON);

    size_t count = (size_t)(progress.step - memo->steps), slot = progress.slot;
    if (SCI_LIKELY(is_joined)) {
        walk->state = memo->state;
        walk->generation = SCI_MAX(walk->generation, memo->dependencies[slot].generation);
        if (memo->last_is_exact)
            sci_mark_exact(&walk->exact, count + LAST_SLOT - slot);
    } else {
        remember_last_step(memo, &memo->steps[--count], walk->state, is_real);
        slot = LAST_SLOT;
    }
    remember_plugins(memo, walk);
    note_steady_pcs(memo, slot, count);
    return remember_steps(memo, slot, count);
}
