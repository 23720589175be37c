/* Recognises the few AArch64 instructions that tell where a frame is. */
#include "platform/cpu.h"
#include "platform/os.h"

static bool is_bl(uint32_t instruction)
{
    return (instruction & 0xfc000000) == 0x94000000;
}

static bool is_blr(uint32_t instruction)
{
    return (instruction & 0xfffffc1f) == 0xd63f0000;
}

bool sci_cpu_follows_call(const uint8_t *code)
{
    uint32_t call = sci_cpu_instruction(code - 4);
    return is_bl(call) || is_blr(call) ||
           (call & 0xfefff800) == 0xd63f0800; /* blraa, blraaz, blrab, blrabz */
}

/* ldr x17, [x16, #slot] */
static bool loads_plt_slot(uint32_t instruction)
{
    return (instruction & 0xffc003ff) == 0xf9400211;
}

/* The hints that sign, authenticate or mark a branch target. */
static bool guards_branch(uint32_t instruction)
{
    return (instruction & 0xffffff3f) == 0xd503233f || (instruction & 0xffffff3f) == 0xd503241f;
}

/* stp x29, x30, [sp, #offset]! */
static bool pushes_record(uint32_t instruction)
{
    return (instruction & 0xffc07fff) == 0xa9807bfd;
}

/* adrp x16; ldr x17, [x16, #slot]; add x16, x16, #slot; br x17. Each of the last three is known by
 * itself or the one before it. */
static bool is_in_plt_entry(const uint8_t *code)
{
    for (const uint8_t *at = code - 4; at <= code + 4; at += 4)
        if (loads_plt_slot(sci_cpu_instruction(at)))
            return true;
    return sci_cpu_instruction(code) == 0xd61f0220 &&
           (sci_cpu_instruction(code - 4) & 0xffc003ff) == 0x91000210;
}

/* In the PLT's header, after its push, or at the first instruction of glibc's resolver. */
static bool starts_binding(const uint8_t *code)
{
    for (const uint8_t *at = code - 16; at < code; at += 4)
        if (sci_cpu_instruction(at) == 0xa9bf7bf0 && /* stp x16, x30, [sp, #-16]! */
            loads_plt_slot(sci_cpu_instruction(at + 8)))
            return true;
    return (sci_cpu_instruction(code) & 0xfffff01f) == 0xd503201f && /* nop or bti */
           sci_cpu_instruction(code + 4) == 0xa9b327e8;              /* stp x8, x9, [sp, #-208]! */
}

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code)
{
    const uint32_t link_frame = 0x910003fd; /* mov x29, sp */
    uint32_t next = sci_cpu_instruction(code);
    if (starts_binding(code))
        return SCI_FRAME_BINDING;
    if (sci_cpu_instruction(code - 4) == 0xa8c17bf1 && next == 0xd61f0200)
        return SCI_FRAME_BOUND; /* ldp x17, x30, [sp], #16; br x16 */
    if (next == link_frame && pushes_record(sci_cpu_instruction(code - 4)))
        return SCI_FRAME_PUSHED;
    for (size_t offset = 4; offset < SCI_CODE_AFTER && guards_branch(next); offset += 4)
        next = sci_cpu_instruction(code + offset);
    bool returns = next == 0xd65f03c0 || (next & 0xfffffbff) == 0xd65f0bff; /* ret, retaa, retab */
    return returns || pushes_record(next) || is_in_plt_entry(code) ? SCI_FRAME_ABSENT
                                                                   : SCI_FRAME_LINKED;
}

static uintptr_t extend_sign(uint32_t value, unsigned bits)
{
    uintptr_t sign = (uintptr_t)1 << (bits - 1);
    return ((value & (2 * sign - 1)) ^ sign) - sign;
}

struct sci_branch sci_cpu_call_before(const uint8_t *code, uintptr_t pc)
{
    uint32_t call = sci_cpu_instruction(code - 4);
    if (is_bl(call))
        return (struct sci_branch){SCI_BRANCH_DIRECT, pc - 4 + 4 * extend_sign(call, 26)};
    return (struct sci_branch){is_blr(call) ? SCI_BRANCH_THROUGH_REGISTER : SCI_BRANCH_UNKNOWN,
                               call >> 5 & 31};
}

struct sci_branch sci_cpu_plt_jump_at(const uint8_t *code, uintptr_t pc)
{
    size_t offset = guards_branch(sci_cpu_instruction(code)) ? 4 : 0;
    uint32_t adrp = sci_cpu_instruction(code + offset),
             ldr = sci_cpu_instruction(code + offset + 4);
    if ((adrp & 0x9f00001f) != 0x90000010 || !loads_plt_slot(ldr)) /* adrp x16 */
        return (struct sci_branch){SCI_BRANCH_UNKNOWN, 0};
    uintptr_t pages = extend_sign((adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3), 21);
    uintptr_t slot = ((((pc + offset) >> 12) + pages) << 12) + (uintptr_t)(ldr >> 10 & 0xfff) * 8;
    return (struct sci_branch){SCI_BRANCH_THROUGH_MEMORY, slot};
}

bool sci_cpu_may_build_frame(const uint8_t *start, const uint8_t *end)
{
    for (const uint8_t *code = start; end - code >= 4; code += 4) {
        uint32_t instruction = sci_cpu_instruction(code);
        if ((instruction & 0xff00001f) == 0xd100001f || /* sub sp, with a constant */
            (instruction & 0xffe0001f) == 0xcb20001f || /* sub sp, with a register */
            (instruction & 0x3bc003e0) == 0x298003e0 || /* stp to [sp, #offset]! */
            (instruction & 0x3b200fe0) == 0x38000fe0)   /* str to [sp, #offset]! */
            return true;
    }
    return false;
}

/* Compilers for AArch64 keep frame records unless they are told not to. */
const uint8_t *sci_cpu_find_frame_setup(const uint8_t *start, const uint8_t *end)
{
    (void)start;
    return end;
}
