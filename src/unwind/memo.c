/* Makes a walk cost little more than the frames that changed since the thread's last one.
 *
 * A plain step must load a return address before it can look up the rule that finds the next one.
 * The memo breaks that chain. It keeps the stack words on which the last walk depended, from the
 * outermost frame inwards, and compares them with loads that do not wait for each other. A walk
 * that reaches a remembered frame, outside of which no word has changed, would go on to read just
 * those words and list just those frames. So it stops there.
 *
 * That holds only if the code is the same too. So the memo also lists its frames in plugins, and a
 * walk that takes those over first sees which plugin has their addresses now. */
#include "unwind/memo.h"

#include "unwind/quick_step.h"

struct new_step {
    uintptr_t sp, fp;
    sci_rule rule;        /* Unknown unless the step from here was quick, or this is the last. */
    uint32_t contents_id; /* Of the plugin whose rule that is, or 0. */
};

struct memo_step {
    uintptr_t sp, fp;
    uint16_t check_count; /* The checks that vouch for the frames outside this one. */
    bool needs_fp;        /* They also depend on `fp`. */
};

struct memo_check {
    uintptr_t address, value;
};

struct plugin_frame {
    uint32_t slot, contents_id;
};

/* The last stack ends at the last slot, so its outer frames stay where they are. */
struct sci_unwind_memo {
    uintptr_t zero;
    size_t plugin_frame_count;
    uintptr_t pcs[SCI_MEMO_FRAMES];
    struct memo_check checks[2 * SCI_MEMO_FRAMES];
    /* For each check, the innermost slot that needs only the checks before it. */
    uint16_t check_slots[2 * SCI_MEMO_FRAMES];
    uintptr_t new_pcs[SCI_MEMO_FRAMES];
    struct memo_step steps[SCI_MEMO_FRAMES + 1]; /* The extra one lies above every frame. */
    struct new_step new_steps[SCI_MEMO_FRAMES];
    struct plugin_frame plugin_frames[SCI_MEMO_FRAMES]; /* Outermost first. */
};

/* Ends the checks with one that always fails, so that their loop needs no other test. */
SCI_INLINE void end_checks(struct sci_unwind_memo *memo, size_t check_count, size_t slot)
{
    memo->checks[check_count] = (struct memo_check){(uintptr_t)&memo->zero, 1};
    memo->check_slots[check_count] = (uint16_t)slot;
}

static void forget_frames(struct sci_unwind_memo *memo)
{
    memo->plugin_frame_count = 0;
    end_checks(memo, 0, SCI_MEMO_FRAMES);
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
    memo->steps[SCI_MEMO_FRAMES].sp = UINTPTR_MAX;
    thread->unwind_memo = memo;
    return thread->locals.has_memo = true;
}

/* Returns the innermost slot outside of which nothing has changed. */
SCI_INLINE size_t find_unchanged_slot(const struct sci_unwind_memo *memo)
{
    const struct memo_check *check = memo->checks;
    while (sci_peek(check->address) == check->value)
        check++;
    return memo->check_slots[check - memo->checks];
}

/* Adds `count` new frames inside `slot`, and returns the innermost's slot. Those outside the
 * outermost step that was not quick get checks, so that a later walk can stop at them. */
SCI_INLINE size_t remember_frames(struct sci_unwind_memo *memo, size_t slot, size_t count)
{
    size_t check_count = memo->steps[slot].check_count;
    uintptr_t cfa = memo->steps[slot].sp;
    bool needs_fp = memo->steps[slot].needs_fp;
    for (; count > 0 && memo->new_steps[count - 1].rule & SCI_RULE_IS_QUICK; count--, slot--) {
        const struct new_step *step = &memo->new_steps[count - 1];
        uintptr_t return_slot = sci_rule_return_slot(step->rule, cfa);
        uintptr_t fp_slot = sci_rule_fp_slot(step->rule, return_slot);
        bool saves_fp = fp_slot != return_slot;
        memo->checks[check_count] = (struct memo_check){return_slot, sci_peek(return_slot)};
        memo->check_slots[check_count++] = (uint16_t)slot;
        /* Written in any case, since a branch here would often be mispredicted. */
        memo->checks[check_count] = (struct memo_check){fp_slot, sci_peek(fp_slot)};
        memo->check_slots[check_count] = (uint16_t)slot;
        check_count += saves_fp & needs_fp;
        needs_fp = ((step->rule & SCI_RULE_FROM_FP) != 0) | (needs_fp & !saves_fp);
        cfa = step->sp;
        memo->steps[slot - 1] = (struct memo_step){cfa, step->fp, (uint16_t)check_count, needs_fp};
        memo->pcs[slot - 1] = memo->new_pcs[count - 1];
        if (SCI_UNLIKELY(step->contents_id))
            memo->plugin_frames[memo->plugin_frame_count++] =
                (struct plugin_frame){(uint32_t)slot - 1, step->contents_id};
    }
    end_checks(memo, check_count, slot);
    while (count > 0)
        memo->pcs[--slot] = memo->new_pcs[--count];
    return slot;
}

