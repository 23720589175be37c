/* Sleeps and wakes with private futexes, and tells the time. */
#include "platform/linux/syscall.h"

enum { SCI_FUTEX_WAIT_PRIVATE = 128, SCI_FUTEX_WAKE_PRIVATE = 129 };

void sci_os_wait(_Atomic uint32_t *word, uint32_t expected, uint32_t timeout_us)
{
    struct sci_timespec timeout = {.seconds = (intptr_t)(timeout_us / 1000000),
                                   .nanoseconds = (intptr_t)(timeout_us % 1000000) * 1000};
    SCI_SYSCALL(futex, word, SCI_FUTEX_WAIT_PRIVATE, expected,
                timeout_us == SCI_FOREVER ? NULL : &timeout);
}

void sci_os_wake(_Atomic uint32_t *word, bool all)
{
    SCI_SYSCALL(futex, word, SCI_FUTEX_WAKE_PRIVATE, all ? INT32_MAX : 1);
}

uint64_t sci_os_monotonic_ns(void)
{
    struct sci_timespec now = {0};
    SCI_SYSCALL(clock_gettime, SCI_CLOCK_MONOTONIC, &now);
    return (uint64_t)now.seconds * 1000000000 + (uint64_t)now.nanoseconds;
}
