/* Recognizes the address in libplatform's _sigtramp to which a signal handler returns.
 *
 * The kernel enters _sigtramp with the interrupted frame pointer. It makes a frame record, calls
 * the handler, and then calls __sigreturn(context, UC_FLAVOR, token). arm64 does not export its
 * name, so both CPUs go by the instructions that set up those arguments. `code` is as in cpu.h. */
#ifndef SCI_PLATFORM_DARWIN_SIGTRAMP_H
#define SCI_PLATFORM_DARWIN_SIGTRAMP_H

#include "platform/cpu.h"

/* It is written in assembly. Some versions first count the signal as over. */
static inline bool sci_is_x86_64_sigtramp(const uint8_t *code)
{
    enum { DECREMENT_BYTES = 6 };
    if (!SCI_CODE_STARTS_WITH(code - 2, "\xff\xd0")) /* call *%rax */
        return false;
    if (SCI_CODE_STARTS_WITH(code, "\xff\x0d")) /* decl __in_sigtramp(%rip) */
        code += DECREMENT_BYTES;
    return SCI_CODE_STARTS_WITH(code, "\x48\x89\xdf\xbe\x1e\x00"); /* mov %rbx,%rdi; mov $30,%esi */
}

static inline uint32_t sci_arm64_word(const uint8_t *code)
{
    uint32_t instruction;
    __builtin_memcpy(&instruction, code, sizeof instruction);
    return instruction;
}

/* It is written in C, so the registers and their order are the compiler's choice. The system's
 * libraries authenticate their calls, which keeps ordinary programs' code from matching. */
static inline bool sci_is_arm64_sigtramp(const uint8_t *code)
{
    bool passes_context = false, passes_flavor = false;
    for (size_t offset = 0; offset < 12; offset += 4) {
        uint32_t instruction = sci_arm64_word(code + offset);
        passes_context |= (instruction & 0xfff0ffff) == 0xaa1003e0; /* mov x0, x16 or higher */
        passes_flavor |= instruction == 0x528003c1;                 /* mov w1, #30 */
    }
    return passes_context && passes_flavor &&
           (sci_arm64_word(code - 4) & 0xfffffc1f) == 0xd63f081f; /* blraaz */
}

#endif
