/* Samples each thread with a timer on its own CPU clock.
 *
 * Shares. A timer can fire only at a kernel tick, so one on the exact clock would miss the end of
 * every thread, and all of a short one. Ours count ticks, and start at a random point of the
 * period, which is right on average for a thread of any length. But on a busy machine a thread can
 * fall into step with the tick, and meet too few. So each thread compares the time that it has been
 * credited with its exact clock, and its next sample makes up any difference above a small slack.
 *
 * Debts. Threads that are shorter than a tick may nearly all miss it. So a thread that ends adds
 * its difference to the debt of its class, the threads that live about as long. If it has had a
 * sample, it then pays that debt by correcting its last sample.
 *
 * Threads. A thread starts its timer as it is prepared for signals, and stops it in its last
 * destructor. One that no hook saw, a *stray*, shows as CPU time of the process that no sample
 * stands for. A sample that notices such time lists the threads, and gives each stray a timer. If
 * only strays run, there are no samples. Then the *watchdog* fires: a timer on the process's clock,
 * which each sample sets back. The kernel sends its signal to the running thread. If that has
 * blocked it by a raw system call, a sleeping thread is woken instead, so the watchdog then stops.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/signals.h"
#include "platform/linux/libc/cpu_timers.h"
#include "process/hooks.h"

#include <sancommon/address_map.h>
#include <sancommon/sampling.h>
#include <sancommon/signal_wrapper.h>

#include <time.h>

enum {
    SAMPLING_SLACK_TICKS = 3,
    LIFETIME_CLASSES = 32, /* One for each power of two, in ticks. */
    UNSAMPLED_NS_BEFORE_SEARCH = 50000000,
    /* By chance, so many periods pass without a sample less than once in ten million. */
    WATCHDOG_PERIODS = 17
};

/* These are set before any timer is. */
static _Atomic(sc_sample_taker *) sample_taker;
static sc_sample_counter *sample_counter;
static uint64_t sample_period_ns, sampling_tick_ns;
static atomic_bool sampling_is_starting;
static const volatile char *_Atomic libc_is_single_threaded;

/* A child of a fork starts these afresh. */
static struct sampled_process {
    sc_address_map timers; /* From a thread's OS id to its sci_timer. */
    _Atomic size_t timers_made, threads_without_timer, paused_threads;
    _Atomic int64_t credited_ns; /* The part of the process's clock that is accounted for. */
    _Atomic int64_t debts_ns[LIFETIME_CLASSES]; /* What ended threads were owed. */

    atomic_bool is_watching; /* The one thread that has set this may use the rest. */
    int64_t next_search_ns;
    size_t timers_at_last_sample;
    _Atomic sci_timer watchdog;
} sampled;

static sci_private_handler take_sample;

/* ---- Timers ---- */

static void *sample_signal_value(void)
{
    return sci_use_private_signal(SCI_USE_SAMPLE, take_sample);
}

static void run_sample_timer(sci_timer timer)
{
    uint64_t phase_ns = sci_hash_index(sci_os_monotonic_ns(), 32) % sample_period_ns;
    sci_os_set_timer(timer, 1 + phase_ns, sample_period_ns);
}

static sci_timer own_sample_timer(void)
{
    sci_timer timer = SCI_NO_TIMER;
    sc_address_map_get(&sampled.timers, sci_os_thread_id(), &timer);
    return timer;
}

/* Returns false if the thread is left without a timer. */
static bool add_sample_timer(sci_os_id thread)
{
    void *value = sample_signal_value();
    sci_timer timer = value ? sci_os_create_thread_timer(thread, value) : SCI_NO_TIMER;
    sc_status status = sc_address_map_add(&sampled.timers, thread, &timer);
    if (status != SC_OK) {
        sci_os_delete_timer(timer);
        return status == SC_ALREADY_EXISTS;
    }
    run_sample_timer(timer);
    sampled.timers_made++;
    return timer != SCI_NO_TIMER;
}

static void remove_sample_timer(sci_os_id thread)
{
    sci_timer timer;
    if (sc_address_map_remove(&sampled.timers, thread, &timer) == SC_OK)
        sci_os_delete_timer(timer);
}

static void start_own_sampling(struct sci_host_thread *host)
{
    if (host->sampling.has_started)
        return;
    host->sampling.has_started = true;
    /* Time from before sampling began is nobody's, but a stray is owed all of its own. */
    host->sampling.credited_ns = sampling_is_starting ? (int64_t)sci_os_thread_cpu_ns() : 0;
    sci_os_id self = sci_os_thread_id();
    remove_sample_timer(self); /* That of a stray, which may have been an earlier thread. */
    sampled.threads_without_timer += !add_sample_timer(self);
}

