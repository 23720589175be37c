/* Runs a command under a seccomp filter that kills it for reading memory through the kernel. */
#include "support/seccomp.h"

#include <sys/syscall.h>
#include <unistd.h>

int main(int count, char **arguments)
{
    const uint32_t numbers[] = {SYS_process_vm_readv, SYS_ptrace};
    if (count > 1 && filter_system_calls(numbers, 2, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW))
        execvp(arguments[1], arguments + 1);
    return 99;
}
