/* Recognises the few AArch64 instructions that tell where a frame is. */
#include "platform/cpu.h"
#include "platform/os.h"

bool sci_cpu_follows_call(const uint8_t *code)
{
    uint32_t call = sci_cpu_instruction(code - 4);
    return (call & 0xfc000000) == 0x94000000 || /* bl */
           (call & 0xfffffc1f) == 0xd63f0000 || /* blr */
           (call & 0xfefff800) == 0xd63f0800;   /* blraa, blraaz, blrab, blrabz */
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
        if ((sci_cpu_instruction(at) & 0xffc003ff) == 0xf9400211)
            return true;
    return sci_cpu_instruction(code) == 0xd61f0220 &&
           (sci_cpu_instruction(code - 4) & 0xffc003ff) == 0x91000210;
}

/* In the PLT's header, after its push, or at the first instruction of glibc's resolver. */
static bool starts_binding(const uint8_t *code)
{
    for (const uint8_t *at = code - 16; at < code; at += 4)
        if (sci_cpu_instruction(at) == 0xa9bf7bf0 && /* stp x16, x30, [sp, #-16]! */
            (sci_cpu_instruction(at + 8) & 0xffc003ff) == 0xf9400211) /* ldr x17, [x16, #slot] */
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