/* ---- Credit ---- */

static int64_t sampling_slack_ns(void)
{
    return (int64_t)(SAMPLING_SLACK_TICKS * sampling_tick_ns + sample_period_ns);
}

/* Returns the number nearest to `periods` that leaves no more than the slack owed, either way. */
static int64_t periods_within_slack(int64_t periods, int64_t owed_ns)
{
    int64_t period_ns = (int64_t)sample_period_ns, slack_ns = sampling_slack_ns();
    periods = SCI_MAX(periods, (owed_ns - slack_ns) / period_ns);
    return SCI_MIN(periods, (owed_ns + slack_ns) / period_ns);
}

static void credit_sample(sc_stack_id sample, int64_t periods)
{
    sampled.credited_ns += periods * (int64_t)sample_period_ns;
    sample_counter(sample, periods);
}

static _Atomic int64_t *debt_for_lifetime(int64_t cpu_ns)
{
    enum { PARTS_OF_TICK = 1024 };
    unsigned power = 63 - (unsigned)__builtin_clzll(
                              (uint64_t)cpu_ns / SCI_MAX(sampling_tick_ns / PARTS_OF_TICK, 1) | 1);
    return &sampled.debts_ns[SCI_MIN(power, LIFETIME_CLASSES - 1)];
}

static int64_t total_debt_ns(void)
{
    int64_t total_ns = 0;
    for (size_t i = 0; i < LIFETIME_CLASSES; i++)
        total_ns += sampled.debts_ns[i];
    return total_ns;
}

static void settle_ended_thread(const struct sci_thread_sampling *own, int64_t cpu_ns)
{
    int64_t owed_ns = cpu_ns - own->credited_ns;
    if (own->last_periods > 0) {
        /* Threads of one kind may lie on both sides of a class's edge. But one that outlives a tick
         * cannot miss it, and would pay every debt of those that can. */
        int64_t tick_ns = (int64_t)sampling_tick_ns, shorter_ns = cpu_ns / 4 * 3;
        shorter_ns = cpu_ns < tick_ns ? shorter_ns : SCI_MAX(shorter_ns, tick_ns);
        owed_ns += atomic_exchange(debt_for_lifetime(shorter_ns), 0);
        owed_ns += atomic_exchange(debt_for_lifetime(cpu_ns / 3 * 4), 0);
        /* The class runs for about a period more before its next sample, which may never come. */
        int64_t ahead_ns = SCI_MAX((int64_t)sample_period_ns - cpu_ns, 0);
        int64_t periods = SCI_MAX(periods_within_slack(0, owed_ns + ahead_ns), -own->last_periods);
        if (periods != 0)
            credit_sample(own->last_sample, periods);
        owed_ns -= periods * (int64_t)sample_period_ns;
    }
    *debt_for_lifetime(cpu_ns) += owed_ns;
}

static void end_own_sampling(struct sci_thread *self)
{
    struct sci_thread_sampling *own = &sci_host_of(self)->sampling;
    bool was_sampled = own->has_started && !own->has_ended;
    own->has_started = own->has_ended = true;
    remove_sample_timer(sci_os_thread_id());
    if (was_sampled)
        settle_ended_thread(own, (int64_t)sci_os_thread_cpu_ns());
}

/* ---- Strays ---- */

static bool remove_timer_if_gone(void *unused, uintptr_t thread, const void *timer)
{
    (void)unused, (void)timer;
    if (sci_os_thread_is_gone(thread))
        remove_sample_timer(thread);
    return true;
}

static void add_timer_if_stray(void *unused, sci_os_id os_id)
{
    (void)unused;
    if (sc_address_map_get(&sampled.timers, os_id, NULL) == SC_NOT_FOUND &&
        !add_sample_timer(os_id))
        sampled.threads_without_timer += !sci_os_thread_runs_no_code(os_id);
}

static int64_t unsampled_cpu_ns(void)
{
    return (int64_t)sci_os_process_cpu_ns() - sampled.credited_ns;
}

/* One tick can advance the process's clock once for each thread. */
static void set_back_watchdog(void)
{
    uint64_t periods = WATCHDOG_PERIODS + sc_address_map_count(&sampled.timers);
    if (sampled.paused_threads == 0)
        sci_os_set_timer(sampled.watchdog, periods * SCI_MAX(sample_period_ns, sampling_tick_ns),
                         0);
}

