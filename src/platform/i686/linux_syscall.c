/* Enters the kernel. It is out of line because the sixth argument goes in the frame pointer. */
#include "platform/i686/linux_syscall.h"

#define SYSCALL_PUSH(name) "push %" name "; .cfi_adjust_cfa_offset 4; .cfi_rel_offset " name ", 0\n"
#define SYSCALL_POP(name) "pop %" name "; .cfi_adjust_cfa_offset -4; .cfi_restore " name "\n"

/* clang-format off */
__asm__(".pushsection .text.sci_syscall, \"ax\"\n"
        ".globl sci_syscall; .hidden sci_syscall; .type sci_syscall, @function\n"
        "sci_syscall: .cfi_startproc\n"
        SYSCALL_PUSH("ebp") SYSCALL_PUSH("edi") SYSCALL_PUSH("esi") SYSCALL_PUSH("ebx")
        "mov 20(%esp), %eax; mov 24(%esp), %ebx; mov 28(%esp), %ecx; mov 32(%esp), %edx\n"
        "mov 36(%esp), %esi; mov 40(%esp), %edi; mov 44(%esp), %ebp\n"
        "int $0x80\n"
        SYSCALL_POP("ebx") SYSCALL_POP("esi") SYSCALL_POP("edi") SYSCALL_POP("ebp")
        "ret; .cfi_endproc; .size sci_syscall, . - sci_syscall\n"
        ".popsection");
/* clang-format on */
