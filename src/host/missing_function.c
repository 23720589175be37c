/* What an interposer does when libc lacks its function. It needs errno, and real.c must not. */
#include <sancommon/real.h>

#include <errno.h>

int sc_internal_lacks_function(void)
{
    errno = ENOSYS;
    return -1;
}
