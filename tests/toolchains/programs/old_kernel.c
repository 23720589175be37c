/* Runs a command with only the system calls of Linux 3.17, the oldest kernel that is supported. */
#include "support/seccomp.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

enum { LAST_X86_64_CALL = 320 }; /* kexec_file_load */

int main(int count, char **arguments)
{
    struct sock_filter rules[] = {
        LOAD_CALL_NUMBER,
        BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, LAST_X86_64_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    if (count > 1 && install_filter(rules, sizeof rules / sizeof *rules))
        execvp(arguments[1], arguments + 1);
    perror("old_kernel");
    return 1;
}
