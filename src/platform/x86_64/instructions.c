/* Recognises the few x86-64 instructions that tell where a frame is. */
#include "platform/seam/frames.h"

#define CODE_STARTS_WITH(code, bytes) code_starts_with(code, bytes, sizeof(bytes) - 1)

static bool code_starts_with(const uint8_t *code, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        if (code[i] != (uint8_t)bytes[i])
            return false;
    return true;
}

/* The length, without prefixes, of the `call r/m64` at `code`, or 0 if there is none. */
static unsigned indirect_call_bytes(const uint8_t *code)
{
    unsigned mode = code[1] >> 6, operation = code[1] >> 3 & 7, base = code[1] & 7;
    if (code[0] != 0xff || operation != 2)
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
    if (code[-5] == 0xe8)
        return true;
    for (unsigned length = 2; length <= 7; length++)
        if (indirect_call_bytes(code - length) == length)
            return true;
    return false;
}

bool sci_os_is_signal_return(const uint8_t *code)
{
    /* mov $15, %rax; syscall */
    static const char trampoline[] = "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05";
    return CODE_STARTS_WITH(code, trampoline) || CODE_STARTS_WITH(code - 7, trampoline);
}

/* mov %rsp, %rbp has two encodings. */
static bool links_frame(const uint8_t *code)
{
    return CODE_STARTS_WITH(code, "\x48\x89\xe5") || CODE_STARTS_WITH(code, "\x48\x8b\xec");
}

enum sci_frame_shape sci_cpu_frame_shape(const uint8_t *code)
{
    enum { PUSH_RBP = 0x55, RETURN = 0xc3, RETURN_AND_POP = 0xc2, BOUND = 0xf2, REPEAT = 0xf3 };
    if (code[-1] == PUSH_RBP && links_frame(code))
        return SCI_FRAME_PUSHED;
    if (CODE_STARTS_WITH(code, "\xf3\x0f\x1e\xfa")) /* endbr64 */
        code += 4;
    if (code[0] == BOUND || code[0] == REPEAT)
        code++;
    bool is_plt_jump = CODE_STARTS_WITH(code, "\xff\x25");
    bool is_absent = (code[0] == PUSH_RBP && links_frame(code + 1)) || code[0] == RETURN ||
                     code[0] == RETURN_AND_POP || is_plt_jump;
    return is_absent ? SCI_FRAME_ABSENT : SCI_FRAME_LINKED;
}
