/* What a compiler's back end would produce for `void call_back(void (*callback)(void))`: its
 * instructions and its unwind data. It keeps no frame pointer, so only the latter finds its caller.
 */
#ifndef EXAMPLES_JIT_MACHINE_CODE_H
#define EXAMPLES_JIT_MACHINE_CODE_H

#include <stdint.h>

enum {
    CFA_DEFINE = 0x0c,
    CFA_SET_OFFSET = 0x0e,
    CFA_ADVANCE = 0x40, /* Plus a distance in the code. */
    CFA_SAVED = 0x80,   /* Plus a register. Its operand counts words below the frame's top. */
    CFA_RESTORED = 0xc0 /* Plus a register. */
};

#if defined(__x86_64__)
enum { STACK_REGISTER = 7, RETURN_REGISTER = 16, CALL_OFFSET = 4, EPILOGUE_OFFSET = 6 };
static const uint8_t machine_code[] = {
    0x48, 0x83, 0xec, 0x18, /* sub $24, %rsp */
    0xff, 0xd7,             /* call *%rdi */
    0x48, 0x83, 0xc4, 0x18, /* add $24, %rsp */
    0xc3,                   /* ret */
};
#define RULES_AT_ENTRY CFA_DEFINE, STACK_REGISTER, 8, CFA_SAVED + RETURN_REGISTER, 1
#define LATER_RULES CFA_ADVANCE + 4, CFA_SET_OFFSET, 32, CFA_ADVANCE + 6, CFA_SET_OFFSET, 8
#elif defined(__aarch64__)
enum { STACK_REGISTER = 31, RETURN_REGISTER = 30, CALL_OFFSET = 4, EPILOGUE_OFFSET = 8 };
static const uint32_t machine_code[] = {
    0xf81f0ffe, /* str x30, [sp, #-16]! */
    0xd63f0000, /* blr x0 */
    0xf84107fe, /* ldr x30, [sp], #16 */
    0xd65f03c0, /* ret */
};
#define RULES_AT_ENTRY CFA_DEFINE, STACK_REGISTER, 0
#define LATER_RULES                                                                       \
    CFA_ADVANCE + 4, CFA_SET_OFFSET, 16, CFA_SAVED + RETURN_REGISTER, 2, CFA_ADVANCE + 8, \
        CFA_SET_OFFSET, 0, CFA_RESTORED + RETURN_REGISTER
#else
#error "This example generates code for x86-64 and aarch64."
#endif

/* An .eh_frame of one CIE and one FDE. Unused rule bytes are 0, which does nothing. */
struct unwind_data {
    struct {
        uint32_t length, id;
        uint8_t version, augmentation, code_factor, data_factor, return_register, rules[11];
    } cie;
    struct {
        uint32_t length, distance_to_cie;
        const void *start;
        uint64_t size_bytes;
        uint8_t rules[16];
    } fde;
};

static inline struct unwind_data unwind_data_for(const void *code)
{
    enum { LENGTH_BYTES = 4, MINUS_8_IN_LEB128 = 0x78 };
    struct unwind_data data = {
        .cie = {.length = sizeof data.cie - LENGTH_BYTES,
                .version = 1,
                .code_factor = 1,
                .data_factor = MINUS_8_IN_LEB128,
                .return_register = RETURN_REGISTER,
                .rules = {RULES_AT_ENTRY}},
        .fde = {.length = sizeof data.fde - LENGTH_BYTES,
                .distance_to_cie = sizeof data.cie + LENGTH_BYTES,
                .start = code,
                .size_bytes = sizeof machine_code,
                .rules = {LATER_RULES}},
    };
    return data;
}

#endif
