/* Reads the ucontext of Linux on AArch64, whose registers follow the flags, stack and mask. */
#include "platform/cpu.h"
#include "platform/os.h"

enum { CONTEXT_FAULT_ADDRESS = 22, CONTEXT_X0, CONTEXT_PC = CONTEXT_X0 + SCI_REGISTER_COUNT };

uintptr_t sci_os_context_registers(const void *ucontext, uintptr_t *values)
{
    for (size_t i = 0; i < SCI_REGISTER_COUNT; i++)
        values[i] = sci_peek_at(ucontext, CONTEXT_X0 + i);
    return sci_peek_at(ucontext, CONTEXT_PC);
}

bool sci_os_context_failed_to_fetch(const void *ucontext)
{
    return sci_peek_at(ucontext, CONTEXT_FAULT_ADDRESS) == sci_peek_at(ucontext, CONTEXT_PC);
}

bool sci_os_is_signal_return(const uint8_t *code)
{
    /* mov x8, #139; svc #0 */
    static const char trampoline[] = "\x68\x11\x80\xd2\x01\x00\x00\xd4";
    return SCI_CODE_STARTS_WITH(code, trampoline) || SCI_CODE_STARTS_WITH(code - 4, trampoline);
}

bool sci_os_signal_adds_frame_record(void)
{
    return true;
}
