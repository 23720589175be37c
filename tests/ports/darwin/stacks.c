/* The macOS port's part in stacks: the walk through _sigtramp, and offsets in a Mach-O image. */
#include "platform/darwin/mach_o.h"
#include "platform/darwin/sigtramp.h"

#include <sancommon/unwind.h>

#include <criterion/criterion.h>

TestSuite(stacks, .timeout = 120);

/* Does what xnu's sendsig and then _sigtramp do on x86-64. The kernel moves the stack pointer below
 * `stack_top`, keeps the frame pointer, and leaves `stale_word` where a return address would be. */
void deliver_signal(void (*handler)(void), void *stack_top, uintptr_t stale_word);
extern const char handler_returns_here[];
__asm__(".local signal_depth; .comm signal_depth, 4\n"
        ".text\n"
        "deliver_signal:\n"
        "    push %rbx; mov %rsp, %rbx\n"
        "    mov %rsi, %rsp; push %rdx\n"
        "    push %rbp; mov %rsp, %rbp\n"
        "    mov %rdi, %rax; call *%rax\n"
        "handler_returns_here:\n"
        "    decl signal_depth(%rip); mov %rbx, %rdi; mov $30, %esi\n"
        "    pop %rbp; mov %rdi, %rsp; pop %rbx; ret\n");

/* Asking for the frame's address makes the compiler keep a frame pointer. */
#define KEEP_FRAME() __asm__ volatile("" : : "r"(__builtin_frame_address(0)))

static uintptr_t pcs[8], interrupted_return;

static void walk_in_handler(void)
{
    sc_unwind_frame_pointers(pcs, sizeof pcs / sizeof *pcs);
    KEEP_FRAME();
}

__attribute__((noinline)) static void be_interrupted(char *signal_stack_top, uintptr_t stale_word)
{
    interrupted_return = (uintptr_t)__builtin_return_address(0);
    char *below_frame = (char *)__builtin_frame_address(0) - 1024;
    deliver_signal(walk_in_handler, signal_stack_top ? signal_stack_top : below_frame, stale_word);
    KEEP_FRAME();
}

Test(stacks, pass_through_sigtramp_on_either_stack_whatever_lies_in_its_record)
{
    enum { STACK_BYTES = 1 << 16 };
    static _Alignas(16) char signal_stack[STACK_BYTES];
    const uintptr_t stale_words[] = {0, 0xdeadbeef, (uintptr_t)__builtin_return_address(0)};
    for (size_t turn = 0; turn < 6; turn++) {
        pcs[2] = 0;
        be_interrupted(turn % 2 ? signal_stack + STACK_BYTES : NULL, stale_words[turn / 2]);
        cr_assert_eq(pcs[1], (uintptr_t)handler_returns_here);
        cr_assert_eq(pcs[2], interrupted_return, "turn %zu", turn);
    }
}

Test(stacks, know_sigtramp_by_its_instructions)
{
    enum { RETURN_OFFSET = 2, MOV_X0 = 2, MOV_W1 = 3 };
    static const uint8_t uncounted[16] = "\xff\xd0\x48\x89\xdf\xbe\x1e\x00\x00\x00";
    static const uint8_t other_argument[16] = "\xff\xd0\x48\x89\xdf\xbe\x1f\x00\x00\x00";
    cr_assert(sci_is_x86_64_sigtramp(uncounted + RETURN_OFFSET));
    cr_assert_not(sci_is_x86_64_sigtramp(other_argument + RETURN_OFFSET));

    /* blraaz x8; str wzr, [x21]; mov x0, x20; mov w1, #30; mov x2, x19 */
    uint32_t code[] = {0xd63f091f, 0xb90002bf, 0xaa1403e0, 0x528003c1, 0xaa1303e2};
    const uint8_t *after_call = (const uint8_t *)&code[1];
    cr_assert(sci_is_arm64_sigtramp(after_call));
    code[0] = 0xd63f0100; /* blr x8 */
    cr_assert_not(sci_is_arm64_sigtramp(after_call));
    code[0] = 0xd63f091f;
    code[MOV_W1] = code[MOV_X0];
    cr_assert_not(sci_is_arm64_sigtramp(after_call));
}

Test(stacks, give_offsets_from_the_address_at_which_text_was_linked)
{
    const uint32_t size = sizeof(struct sci_segment_command_64);
    const struct {
        struct sci_mach_header_64 header;
        struct sci_segment_command_64 segments[2];
    } program = {
        {.ncmds = 2},
        {{.cmd = SCI_LC_SEGMENT_64, .cmdsize = size, .segname = "__PAGEZERO"},
         {.cmd = SCI_LC_SEGMENT_64, .cmdsize = size, .segname = "__TEXT", .vmaddr = 0x100000000}}};
    cr_assert_eq((uintptr_t)&program + 0x430 - sci_mach_o_slide(&program.header), 0x100000430);
}
