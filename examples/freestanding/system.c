/* The entry point and threads, from raw system calls on x86-64 and AArch64. */
#include "system.h"

#include <stddef.h>

intptr_t system_call(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t number);
/* Calls clone. The new thread pops a function and its argument, calls it, and exits. */
intptr_t clone_and_call(uintptr_t flags, uintptr_t *stack, _Atomic uint32_t *os_id);

/* A walk ends at a function whose return address is undefined. */
#define FUNCTION(name, code)                                                                       \
    __asm__(".pushsection .text; .p2align 2; .globl " #name "; .type " #name ", %function\n" #name \
            ": .cfi_startproc\n" code "\n.cfi_endproc; .size " #name ", . - " #name                \
            "; .popsection")

#if defined(__x86_64__)
enum { GETTID = 186, FUTEX = 202, EXIT_GROUP = 231 };
FUNCTION(_start, ".cfi_undefined rip; xor %ebp, %ebp; call run");
FUNCTION(system_call, "mov %rcx, %r10; mov %r8, %rax; syscall; ret");
FUNCTION(clone_and_call,
         "mov %rdx, %r10; mov $56, %eax; syscall; test %eax, %eax; jz thread_start\n"
         "ret");
FUNCTION(thread_start, ".cfi_undefined rip; xor %ebp, %ebp; pop %rax; pop %rdi; call *%rax\n"
                       "xor %edi, %edi; mov $60, %eax; syscall");
#elif defined(__aarch64__)
enum { GETTID = 178, FUTEX = 98, EXIT_GROUP = 94 };
FUNCTION(_start, ".cfi_undefined x30; mov x29, #0; bl run");
FUNCTION(system_call, "mov x8, x4; svc #0; ret");
FUNCTION(clone_and_call, "mov x4, x2; mov x8, #220; svc #0; cbz x0, thread_start; ret");
FUNCTION(thread_start, ".cfi_undefined x30; mov x29, #0; ldp x1, x0, [sp], #16; blr x1\n"
                       "mov x0, #0; mov x8, #93; svc #0");
#endif

bool start_task(struct task *task, void (*body)(void *), void *argument)
{
    enum {
        SHARE_EVERYTHING = 0x50f00, /* CLONE_VM, FS, FILES, SIGHAND, THREAD and SYSVSEM. */
        SET_AND_CLEAR_ID = 0x300000 /* CLONE_PARENT_SETTID and CHILD_CLEARTID. */
    };
    uintptr_t *top = (uintptr_t *)(void *)(task->stack + sizeof task->stack) - 2;
    top[0] = (uintptr_t)body;
    top[1] = (uintptr_t)argument;
    return clone_and_call(SHARE_EVERYTHING | SET_AND_CLEAR_ID, top, &task->os_id) > 0;
}

void wait_for_task(struct task *task)
{
    enum { FUTEX_WAIT = 0 };
    for (uint32_t id; (id = task->os_id) != 0;)
        system_call((intptr_t)&task->os_id, FUTEX_WAIT, id, 0, FUTEX);
}

intptr_t own_os_id(void)
{
    return system_call(0, 0, 0, 0, GETTID);
}

_Noreturn void exit_process(intptr_t status)
{
    for (;;)
        system_call(status, 0, 0, 0, EXIT_GROUP);
}
