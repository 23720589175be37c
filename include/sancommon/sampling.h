/* Samples of where each thread spends its CPU time. Needs a dynamically linked libc.
 *
 *     SC_DEFINE_THREAD_HOOKS(NULL, NULL)
 *     SC_DEFINE_SIGNAL_WRAPPERS
 *     SC_DEFINE_SAMPLING_WRAPPERS
 *     sc_sampling_start(4000000, take_sample, count_sample);    // In a constructor.
 *
 * The signal is one that libc lets no program block, handle or wait for. A thread that passes the
 * hooks is sampled from its start. Any other is found once it has run for about 100 ms, unless its
 * TLS is not libc's. Time that gets no samples shows in sc_sampling_get_gaps.
 *
 * A thread that blocks libc's signal by a raw system call gets no samples. If it then computes for
 * long while all the others sleep, one or two of their sleeps are interrupted. Those fail with
 * EINTR, except for the common calls of glibc up to 2.40 on x86-64. */
#ifndef SANCOMMON_SAMPLING_H
#define SANCOMMON_SAMPLING_H

#include "real.h"
#include "stackdepot.h"

#include <pthread.h>

SC_BEGIN_DECLS

/* Gets the ucontext_t of the interrupted thread, and returns the id of its stack, or any number of
 * yours for the sample. It runs on the library's stack. */
typedef sc_stack_id sc_sample_taker(void *context);

/* Adds to the periods that a sample stands for. It follows the taker at once, perhaps with several,
 * since the kernel looks at CPU clocks once a tick. A thread's last destructor may call it again,
 * on the thread's own stack, to correct that thread's last sample. A correction may take away as
 * much as that sample added, so a runtime that clears its counts must stop them at 0. Neither
 * function need keep errno. */
typedef void sc_sample_counter(sc_stack_id sample, int64_t periods);

/* Samples each thread, in forked children too, once for every `period_ns` of CPU time. That holds
 * on average for threads that live for less than a period, or less than a tick.
 *
 * Threads: Any.
 * Signals: Not for a handler.
 * Failure: SC_INVALID_ARGUMENT for NULL or 0. SC_ALREADY_STARTED. SC_UNSUPPORTED in a static
 *          program. A thread for which the kernel has no timer is counted, and not sampled. */
sc_status sc_sampling_start(uint64_t period_ns, sc_sample_taker *take, sc_sample_counter *count);

/* Leave what the calling thread does between them out of the samples, and out of the gaps. Put them
 * around a report. Pairs do not nest.
 *
 * Threads: Any.
 * Signals: Safe, but not in the taker or the counter.
 * Failure: None. */
void sc_sampling_pause(void);
void sc_sampling_resume(void);

/* What the samples of this process lack. */
typedef struct sc_sampling_gaps {
    size_t threads_without_timer;
    /* CPU time that no sample stands for. It is 0 unless it is more than chance explains. */
    uint64_t unsampled_ns;
} sc_sampling_gaps;

/* Returns the gaps so far.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
sc_sampling_gaps sc_sampling_get_gaps(void);

/* glibc takes the signal for itself as it creates its first thread, and calls calloc next. Call
 * this from an interposer of calloc, or from the `wants` hook, in case that creation goes round the
 * thread hooks. It takes the signal back, and otherwise costs two loads.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
void sc_sampling_keep_signal(void);

/* Defines clock and clock_gettime, without which the process's CPU clock advances only at the
 * kernel's ticks, and pthread_cancel, in which musl takes the signal for itself. Write it once,
 * outside any function. */
// clang-format off
#define SC_DEFINE_SAMPLING_WRAPPERS                                                               \
    SC_INTERNAL_FORWARD(long, clock, (void), sc_internal_clock())                                 \
    SC_INTERNAL_FORWARD(int, clock_gettime, (int id, void *now),                                  \
        sc_internal_clock_gettime(id, now))                                                       \
    SC_INTERNAL_FORWARD(int, pthread_cancel, (pthread_t thread), sc_internal_pthread_cancel(thread))
// clang-format on

/* The rest serves the macro. */

long sc_internal_clock(void);
int sc_internal_clock_gettime(int id, void *now);
int sc_internal_pthread_cancel(pthread_t thread);

SC_END_DECLS

#endif
