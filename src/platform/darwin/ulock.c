/* Sleeps and wakes with the kernel's ulock calls, which no public header declares. */
#include "platform/os.h"

#include <time.h>

/* From xnu's bsd/sys/ulock.h. */
enum { UL_COMPARE_AND_WAIT = 1, ULF_WAKE_ALL = 0x100, ULF_NO_ERRNO = 0x1000000 };

int __ulock_wait(uint32_t operation, void *address, uint64_t value, uint32_t timeout_us);
int __ulock_wake(uint32_t operation, void *address, uint64_t thread);

void sci_os_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_us)
{
    /* To the kernel, a timeout of 0 means none. */
    if (timeout_us != 0)
        __ulock_wait(UL_COMPARE_AND_WAIT | ULF_NO_ERRNO, (void *)word, expected,
                     timeout_us == SCI_FOREVER ? 0 : timeout_us);
}

void sci_os_wake(_Atomic uint32_t *word, bool all)
{
    __ulock_wake(UL_COMPARE_AND_WAIT | ULF_NO_ERRNO | (all ? ULF_WAKE_ALL : 0), (void *)word, 0);
}

uint64_t sci_os_monotonic_ns(void)
{
    return clock_gettime_nsec_np(CLOCK_UPTIME_RAW);
}
