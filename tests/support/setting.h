/* Sets the scene for several of the toolkit's tests. */
#ifndef TESTS_RUNTIME_SETTING_H
#define TESTS_RUNTIME_SETTING_H

#include <sancommon/process.h>
#include <sancommon/writer.h>

#include <signal.h>
#include <sys/time.h>

/* Returns what is mapped once the thread has its own block, which is never given back. */
static inline size_t baseline_bytes(void)
{
    sc_report_begin();
    sc_report_end();
    return sc_mapped_bytes();
}

static inline void interrupt_every(suseconds_t microseconds, void (*handler)(int))
{
    signal(SIGALRM, handler);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, microseconds}, {0, microseconds}}, NULL);
}

#endif
