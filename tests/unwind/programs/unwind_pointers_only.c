/* Uses nothing of the unwinder but the frame-pointer walk. */
#include <sancommon/unwind.h>

int main(void)
{
    uintptr_t pc;
    return sc_unwind_frame_pointers(&pc, 1) != 1;
}
