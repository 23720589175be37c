/* Recognises the few x86-64 instructions that tell where a frame is. Calls are encoded in the
 * same way on i686. */
#include "platform/cpu.h"
#include "platform/os.h"

/* A debugger or a probe writes this over the first byte of an instruction. It is also padding. */
enum { BREAKPOINT = 0xcc };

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
    if (code[-5] == 0xe8 || (code[-5] == BREAKPOINT && code[-1] != BREAKPOINT))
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

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code)
{
    enum { PUSH_RBP = 0x55, RETURN = 0xc3, RETURN_AND_POP = 0xc2, BOUND = 0xf2, REPEAT = 0xf3 };
    if (code[-1] == PUSH_RBP && links_frame(code))
        return SCI_FRAME_PUSHED;
    if (SCI_CODE_STARTS_WITH(code, "\xf3\x0f\x1e\xfa")) /* endbr64 */
        code += 4;
    if (code[0] == BOUND || code[0] == REPEAT)
        code++;
    bool is_plt_jump = SCI_CODE_STARTS_WITH(code, "\xff\x25");
    bool is_absent = (code[0] == PUSH_RBP && links_frame(code + 1)) || code[0] == RETURN ||
                     code[0] == RETURN_AND_POP || is_plt_jump;
    return is_absent ? SCI_FRAME_ABSENT : SCI_FRAME_LINKED;
}
