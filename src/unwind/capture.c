/* Stores a stack in a depot, with its marks, straight from the thread's memo. */
#include "stackdepot/depot.h"
#include "unwind/memo.h"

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

SCI_INLINE sc_stack_id capture_with_memo(sc_depot *depot, struct sci_walk *walk)
{
    struct sci_frame_list list = sci_walk_with_memo(walk, CAPTURE_WALK_FRAMES);
    return sci_depot_put_marked(depot, list.pcs, SCI_MIN(list.count, SC_CAPTURE_MAX_FRAMES),
                                marks_of_walk(walk, list.count));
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
    sc_stack_id id = capture_with_memo(depot, &walk);
    sci_return_memo(walk.thread);
    return id;
}

SCI_NOINLINE sc_stack_id sc_depot_capture(sc_depot *depot, size_t skip)
{
    struct sci_frame caller = sci_caller_frame();
    return capture_by_walk(depot, &caller, skip, NULL);
}

sc_stack_id sc_depot_capture_context(sc_depot *depot, const void *ucontext)
{
    return ucontext ? capture_by_walk(depot, NULL, 0, ucontext) : SC_STACK_NONE;
}
