/* Lets a walk by frame pointers pass through a signal handler's caller. */
#include "platform/darwin/sigtramp.h"
#include "platform/os.h"

bool sci_os_is_signal_return(const uint8_t *code)
{
    return SCI_CALL_PUSHES_RETURN_ADDRESS ? sci_is_x86_64_sigtramp(code)
                                          : sci_is_arm64_sigtramp(code);
}

/* On x86-64 the kernel leaves the slot for _sigtramp's return address unwritten. On arm64 it leaves
 * the link register as it was, which may be stale. */
bool sci_os_signal_adds_frame_record(void)
{
    return true;
}
