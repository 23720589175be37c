/* Raises a signal so that the interrupted code has unwind data. musl's raise has none. */
#ifndef TESTS_SUPPORT_RAISE_H
#define TESTS_SUPPORT_RAISE_H

#include "platform/linux/syscall.h"

#include <signal.h>

static inline void raise_under_tables(int signal)
{
#ifdef __GLIBC__
    raise(signal);
#else
    SCI_SYSCALL(tgkill, sci_os_process_id(), sci_os_thread_id(), signal);
#endif
}

#endif
