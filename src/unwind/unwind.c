/* Lists a stack in the caller's buffer. */
#include "base/bytes.h"
#include "unwind/memo.h"

enum { LOOK_AHEAD_PERIOD = 32 };

static SCI_NOINLINE size_t list_frames(const void *ucontext, const struct sci_frame *caller,
                                       uintptr_t *pcs, size_t capacity)
{
    if (SCI_UNLIKELY(!pcs || capacity == 0))
        return 0;
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext, caller);
    size_t count = 0;
    if (SCI_LIKELY(sci_take_memo(&walk))) {
        /* The memo holds only whole stacks, so now and then a walk goes past a small capacity. */
        bool looks_ahead = ++walk.thread->locals.unwind_count % LOOK_AHEAD_PERIOD == 0;
        struct sci_frame_list list = sci_walk_with_memo(
            &walk, looks_ahead ? SCI_MEMO_FRAMES : SCI_MIN(capacity, SCI_MEMO_FRAMES));
        count = SCI_MIN(list.count, capacity);
        sci_copy(pcs, list.pcs, count * sizeof *pcs);
        sci_return_memo(walk.thread);
    }
    return walk.has_ended ? count : sci_walk_plainly(&walk, pcs, count, capacity);
}

SCI_NOINLINE size_t sc_unwind(uintptr_t *pcs, size_t capacity)
{
    struct sci_frame caller = sci_caller_frame();
    return list_frames(NULL, &caller, pcs, capacity);
}

size_t sc_unwind_context(const void *ucontext, uintptr_t *pcs, size_t capacity)
{
    return ucontext ? list_frames(ucontext, NULL, pcs, capacity) : 0;
}