/* The innermost frames are mostly the runtime's own, and so the same as last time. Taking their
 * rules from there spares the wait for the cache. Stops at `end_sp`, and returns the new count. */
SCI_INLINE size_t repeat_inner_steps(struct sci_unwind_memo *memo, struct sci_frame *frame,
                                     size_t count, size_t limit, uintptr_t end_sp,
                                     struct sci_span trusted)
{
    for (; count < limit && memo->new_pcs[count] == frame->pc && frame->sp < end_sp; count++) {
        struct new_step *step = &memo->new_steps[count];
        step->sp = frame->sp;
        step->fp = frame->fp;
        if (step->contents_id || !sci_step_quickly(frame, step->rule, trusted))
            break;
    }
    return count;
}

/* Gives `step` the cached rule of a return address in a plugin, if there is a quick one. */
static SCI_NOINLINE void find_plugin_rule(struct sci_walk *walk, uintptr_t pc,
                                          struct new_step *step)
{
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
    const struct plugin_frame *first = memo->plugin_frames, *end = first + memo->plugin_frame_count;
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
    struct sci_span trusted = walk->stack.trusted;
    struct sci_frame frame = walk->frame;
    walk->lowest_sp = SCI_MIN(walk->lowest_sp, frame.sp);
    *count = repeat_inner_steps(memo, &frame, *count, limit, memo->steps[*slot].sp, trusted);
    for (; *count < limit; ++*count) {
        while (memo->steps[*slot].sp < frame.sp)
            ++*slot;
        const struct memo_step *old = &memo->steps[*slot];
        if (old->sp == frame.sp && memo->pcs[*slot] == frame.pc &&
            (!old->needs_fp | (old->fp == frame.fp)) && *count <= *slot) {
            if (SCI_LIKELY(memo->plugin_frame_count == 0) ||
                plugins_are_unchanged(walk, memo, *slot, *slot + limit - *count))
                return true;
            *slot = SCI_MEMO_FRAMES;
        }
        sci_rule rule = sci_cached_rule(cache, frame.pc);
        memo->new_pcs[*count] = frame.pc;
        memo->new_steps[*count] = (struct new_step){frame.sp, frame.fp, rule, 0};
        if (SCI_UNLIKELY(rule == SCI_RULE_OUTERMOST)) {
            *slot = SCI_MEMO_FRAMES - 1;
            memo->pcs[*slot] = frame.pc;
            memo->steps[*slot] = (struct memo_step){frame.sp, frame.fp, 0, false};
            memo->plugin_frame_count = 0;
            return true;
        }
        if (SCI_UNLIKELY(rule == SCI_RULE_UNKNOWN)) {
            find_plugin_rule(walk, frame.pc, &memo->new_steps[*count]);
            rule = memo->new_steps[*count].rule;
        }
        if (!sci_step_quickly(&frame, rule, trusted))
            break;
    }
    walk->frame = frame;
    return false;
}

struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, size_t limit)
{
    struct sci_unwind_memo *memo = walk->thread->unwind_memo;
    size_t count = 0, slot = find_unchanged_slot(memo);
    while (count < limit && !walk->has_ended) {
        if (SCI_LIKELY(sci_may_step_quickly(walk) &&
                       gather_quickly(walk, memo, &slot, &count, limit))) {
            walk->has_ended = true;
            slot = remember_frames(memo, slot, count);
            return (struct sci_frame_list){&memo->pcs[slot], SCI_MEMO_FRAMES - slot};
        }
        if (count < limit) {
            memo->new_pcs[count] = walk->frame.pc;
            memo->new_steps[count].rule = SCI_RULE_UNKNOWN;
            count += sci_walk_step(walk, count);
        }
    }
    return (struct sci_frame_list){memo->new_pcs, count};
}
