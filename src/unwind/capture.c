/* Stores a stack in a depot, with its marks, straight from the thread's memo. */
#include "unwind/memo.h"
#include "unwind/replay.h"

/* One more than is kept, which shows whether the stack is cut. */
enum { CAPTURE_WALK_FRAMES = SC_CAPTURE_MAX_FRAMES + 1 };

static struct sci_stack_marks marks_of_walk(const struct sci_walk *walk, size_t count)
{
    return (struct sci_stack_marks){walk->has_exact ? walk->exact : NULL, walk->generation,
                                    count > SC_CAPTURE_MAX_FRAMES};
}

/* Apart, so that only this rare case needs stack space for the frames. */
static SCI_COLD sc_stack_id capture_without_memo(sc_depot *depot, struct sci_walk *walk)
{
    uintptr_t pcs[CAPTURE_WALK_FRAMES];
    size_t count = sci_walk_plainly(walk, pcs, 0, CAPTURE_WALK_FRAMES);
    return sci_depot_put_marked(depot, pcs, SCI_MIN(count, SC_CAPTURE_MAX_FRAMES),
                                marks_of_walk(walk, count));
}

SCI_INLINE sc_stack_id capture_with_memo(sc_depot *depot, struct sci_walk *walk, uintptr_t sp)
{
    struct sci_unwind_memo *memo = walk->thread->unwind_memo;
    struct sci_frame_list list = sci_walk_with_memo(walk, CAPTURE_WALK_FRAMES);
    if (SCI_UNLIKELY(list.count == 0))
        return SC_STACK_NONE;
    size_t depth = SCI_MIN(list.count, SC_CAPTURE_MAX_FRAMES);
    bool is_remembered = list.pcs + depth == memo->pcs + SCI_MEMO_FRAMES;
    size_t kept_count = is_remembered ? SCI_MEMO_FRAMES - memo->steady_slot : 0;
    memo->steady_slot = is_remembered ? 0 : SCI_MEMO_FRAMES;
    struct sci_trail_step step = {list.pcs, depth, kept_count, is_remembered ? sp : 0,
                                  marks_of_walk(walk, list.count)};
    return sci_trail_put(&memo->trail, &walk->thread->locals.trail_place, depot, &step);
}

static SCI_NOINLINE sc_stack_id capture_by_walk(sc_depot *depot, const struct sci_frame *caller,
                                                size_t skip, const void *ucontext)
{
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext, caller);
    if (skip > 0)
        sci_walk_skip(&walk, skip);
    if (SCI_UNLIKELY(!sci_take_memo(&walk)))
        return capture_without_memo(depot, &walk);
    sc_stack_id id = capture_with_memo(depot, &walk, caller ? caller->sp : 0);
    sci_return_memo(walk.thread);
    return id;
}

SCI_NOINLINE sc_stack_id sc_depot_capture(sc_depot *depot, size_t skip)
{
    struct sci_frame caller = sci_caller_frame();
    sc_stack_id id = sci_replay_guess(depot, &caller, skip);
    return id ? id : capture_by_walk(depot, &caller, skip, NULL);
}

sc_stack_id sc_depot_capture_context(sc_depot *depot, const void *ucontext)
{
    return ucontext ? capture_by_walk(depot, NULL, 0, ucontext) : SC_STACK_NONE;
}
