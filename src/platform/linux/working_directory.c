/* The working directory, from the kernel. */
#include "platform/linux/syscall.h"

bool sci_os_working_directory(char *out, size_t capacity)
{
    /* A directory outside the process's root comes back as "(unreachable)/...". */
    return SCI_SYSCALL(getcwd, out, capacity) > 0 && out[0] == '/';
}
