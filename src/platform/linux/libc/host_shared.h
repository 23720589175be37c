/* What the files that define host.h share. */
#ifndef SCI_PLATFORM_LINUX_LIBC_HOST_SHARED_H
#define SCI_PLATFORM_LINUX_LIBC_HOST_SHARED_H

#include "platform/linux/libc/host.h"
#include "platform/linux/syscall.h"

#include <sys/syscall.h>

/* SCI_SYSCALL for a call that only a build with libc makes, whose number libc's header has. */
#define SCI_LIBC_SYSCALL(name, ...) SCI_SYSCALL_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)

/* The trampoline that a handler returns to. Never call it. */
__attribute__((visibility("hidden"))) void sci_os_signal_return(void);

enum { SCI_CALL_ARGUMENTS = 6 };

/* Where a context keeps the registers of a system call. Two of them may be the same. */
struct sci_call_registers {
    uintptr_t *pc, *call, *result, *arguments[SCI_CALL_ARGUMENTS];
    size_t instruction_bytes;
};

struct sci_call_registers sci_os_call_registers(ucontext_t *context);

#endif
