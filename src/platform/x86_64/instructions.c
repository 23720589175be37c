/* Recognises the few x86-64 instructions that tell where a frame is. Calls are encoded in the
 * same way on i686. */
#include "platform/cpu.h"
#include "platform/os.h"

/* A debugger or a probe writes this over the first byte of an instruction. It is also padding. */
enum { BREAKPOINT = 0xcc };

enum {
    PUSH_RBP = 0x55,
    POP_RBP = 0x5d,
    PUSH_CONSTANT = 0x68,
    RETURN_AND_POP = 0xc2,
    RETURN = 0xc3,
    LEAVE = 0xc9,
    DIRECT_CALL = 0xe8,
    DIRECT_JUMP = 0xe9,
    BOUND_PREFIX = 0xf2,
    REPEAT_PREFIX = 0xf3
};

/* The length, without prefixes, of the `call r/m64` at `code`, or 0 if there is none. */
static unsigned indirect_call_bytes(const uint8_t *code)
{
    unsigned mode = code[1] >> 6, operation = code[1] >> 3 & 7, base = code[1] & 7;
    if ((code[0] != 0xff && code[0] != BREAKPOINT) || operation != 2)
        return 0;
    if (mode == 3)
        return 2;
    bool has_index = base == 4;
    bool has_no_base = mode == 0 && (has_index ? code[2] & 7U : base) == 5;
    unsigned offset_bytes = mode == 2 || has_no_base ? 4 : mode;
    return 2 + has_index + offset_bytes;
}

bool sci_cpu_follows_call(const uint8_t *code)
{
    if (code[-5] == DIRECT_CALL || (code[-5] == BREAKPOINT && code[-1] != BREAKPOINT))
        return true;
    for (unsigned length = 2; length <= 7; length++)
        if (indirect_call_bytes(code - length) == length)
            return true;
    return false;
}

/* mov %rsp, %rbp has two encodings. */
static bool links_frame(const uint8_t *code)
{
    return SCI_CODE_STARTS_WITH(code, "\x48\x89\xe5") || SCI_CODE_STARTS_WITH(code, "\x48\x8b\xec");
}

/* sub $n, %rsp, where n has one byte or four. */
static bool makes_room_on_stack(const uint8_t *code)
{
    return SCI_CODE_STARTS_WITH(code, "\x48\x83\xec") || SCI_CODE_STARTS_WITH(code, "\x48\x81\xec");
}

static bool is_endbr64(const uint8_t *code)
{
    return SCI_CODE_STARTS_WITH(code, "\xf3\x0f\x1e\xfa");
}

/* Passes an endbr64, and the prefixes that may come before a jump or a return. */
static const uint8_t *skip_branch_guards(const uint8_t *code)
{
    if (is_endbr64(code))
        code += 4;
    return code + (code[0] == BOUND_PREFIX || code[0] == REPEAT_PREFIX);
}

/* jmp *offset(%rip) */
static bool is_plt_jump(const uint8_t *code)
{
    return SCI_CODE_STARTS_WITH(code, "\xff\x25");
}

/* mold starts a PLT entry with mov $index, %r11d. */
static const uint8_t *skip_to_plt_jump(const uint8_t *code)
{
    code = skip_branch_guards(code);
    return SCI_CODE_STARTS_WITH(code, "\x41\xbb") ? code + 6 : code;
}

/* push $index; jmp header. This is where an entry's jump leads until its symbol is bound. */
static bool is_lazy_plt_entry(const uint8_t *code)
{
    return (is_plt_jump(code - 6) || is_endbr64(code - 4)) && code[0] == PUSH_CONSTANT &&
           code[5] == DIRECT_JUMP;
}

/* push module(%rip); jmp *resolver(%rip) */
static bool is_plt_header(const uint8_t *code)
{
    return SCI_CODE_STARTS_WITH(code, "\xff\x35") && is_plt_jump(code + 6);
}

/* mold's header starts with push %r11. */
static bool is_about_to_push_plt_index(const uint8_t *code)
{
    code += is_endbr64(code) ? 4 : 0;
    return is_lazy_plt_entry(code) ||
           (SCI_CODE_STARTS_WITH(code, "\x41\x53") && is_plt_header(code + 2));
}

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code)
{
    /* Unlike GNU ld, lld and mold write no table for the PLT. */
    if (is_plt_header(code - 6))
        return SCI_FRAME_BINDING;
    if (is_plt_header(code) || is_lazy_plt_entry(code - 5))
        return SCI_FRAME_INDEXED;
    if (is_about_to_push_plt_index(code) || is_plt_jump(skip_to_plt_jump(code)))
        return SCI_FRAME_ABSENT;
    if (code[-1] == PUSH_RBP && links_frame(code))
        return SCI_FRAME_PUSHED;
    code = skip_branch_guards(code);
    bool is_absent = (code[0] == PUSH_RBP && links_frame(code + 1)) || code[0] == RETURN ||
                     code[0] == RETURN_AND_POP;
    return is_absent ? SCI_FRAME_ABSENT : SCI_FRAME_LINKED;
}