static void watch_for_strays(bool watchdog_has_fired)
{
    if (atomic_exchange(&sampled.is_watching, true))
        return;
    int64_t unsampled_ns = unsampled_cpu_ns() - total_debt_ns();
    bool searches = watchdog_has_fired || unsampled_ns >= sampled.next_search_ns;
    if (searches) {
        sc_address_map_for_each(&sampled.timers, remove_timer_if_gone, NULL);
        sci_os_list_threads(add_timer_if_stray, NULL);
    }
    if (searches || unsampled_ns + UNSAMPLED_NS_BEFORE_SEARCH < sampled.next_search_ns)
        sampled.next_search_ns = unsampled_ns + UNSAMPLED_NS_BEFORE_SEARCH;
    /* Then a running thread has blocked the signal by a raw system call, and the watchdog would go
     * on waking one that sleeps. */
    if (watchdog_has_fired && sampled.timers_made == sampled.timers_at_last_sample)
        sci_os_delete_timer(atomic_exchange(&sampled.watchdog, SCI_NO_TIMER));
    sampled.timers_at_last_sample = sampled.timers_made;
    set_back_watchdog();
    sampled.is_watching = false;
}

/* ---- Samples ---- */

/* Takes the number of periods that the timer has counted. */
static void take_own_sample(struct sci_thread_sampling *own, ucontext_t *context, int64_t periods)
{
    periods = periods_within_slack(periods, (int64_t)sci_os_thread_cpu_ns() - own->credited_ns);
    if (periods <= 0)
        return;
    own->credited_ns += periods * (int64_t)sample_period_ns;
    own->last_sample = sample_taker(context);
    own->last_periods = periods;
    credit_sample(own->last_sample, periods);
}

/* The thread of a raw clone shares its maker's state, so the two take turns with it. The wait has a
 * limit, since a handler that crashes never ends its turn. */
static bool take_sampling_turn(struct sci_thread_sampling *own)
{
    enum { LONGEST_TURN_NS = 2000000 };
    for (uint64_t since_ns = 0; atomic_exchange(&own->is_in_sample, true);) {
        since_ns = since_ns ? since_ns : sci_os_monotonic_ns();
        if (sci_os_monotonic_ns() - since_ns > LONGEST_TURN_NS)
            return false;
    }
    return true;
}

static void take_sample(siginfo_t *info, ucontext_t *context)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_thread_sampling *own = self ? &sci_host_of(self)->sampling : NULL;
    if (!own || !take_sampling_turn(own))
        return;
    bool is_own = self == sci_own_thread();
    bool is_watchdog = info->si_timerid == sampled.watchdog;
    int64_t periods = 1 + (int64_t)info->si_overrun;
    if (!is_watchdog && !is_own)
        credit_sample(sample_taker(context), periods);
    else if (!is_watchdog && !own->paused_at_ns && !own->has_ended)
        take_own_sample(own, context, periods);
    /* The thread's own sample may overtake the watchdog's signal, which setting that timer again
     * then discards. */
    bool may_have_woken = is_watchdog || sci_os_pending_signals() & SCI_MASK_OF(SCI_PRIVATE_SIGNAL);
    watch_for_strays(is_watchdog);
    if (may_have_woken)
        sci_os_resume_sleep(info, context, &(struct sci_resumed_sleep){0});
    own->is_in_sample = false;
}

/* A report may hold off the signal for long, and the watchdog would then wake another thread. */
void sc_sampling_pause(void)
{
    struct sci_thread *self = sample_taker ? sci_own_thread() : NULL;
    if (!self || sci_host_of(self)->sampling.paused_at_ns)
        return;
    sci_host_of(self)->sampling.paused_at_ns = (int64_t)sci_os_thread_cpu_ns() + 1;
    sampled.paused_threads++;
    sci_os_set_timer(sampled.watchdog, 0, 0);
    sci_os_set_timer(own_sample_timer(), 0, 0);
}

void sc_sampling_resume(void)
{
    struct sci_thread *self = sample_taker ? sci_own_thread() : NULL;
    struct sci_thread_sampling *own = self ? &sci_host_of(self)->sampling : NULL;
    if (!own || !own->paused_at_ns)
        return;
    int64_t paused_ns = (int64_t)sci_os_thread_cpu_ns() - own->paused_at_ns;
    own->credited_ns += paused_ns;
    sampled.credited_ns += paused_ns;
    sampled.paused_threads--;
    atomic_signal_fence(memory_order_seq_cst);
    own->paused_at_ns = 0;
    run_sample_timer(own_sample_timer());
    set_back_watchdog();
}

