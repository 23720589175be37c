/* Stores a stack in a depot, with its marks, straight from the thread's memo. */
#include "stackdepot/depot.h"
#include "unwind/memo.h"

/* One more than is kept, which shows whether the stack is cut. */
enum { CAPTURE_WALK_FRAMES = SC_CAPTURE_MAX_FRAMES + 1 };

static sc_stack_id store_walk(sc_depot *depot, const struct sci_walk *walk,
                              struct sci_frame_list list)
{
    struct sci_stack_marks marks = {walk->has_exact ? walk->exact : NULL, walk->generation,
                                    list.count > SC_CAPTURE_MAX_FRAMES};
    return sci_depot_put_marked(depot, list.pcs, SCI_MIN(list.count, SC_CAPTURE_MAX_FRAMES), marks);
}

/* Apart, so that only this rare case needs stack space for the frames. */
static SCI_COLD sc_stack_id capture_without_memo(sc_depot *depot, struct sci_walk *walk)
{
    uintptr_t pcs[CAPTURE_WALK_FRAMES];
    size_t count = sci_walk_plainly(walk, pcs, 0, CAPTURE_WALK_FRAMES);
    return store_walk(depot, walk, (struct sci_frame_list){pcs, count});
}

SCI_INLINE sc_stack_id capture_frames(sc_depot *depot, const void *ucontext, size_t skip)
{
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext);
    if (skip > 0)
        sci_walk_skip(&walk, skip);
    if (SCI_UNLIKELY(!sci_take_memo(&walk)))
        return capture_without_memo(depot, &walk);
    sc_stack_id id = store_walk(depot, &walk, sci_walk_with_memo(&walk, CAPTURE_WALK_FRAMES));
    sci_return_memo(&walk);
    return id;
}

SCI_NOINLINE sc_stack_id sc_depot_capture(sc_depot *depot, size_t skip)
{
    return capture_frames(depot, NULL, skip);
}

sc_stack_id sc_depot_capture_context(sc_depot *depot, const void *ucontext)
{
    return ucontext ? capture_frames(depot, ucontext, 0) : SC_STACK_NONE;
}
