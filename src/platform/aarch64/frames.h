/* Registers and frames on AArch64. See cpu.h. */
#ifndef SCI_PLATFORM_AARCH64_FRAMES_H
#define SCI_PLATFORM_AARCH64_FRAMES_H

#include <stdint.h>

enum {
    SCI_CODE_BEFORE = 16,
    SCI_CODE_AFTER = 12,

    /* In order: x0 to x30, then sp. */
    SCI_FP_REGISTER = 29,
    SCI_RETURN_REGISTER = 30,
    SCI_SP_REGISTER = 31,
    SCI_REGISTER_COUNT = 32,
    SCI_CALL_PUSHES_RETURN_ADDRESS = 0,

    SCI_CONTEXT_BYTES = 448,
    SCI_SIGNAL_CONTEXT_OFFSET = 128 /* A siginfo_t comes first. */
};

/* The hint is xpaclri, which does nothing on a CPU without pointer authentication. */
static inline uintptr_t sci_cpu_strip_signature(uintptr_t address)
{
    register uintptr_t x30 __asm__("x30") = address;
    __asm__("hint #7" : "+r"(x30));
    return x30;
}

/* The record may be anywhere in the frame, so only the compiler knows. clang's
 * __builtin_dwarf_cfa gives the frame pointer. */
static inline __attribute__((always_inline)) uintptr_t sci_cpu_caller_sp(uintptr_t frame_record)
{
    (void)frame_record;
#ifdef __clang__
    return (uintptr_t)__builtin_sponentry();
#else
    return (uintptr_t)__builtin_dwarf_cfa();
#endif
}

/* Returns the pc. */
static inline __attribute__((always_inline)) uintptr_t
sci_cpu_save_registers(uintptr_t values[SCI_REGISTER_COUNT])
{
    uintptr_t pc;
    __asm__ volatile("stp x19, x20, [%1, #19*8]\n\t"
                     "stp x21, x22, [%1, #21*8]\n\t"
                     "stp x23, x24, [%1, #23*8]\n\t"
                     "stp x25, x26, [%1, #25*8]\n\t"
                     "stp x27, x28, [%1, #27*8]\n\t"
                     "stp x29, x30, [%1, #29*8]\n\t"
                     "mov %0, sp\n\t"
                     "str %0, [%1, #31*8]\n\t"
                     "adr %0, ."
                     : "=&r"(pc)
                     : "r"(values)
                     : "memory");
    return pc;
}

/* Instructions are little-endian and aligned. */
static inline uint32_t sci_cpu_instruction(const uint8_t *code)
{
    return code[0] | (uint32_t)code[1] << 8 | (uint32_t)code[2] << 16 | (uint32_t)code[3] << 24;
}

#endif