/* For an instruction that ends in a 32-bit offset from its own end, which is `end`. */
static uintptr_t offset_before(const uint8_t *end)
{
    uint32_t offset =
        end[-4] | (uint32_t)end[-3] << 8 | (uint32_t)end[-2] << 16 | (uint32_t)end[-1] << 24;
    return (uintptr_t)(int32_t)offset;
}

struct sci_branch sci_cpu_call_before(const uint8_t *code, uintptr_t pc)
{
    /* By their encodings: rax rcx rdx rbx rsp rbp rsi rdi. */
    static const uint8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5};
    enum { REX_B = 0x41 };
    if (code[-5] == DIRECT_CALL)
        return (struct sci_branch){SCI_BRANCH_DIRECT, pc + offset_before(code)};
    if (SCI_CODE_STARTS_WITH(code - 6, "\xff\x15")) /* call *offset(%rip) */
        return (struct sci_branch){SCI_BRANCH_THROUGH_MEMORY, pc + offset_before(code)};
    if (code[-2] != 0xff || (code[-1] & 0xf8) != 0xd0) /* call *%register */
        return (struct sci_branch){SCI_BRANCH_UNKNOWN, 0};
    unsigned encoding = code[-1] & 7;
    return (struct sci_branch){SCI_BRANCH_THROUGH_REGISTER,
                               code[-3] == REX_B ? 8 + encoding : dwarf_numbers[encoding]};
}

struct sci_branch sci_cpu_plt_jump_at(const uint8_t *code, uintptr_t pc)
{
    const uint8_t *jump = skip_to_plt_jump(code), *end = jump + 6;
    if (!is_plt_jump(jump))
        return (struct sci_branch){SCI_BRANCH_UNKNOWN, 0};
    return (struct sci_branch){SCI_BRANCH_THROUGH_MEMORY,
                               pc + (uintptr_t)(end - code) + offset_before(end)};
}

/* Instructions cannot be told apart without decoding them all, so these two try each byte. */

bool sci_cpu_may_build_frame(const uint8_t *start, const uint8_t *end)
{
    for (const uint8_t *code = start; end - code >= 3; code++) {
        bool is_arithmetic = code[1] == 0x81 || code[1] == 0x83, is_lea = code[1] == 0x8d;
        /* and; add of a negative byte; lea; sub of a register. Each writes %rsp. */
        bool moves_sp = (is_arithmetic && code[2] == 0xe4) ||
                        (is_arithmetic && code[2] == 0xc4 && end - code > 3 && code[3] >= 0x80) ||
                        (is_lea && (code[2] == 0x64 || code[2] == 0xa4)) ||
                        (code[1] == 0x29 && (code[2] & 0xc7) == 0xc4);
        if (makes_room_on_stack(code) || (code[0] == 0x48 && moves_sp) || links_frame(code))
            return true;
    }
    return false;
}

/* Takes the end of a return. A function starts aligned, after padding. One that makes calls then
 * pushes or makes room, which a block inside a function hardly ever begins with. */
static bool precedes_function(const uint8_t *code, const uint8_t *end)
{
    enum { FUNCTION_ALIGNMENT = 16, NOP = 0x90, OPERAND_PREFIX = 0x66, REX_B = 0x41, PUSH = 0x50 };
    const uint8_t *next = code + -(uintptr_t)code % FUNCTION_ALIGNMENT;
    if (next + 3 > end)
        return false;
    bool is_padded = next == code || *code == NOP || *code == OPERAND_PREFIX ||
                     *code == BREAKPOINT || SCI_CODE_STARTS_WITH(code, "\x0f\x1f");
    return is_padded &&
           (is_endbr64(next) || (next[next[0] == REX_B] & ~7) == PUSH || makes_room_on_stack(next));
}

const uint8_t *sci_cpu_find_frame_setup(const uint8_t *start, const uint8_t *end)
{
    /* Past an epilogue the code may be another function's. The classic pair of instructions then
     * still shows how this code was compiled. crtbegin.o, which precedes any code, lacks the pair.
     */
    bool passed_epilogue = false;
    for (const uint8_t *code = end - 3; code > start; code--) {
        bool is_epilogue = (code[1] == POP_RBP || code[1] == LEAVE) && code[2] == RETURN;
        if (is_epilogue && precedes_function(code + 3, end))
            return NULL;
        passed_epilogue |= is_epilogue;
        if (links_frame(code) && (!passed_epilogue || code[-1] == PUSH_RBP))
            return code;
    }
    return NULL;
}
