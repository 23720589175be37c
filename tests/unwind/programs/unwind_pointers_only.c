/* Uses nothing of the unwinder but the frame-pointer walk. */
#include <sancommon/unwind.h>

int main(void)
{
    static sc_depot depot;
    uintptr_t pc;
    return sc_unwind_frame_pointers(&pc, 1) != 1 ||
           sc_depot_capture_frame_pointers(&depot, 0) == SC_STACK_NONE;
}
