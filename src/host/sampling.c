/* Samples each thread with a timer on its own CPU clock. A thread starts its timer as it is
 * prepared for signals, and stops it in its last destructor. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "process/hooks.h"

#include <sancommon/signal_wrapper.h>

static _Atomic(sc_sample_handler *) sample_handler;
static _Atomic uint64_t sample_period_ns;
static _Atomic size_t unsampled_threads;

static void take_sample(siginfo_t *info, ucontext_t *context)
{
    sample_handler(context, 1 + (uint64_t)info->si_overrun);
}

static void start_sample_timer(struct sci_host_thread *host)
{
    if (host->sampling != SCI_SAMPLING_NOT_TRIED)
        return;
    void *value = sci_use_private_signal(SCI_USE_SAMPLE, take_sample);
    bool has_timer = value && sci_os_start_cpu_timer(sample_period_ns, value, &host->sample_timer);
    host->sampling = has_timer ? SCI_SAMPLING_RUNS : SCI_SAMPLING_IS_OVER;
    unsampled_threads += !has_timer;
}

static void stop_sample_timer(struct sci_thread *self)
{
    struct sci_host_thread *host = sci_host_of(self);
    if (host->sampling == SCI_SAMPLING_RUNS)
        sci_os_stop_timer(host->sample_timer);
    host->sampling = SCI_SAMPLING_IS_OVER;
}

/* A child inherits no timer. */
static void forget_sample_timers(void)
{
    struct sci_thread *survivor = sci_fork_survivor;
    unsampled_threads = 0;
    if (survivor)
        sci_host_of(survivor)->sampling = SCI_SAMPLING_NOT_TRIED;
}

static void sample_forking_thread(void)
{
    struct sci_thread *self = sci_own_thread();
    if (self)
        start_sample_timer(sci_host_of(self));
}

sc_status sc_sampling_start(uint64_t period_ns, sc_sample_handler *handler)
{
    static const struct sci_process_hooks hooks = {.reset_child = forget_sample_timers,
                                                   .after_fork = sample_forking_thread,
                                                   .end_thread = stop_sample_timer};
    if (!handler || period_ns == 0)
        return SC_INVALID_ARGUMENT;
    if (!SC_REAL(sigaction))
        return SC_UNSUPPORTED;
    if (!atomic_compare_exchange_strong(&sample_handler, &(sc_sample_handler *){NULL}, handler))
        return SC_ALREADY_STARTED;
    sample_period_ns = period_ns;
    sci_set_hooks(SCI_HOOKS_HOST, &hooks);
    sci_thread_prepared = start_sample_timer;
    sci_watch_actions();
    return SC_OK;
}

size_t sc_sampling_missed_threads(void)
{
    return unsampled_threads;
}