sc_sampling_gaps sc_sampling_get_gaps(void)
{
    if (!sample_taker)
        return (sc_sampling_gaps){0};
    int64_t unsampled_ns = unsampled_cpu_ns(), process_ns = unsampled_ns + sampled.credited_ns;
    bool is_chance = unsampled_ns < process_ns / 10 + 3 * sampling_slack_ns();
    return (sc_sampling_gaps){sampled.threads_without_timer,
                              is_chance ? 0 : (uint64_t)unsampled_ns};
}

/* ---- The program's clocks ---- */

/* While the watchdog is set, the kernel reads the process's clock from a running total, which it
 * adds to at each tick. Reading a thread's clock makes it add that thread's time at once. */
static void update_process_clock(void)
{
    SC_REAL(clock_gettime)(CLOCK_THREAD_CPUTIME_ID, &(struct timespec){0});
}

long sc_internal_clock(void)
{
    update_process_clock();
    return SC_REAL(clock)();
}

int sc_internal_clock_gettime(int id, void *now)
{
    if (SCI_UNLIKELY(sci_os_is_process_clock(id)))
        update_process_clock();
    return SC_REAL(clock_gettime)(id, now);
}

/* ---- Taking the signal back from libc ---- */

int sc_internal_pthread_cancel(pthread_t thread)
{
    int error = SC_REAL(pthread_cancel)(thread);
    if (sample_taker)
        sample_signal_value();
    return error;
}

void sc_sampling_keep_signal(void)
{
    /* Relaxed: libc clears its flag while the process still has one thread. */
    const volatile char *flag =
        atomic_load_explicit(&libc_is_single_threaded, memory_order_relaxed);
    if (SCI_UNLIKELY(flag && !*flag)) {
        libc_is_single_threaded = NULL;
        sample_signal_value();
    }
}

/* ---- Starting ---- */

static void start_sampled_process(void)
{
    sampled = (struct sampled_process){.timers = {.record_bytes = sizeof(sci_timer)},
                                       .credited_ns = (int64_t)sci_os_process_cpu_ns(),
                                       .next_search_ns = UNSAMPLED_NS_BEFORE_SEARCH,
                                       .watchdog = SCI_NO_TIMER};
}

static void start_watchdog(void)
{
    void *value = sample_signal_value();
    sampled.timers_at_last_sample = sampled.timers_made;
    sampled.watchdog = value ? sci_os_create_process_timer(value) : SCI_NO_TIMER;
    set_back_watchdog();
}

/* A child inherits no timer. */
static void forget_sample_timers(void)
{
    struct sci_thread *survivor = sci_fork_survivor;
    sc_address_map_destroy(&sampled.timers);
    start_sampled_process();
    if (survivor)
        sci_host_of(survivor)->sampling = (struct sci_thread_sampling){0};
}

/* This runs in the parent too, whose thread has started already. */
static void sample_forking_thread(void)
{
    struct sci_thread *self = sci_own_thread();
    if (!self || sci_host_of(self)->sampling.has_started)
        return;
    start_own_sampling(sci_host_of(self));
    if (sampled.watchdog == SCI_NO_TIMER)
        start_watchdog();
}

sc_status sc_sampling_start(uint64_t period_ns, sc_sample_taker *take, sc_sample_counter *count)
{
    static const struct sci_process_hooks hooks = {.reset_child = forget_sample_timers,
                                                   .after_fork = sample_forking_thread,
                                                   .end_thread = end_own_sampling};
    if (!take || !count || period_ns == 0 || period_ns > INT64_MAX / 1024 / 1024)
        return SC_INVALID_ARGUMENT;
    if (!SC_REAL(sigaction))
        return SC_UNSUPPORTED;
    if (!atomic_compare_exchange_strong(&sample_taker, &(sc_sample_taker *){NULL}, take))
        return SC_ALREADY_STARTED;
    sample_counter = count;
    sample_period_ns = period_ns;
    sampling_tick_ns = sci_os_tick_ns();
    libc_is_single_threaded = sci_os_find_single_threaded_flag();
    start_sampled_process();
    sci_set_hooks(SCI_HOOKS_HOST, &hooks);
    sampling_is_starting = true;
    sci_thread_prepared = start_own_sampling;
    /* libc lets the mask of a handler or a context block it, if that was filled by memset. */
    sci_spared_signals |= SCI_MASK_OF(SCI_PRIVATE_SIGNAL);
    sci_watch_actions();
    sampling_is_starting = false;
    start_watchdog();
    return SC_OK;
}
