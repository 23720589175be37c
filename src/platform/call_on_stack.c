/* Calls a function on another stack. The frame pointer holds the old one, and the unwind rules say
 * so, which lets a walk lead back through the call. */
#include "platform/os.h"

#if defined(__APPLE__)
#define BEGIN_CALL_ON_STACK \
    ".text\n.p2align 4\n.private_extern _sci_switch_stack\n_sci_switch_stack:\n"
#define END_CALL_ON_STACK ""
#else
#define BEGIN_CALL_ON_STACK                                              \
    ".pushsection .text.sci_switch_stack,\"ax\",%progbits\n.p2align 4\n" \
    ".globl sci_switch_stack\n.hidden sci_switch_stack\n"                \
    ".type sci_switch_stack,%function\nsci_switch_stack:\n"
#define END_CALL_ON_STACK ".size sci_switch_stack,.-sci_switch_stack\n.popsection\n"
#endif

/* clang-format off */
__asm__(BEGIN_CALL_ON_STACK
        ".cfi_startproc\n"
#if defined(__x86_64__)
        "push %rbp\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        ".cfi_def_cfa_register %rbp\n"
        "mov %rdx, %rsp\n"
        "call *%rsi\n"
        "leave\n"
        ".cfi_def_cfa %rsp, 8\n"
#elif defined(__i386__)
        "push %ebp\n"
        ".cfi_def_cfa_offset 8\n"
        ".cfi_offset %ebp, -8\n"
        "mov %esp, %ebp\n"
        ".cfi_def_cfa_register %ebp\n"
        "mov 16(%ebp), %esp\n"
        "sub $12, %esp\n"
        "push 8(%ebp)\n"
        "call *12(%ebp)\n"
        "leave\n"
        ".cfi_def_cfa %esp, 4\n"
#elif defined(__aarch64__)
        "stp x29, x30, [sp, #-16]!\n"
        ".cfi_def_cfa_offset 16\n"
        ".cfi_offset x29, -16\n"
        ".cfi_offset x30, -8\n"
        "mov x29, sp\n"
        ".cfi_def_cfa_register x29\n"
        "mov sp, x2\n"
        "blr x1\n"
        "mov sp, x29\n"
        "ldp x29, x30, [sp], #16\n"
        ".cfi_def_cfa sp, 0\n"
        ".cfi_restore x29\n"
        ".cfi_restore x30\n"
#else
#error "sancommon cannot switch stacks on this CPU"
#endif
        "ret\n"
        ".cfi_endproc\n"
        END_CALL_ON_STACK);
/* clang-format on */

__attribute__((visibility("hidden"))) void
sci_switch_stack(void *argument, void (*function)(void *), uintptr_t top);

/* In C, since an archive built with gcc's -flto does not index names that assembly defines. */
void sci_os_call_on_stack(void *argument, void (*function)(void *argument), uintptr_t top)
{
    sci_switch_stack(argument, function, top);
}
