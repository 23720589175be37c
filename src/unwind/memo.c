/* Makes a walk cost little more than the frames that changed since the thread's last one.
 *
 * A plain step must load a return address before it can look up the rule that finds the next one.
 * The memo breaks that chain. It keeps the place of each stack word on which the last walk
 * depended, and compares them from the outermost inwards, with loads that do not wait for each
 * other. A walk that reaches a remembered frame, outside of which no word has changed, would go on
 * to read just those words and list just those frames. So it stops there.
 *
 * That holds only if the code is the same too. So the memo also lists its frames in plugins, and a
 * walk that takes those over first sees which plugin has their addresses now. */
#include "unwind/memo.h"

#include "platform/cpu.h"
#include "unwind/quick_step.h"

SCI_INLINE void end_checks_at(struct sci_unwind_memo *memo, size_t slot)
{
    memo->pc_places[slot] = (uintptr_t)&memo->no_pc;
}

static void forget_frames(struct sci_unwind_memo *memo)
{
    memo->saved_fp_count = memo->plugin_frame_count = 0;
    memo->pcs[SCI_MEMO_FRAMES - 1] = !memo->no_pc;
    end_checks_at(memo, SCI_MEMO_FRAMES - 1);
}

SCI_COLD bool sci_prepare_memo(struct sci_thread *thread)
{
    struct sci_unwind_memo *memo =
        thread->unwind_memo ? thread->unwind_memo : sci_map(sizeof *memo);
    if (!memo)
        return false;
    /* A thread that a fork left behind may have stopped between a new pc and its rule. */
    for (size_t i = 0; thread->unwind_memo && i < SCI_MEMO_FRAMES; i++)
        memo->new_steps[i].rule = SCI_RULE_UNKNOWN;
    forget_frames(memo);
    memo->sps[SCI_MEMO_FRAMES] = UINTPTR_MAX;
    thread->unwind_memo = memo;
    return thread->locals.has_memo = true;
}

/* Returns the innermost slot such that neither its frame nor any outside it has changed. */
SCI_INLINE size_t find_unchanged_slot(const struct sci_unwind_memo *memo)
{
    size_t slot = SCI_MEMO_FRAMES;
    while (sci_cpu_strip_signature(sci_peek(memo->pc_places[slot - 1])) == memo->pcs[slot - 1])
        slot--;
    const struct sci_saved_fp *saved = memo->saved_fps;
    for (size_t i = 0; SCI_UNLIKELY(i < memo->saved_fp_count) && saved[i].slot >= slot; i++)
        if (sci_peek(saved[i].place) != memo->needed_fps[saved[i].slot])
            return saved[i].slot + 1;
    return slot;
}

/* Adds `count` new frames inside `slot`, and returns the innermost's slot. Those outside the
 * outermost step that was not quick get checks, so that a later walk can stop at them. */
SCI_INLINE size_t remember_frames(struct sci_unwind_memo *memo, size_t slot, size_t count)
{
    while (SCI_UNLIKELY(memo->saved_fp_count) &&
           memo->saved_fps[memo->saved_fp_count - 1].slot <= slot)
        memo->saved_fp_count--;
    uintptr_t cfa = memo->sps[slot], needed_fp = memo->needed_fps[slot];
    const struct sci_new_step *step = memo->new_steps + count;
    for (; step != memo->new_steps && SCI_LIKELY(step[-1].rule & SCI_RULE_IS_QUICK); slot--) {
        step--;
        uintptr_t return_slot = sci_rule_return_slot(step->rule, cfa);
        if (SCI_UNLIKELY(needed_fp | (step->rule & SCI_RULE_FROM_FP) | step->contents_id)) {
            uintptr_t fp_slot = sci_rule_fp_slot(step->rule, return_slot);
            if (needed_fp && fp_slot != return_slot) {
                memo->saved_fps[memo->saved_fp_count++] = (struct sci_saved_fp){fp_slot, slot};
                needed_fp = 0;
            }
            if (step->rule & SCI_RULE_FROM_FP)
                needed_fp = step->fp;
            if (step->contents_id)
                memo->plugin_frames[memo->plugin_frame_count++] =
                    (struct sci_plugin_frame){(uint32_t)slot - 1, step->contents_id};
        }
        memo->pc_places[slot] = return_slot;
        memo->pcs[slot - 1] = step->pc;
        memo->sps[slot - 1] = cfa = step->sp;
        memo->needed_fps[slot - 1] = needed_fp;
    }
    end_checks_at(memo, slot);
    while (SCI_UNLIKELY(step != memo->new_steps))
        memo->pcs[--slot] = (--step)->pc;
    return slot;
}

/* The innermost frames are mostly the runtime's own, and so the same as last time. Taking their
 * rules from there spares the wait for the cache. Stops at `end_sp`, and returns the next step. */
SCI_INLINE struct sci_new_step *repeat_inner_steps(struct sci_new_step *step,
                                                   const struct sci_new_step *end,
                                                   struct sci_frame *frame, uintptr_t end_sp,
                                                   uintptr_t top)
{
    for (; step != end && step->pc == frame->pc && frame->sp < end_sp; step++) {
        step->sp = frame->sp;
        step->fp = frame->fp;
        if (step->contents_id || !sci_step_quickly(frame, step->rule, top))
            break;
    }
    return step;
}

