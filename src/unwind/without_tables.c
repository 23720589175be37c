/* The ordinary unwinding calls, on a port that can only follow frame pointers. */
#include "unwind/frame_pointers.h"

#include <sancommon/unwind.h>

SCI_NOINLINE size_t sc_unwind(uintptr_t *pcs, size_t capacity)
{
    size_t count =
        sci_follow_frame_records((uintptr_t)__builtin_frame_address(0), 0, pcs, capacity, NULL);
    __asm__ volatile(""); /* No tail call: this frame's record must stay. */
    return count;
}

SCI_NOINLINE sc_stack_id sc_depot_capture(sc_depot *depot, size_t skip)
{
    sc_stack_id id = sc_depot_capture_frame_pointers(depot, skip < SIZE_MAX ? skip + 1 : skip);
    __asm__ volatile(""); /* No tail call: this frame is the one more that is skipped. */
    return id;
}
