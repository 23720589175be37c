/* CPU timers fire on a tick. On a busy machine, a thread that keeps reading its exact clock is
 * switched out between ticks, and may meet none. So work that must be sampled goes by this clock.
 */
#ifndef TESTS_EXAMPLES_PROGRAMS_TICKS_H
#define TESTS_EXAMPLES_PROGRAMS_TICKS_H

#include <stdlib.h>
#include <time.h>

/* Advances only at the ticks that find the calling thread running. */
static inline long ticked_ms(void)
{
    enum { OWN_THREAD_CPUCLOCK_PROF = -4 };
    struct timespec now;
    if (clock_gettime(OWN_THREAD_CPUCLOCK_PROF, &now) != 0)
        abort();
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

#endif
