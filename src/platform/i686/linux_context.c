/* Recognises the two signal trampolines of Linux on i686. */
#include "platform/cpu.h"
#include "platform/os.h"

bool sci_os_is_signal_return(const uint8_t *code)
{
    /* mov $173, %eax; int $0x80. Without SA_SIGINFO: pop %eax; mov $119, %eax; int $0x80. */
    return SCI_CODE_STARTS_WITH(code, "\xb8\xad\x00\x00\x00\xcd\x80") ||
           SCI_CODE_STARTS_WITH(code, "\x58\xb8\x77\x00\x00\x00\xcd\x80");
}

bool sci_os_signal_adds_frame_record(void)
{
    return false;
}
