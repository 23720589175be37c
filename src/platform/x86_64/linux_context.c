/* Reads the ucontext of Linux on x86-64, whose registers follow five words of flags and stack. */
#include "platform/cpu.h"
#include "platform/os.h"

enum {
    CONTEXT_R8 = 5,
    CONTEXT_RDI = CONTEXT_R8 + 8,
    CONTEXT_RSI,
    CONTEXT_RBP,
    CONTEXT_RBX,
    CONTEXT_RDX,
    CONTEXT_RAX,
    CONTEXT_RCX,
    CONTEXT_RSP,
    CONTEXT_RIP,
    CONTEXT_FAULT_ADDRESS = CONTEXT_RIP + 6
};

uintptr_t sci_os_context_registers(const void *ucontext, uintptr_t *values)
{
    static const uint8_t low_registers[] = {CONTEXT_RAX, CONTEXT_RDX, CONTEXT_RCX, CONTEXT_RBX,
                                            CONTEXT_RSI, CONTEXT_RDI, CONTEXT_RBP, CONTEXT_RSP};
    for (size_t i = 0; i < sizeof low_registers; i++) {
        values[i] = sci_peek_at(ucontext, low_registers[i]);
        values[8 + i] = sci_peek_at(ucontext, CONTEXT_R8 + i);
    }
    return values[SCI_RETURN_REGISTER] = sci_peek_at(ucontext, CONTEXT_RIP);
}

bool sci_os_context_failed_to_fetch(const void *ucontext)
{
    return sci_peek_at(ucontext, CONTEXT_FAULT_ADDRESS) == sci_peek_at(ucontext, CONTEXT_RIP);
}

bool sci_os_is_signal_return(const uint8_t *code)
{
    /* mov $15, %rax; syscall */
    static const char trampoline[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    return SCI_CODE_STARTS_WITH(code, trampoline) || SCI_CODE_STARTS_WITH(code - 7, trampoline);
}

bool sci_os_signal_adds_frame_record(void)
{
    return false;
}
