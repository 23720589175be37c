/* Lists a stack in the caller's buffer. */
#include "base/bytes.h"
#include "unwind/memo.h"

SCI_INLINE size_t list_frames(const void *ucontext, uintptr_t *pcs, size_t capacity)
{
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext);
    size_t count = 0;
    if (SCI_LIKELY(capacity > 0 && sci_take_memo(&walk))) {
        struct sci_frame_list list = sci_walk_with_memo(&walk, SCI_MIN(capacity, SCI_MEMO_FRAMES));
        count = list.count;
        sci_copy(pcs, list.pcs, count * sizeof *pcs);
        sci_return_memo(&walk);
    }
    return walk.has_ended ? count : sci_walk_plainly(&walk, pcs, count, capacity);
}

SCI_NOINLINE size_t sc_unwind(uintptr_t *pcs, size_t capacity)
{
    return list_frames(NULL, pcs, capacity);
}

size_t sc_unwind_context(const void *ucontext, uintptr_t *pcs, size_t capacity)
{
    return ucontext ? list_frames(ucontext, pcs, capacity) : 0;
}
