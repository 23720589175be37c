/* Registers and frames on x86-64. See cpu.h. */
#ifndef SCI_PLATFORM_X86_64_FRAMES_H
#define SCI_PLATFORM_X86_64_FRAMES_H

#include <stdint.h>

enum {
    SCI_CODE_BEFORE = 12,
    SCI_CODE_AFTER = 20,

    /* In order: rax rdx rcx rbx rsi rdi rbp rsp r8 to r15, then rip. */
    SCI_FP_REGISTER = 6,
    SCI_SP_REGISTER = 7,
    SCI_RETURN_REGISTER = 16,
    SCI_REGISTER_COUNT = 17,
    SCI_CALL_PUSHES_RETURN_ADDRESS = 1,

    SCI_CONTEXT_BYTES = 224,
    SCI_SIGNAL_CONTEXT_OFFSET = 0
};

static inline uintptr_t sci_cpu_strip_signature(uintptr_t address)
{
    return address;
}

static inline __attribute__((always_inline)) uintptr_t sci_cpu_caller_sp(uintptr_t frame_record)
{
    return frame_record + 2 * sizeof(uintptr_t);
}

/* Returns the pc. */
static inline __attribute__((always_inline)) uintptr_t
sci_cpu_save_registers(uintptr_t values[SCI_REGISTER_COUNT])
{
    uintptr_t pc;
    __asm__ volatile("movq %%rbx, 3*8(%1)\n\t"
                     "movq %%rbp, 6*8(%1)\n\t"
                     "movq %%rsp, 7*8(%1)\n\t"
                     "movq %%r12, 12*8(%1)\n\t"
                     "movq %%r13, 13*8(%1)\n\t"
                     "movq %%r14, 14*8(%1)\n\t"
                     "movq %%r15, 15*8(%1)\n"
                     "1:\n\t"
                     "leaq 1b(%%rip), %0"
                     : "=a"(pc)
                     : "r"(values)
                     : "memory");
    return pc;
}

#endif