/* Gives `step` the cached rule of a return address in a plugin, if there is a quick one. */
static SCI_NOINLINE void find_plugin_rule(struct sci_walk *walk, struct sci_new_step *step)
{
    uintptr_t pc = step->pc;
    uint64_t key = sci_walk_sight(walk, pc - 1) ? sci_contents_key(&walk->seen, pc, false) : 0;
    sci_rule rule = key ? sci_cached_rule(&walk->caches->by_contents, key) : SCI_RULE_UNKNOWN;
    if (!(rule & SCI_RULE_IS_QUICK))
        return;
    walk->generation = SCI_MAX(walk->generation, walk->seen.generation);
    step->rule = rule;
    step->contents_id = walk->seen.contents_id;
}

/* Says whether the frames from `slot` to `end_slot` are in the same plugins as before. If not, it
 * empties the memo. It goes outwards: only a frame with checked callees is sure to be live. */
static SCI_NOINLINE bool plugins_are_unchanged(struct sci_walk *walk, struct sci_unwind_memo *memo,
                                               size_t slot, size_t end_slot)
{
    const struct sci_plugin_frame *first = memo->plugin_frames;
    const struct sci_plugin_frame *end = first + memo->plugin_frame_count;
    while (end != first && end[-1].slot < slot)
        end--;
    memo->plugin_frame_count = (size_t)(end - first);
    sci_generation generation = walk->generation;
    for (; end != first && end[-1].slot < end_slot; end--) {
        sci_walk_sight(walk, memo->pcs[end[-1].slot] - 1);
        if (walk->seen.contents_id != end[-1].contents_id) {
            forget_frames(memo);
            return false;
        }
        generation = SCI_MAX(generation, walk->seen.generation);
    }
    walk->generation = generation;
    return true;
}

/* Gathers new frames for as long as the steps are quick. Returns true if it came to the remembered
 * frame in *slot, which only moves outwards. If not, it stopped at walk->frame. */
SCI_INLINE bool gather_quickly(struct sci_walk *walk, struct sci_unwind_memo *memo, size_t *slot,
                               size_t *count, size_t limit)
{
    struct sci_rule_cache *cache = &walk->caches->by_address;
    uintptr_t top = walk->stack.trusted.end;
    struct sci_frame frame = walk->frame;
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, frame.sp);
    struct sci_new_step *step = memo->new_steps + *count, *end = memo->new_steps + limit;
    step = repeat_inner_steps(step, end, &frame, memo->sps[*slot], top);
    for (; step != end; step++) {
        if (frame.sp >= memo->sps[*slot]) {
            while (memo->sps[*slot] < frame.sp)
                ++*slot;
            *count = (size_t)(step - memo->new_steps);
            uintptr_t needed_fp = memo->needed_fps[*slot];
            if (memo->sps[*slot] == frame.sp && memo->pcs[*slot] == frame.pc &&
                (!needed_fp | (needed_fp == frame.fp)) && *count <= *slot) {
                if (SCI_LIKELY(memo->plugin_frame_count == 0) ||
                    plugins_are_unchanged(walk, memo, *slot, *slot + limit - *count))
                    return true;
                *slot = SCI_MEMO_FRAMES;
            }
        }
        sci_rule rule = sci_cached_rule(cache, frame.pc);
        *step = (struct sci_new_step){frame.pc, frame.sp, frame.fp, rule, 0};
        if (SCI_LIKELY(sci_step_quickly(&frame, rule, top)))
            continue;
        if (rule == SCI_RULE_OUTERMOST) {
            *count = (size_t)(step - memo->new_steps);
            *slot = SCI_MEMO_FRAMES - 1;
            forget_frames(memo);
            memo->pcs[*slot] = frame.pc;
            memo->sps[*slot] = frame.sp;
            memo->needed_fps[*slot] = 0;
            return true;
        }
        if (rule == SCI_RULE_UNKNOWN)
            find_plugin_rule(walk, step);
        if (!sci_step_quickly(&frame, step->rule, top))
            break;
    }
    *count = (size_t)(step - memo->new_steps);
    walk->frame = frame;
    return false;
}

struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, size_t limit)
{
    struct sci_unwind_memo *memo = walk->thread->unwind_memo;
    size_t count = 0, slot = find_unchanged_slot(memo);
    /* The outermost word that has changed is mostly the pc of the walk's last new frame. */
    uintptr_t last_pc = sci_cpu_strip_signature(sci_peek(memo->pc_places[slot - 1]));
    __builtin_prefetch(sci_rule_set(&walk->caches->by_address, last_pc));
    while (count < limit && !walk->has_ended) {
        if (SCI_LIKELY(sci_may_step_quickly(walk) &&
                       gather_quickly(walk, memo, &slot, &count, limit))) {
            walk->has_ended = true;
            slot = remember_frames(memo, slot, count);
            return (struct sci_frame_list){&memo->pcs[slot], SCI_MEMO_FRAMES - slot};
        }
        if (count < limit) {
            memo->new_steps[count] = (struct sci_new_step){.pc = walk->frame.pc};
            count += sci_walk_step(walk, count);
        }
    }
    for (size_t i = 0; i < count; i++)
        memo->loose_pcs[i] = memo->new_steps[i].pc;
    return (struct sci_frame_list){memo->loose_pcs, count};
}
