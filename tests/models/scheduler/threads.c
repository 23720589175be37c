/* Runs a case's threads as fibers, and offers the search each way to go on.
 * Switching away from a thread that could run costs a preemption. So does ending a sleep early.
 * Options that cost one come last, so that a schedule means the same under any bound. */
#undef _FORTIFY_SOURCE /* Its longjmp refuses to change stacks. */
#include "models/scheduler/scheduler.h"

#include <ucontext.h>

enum { FIBER_STACK_BYTES = 128 << 10, OS_ID_SPACING = 64 };

struct model_thread model_threads[MODEL_MAX_THREADS];
struct model_thread lone_thread = {.state = THREAD_READY, .os_id = 1};
struct model_thread *running = &lone_thread;

/* Jumps, since swapcontext makes a system call. */
static struct fiber {
    bool exists, has_started;
    jmp_buf start, resume;
    char stack[FIBER_STACK_BYTES];
} fibers[MODEL_MAX_THREADS];
static jmp_buf end_of_run;

static unsigned preemptions_left;
static bool may_interrupt, has_ended_early;

struct options {
    struct model_thread *threads[MODEL_MAX_THREADS + 1]; /* NULL is the interruption. */
    unsigned count, free_count;
};

unsigned model_thread_index(void)
{
    return running == &lone_thread ? MODEL_MAX_THREADS : (unsigned)(running - model_threads);
}

uint64_t hash_state(void)
{
    uint64_t hash = model_thread_index();
    for (unsigned i = 0; i < MODEL_MAX_THREADS; i++)
        hash = mix_history(hash, model_threads[i].history + model_threads[i].state);
    return hash;
}

static void run_fiber(void)
{
    if (!_setjmp(fibers[model_thread_index()].start))
        _longjmp(end_of_run, 1);
    current_case->threads[model_thread_index()]();
    end_os_thread();
    running->state = THREAD_ABSENT;
    give_way();
}

static void create_fiber(struct fiber *fiber)
{
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = fiber->stack, .ss_size = sizeof fiber->stack};
    context.uc_link = NULL;
    makecontext(&context, run_fiber, 0);
    fiber->exists = true;
    if (!_setjmp(end_of_run))
        setcontext(&context);
}

static void switch_to(struct model_thread *next)
{
    next->state = THREAD_READY;
    if (next == running)
        return;
    if (running != &lone_thread && _setjmp(fibers[model_thread_index()].resume))
        return;
    running = next;
    struct fiber *fiber = &fibers[model_thread_index()];
    bool has_started = fiber->has_started;
    fiber->has_started = true;
    _longjmp(has_started ? fiber->resume : fiber->start, 1);
}

static void offer_others(struct options *options, enum thread_state state)
{
    for (struct model_thread *each = model_threads; each < model_threads + MODEL_MAX_THREADS;
         each++)
        if (each->state == state && (each != running || state == THREAD_ASLEEP))
            options->threads[options->count++] = each;
}

static struct model_thread *pick(const struct options *options)
{
    if (options->count > 1 && was_explored(hash_state(), preemptions_left)) {
        has_ended_early = true;
        _longjmp(end_of_run, 1);
    }
    unsigned picked = choose(options->count);
    preemptions_left -= picked >= options->free_count;
    return options->threads[picked];
}

/* The case's own code answers, and takes no steps meanwhile. */
static bool stopped_thread_goes_on(bool others_wait)
{
    struct model_thread *stopped = model_threads, *asking = running;
    if (stopped->state != THREAD_STOPPED || !current_case->excuses_stopped_thread)
        return false;
    running = &lone_thread;
    bool goes_on = !others_wait || current_case->excuses_stopped_thread(stopped->tls);
    running = asking;
    return goes_on;
}

/* Returns the thread that runs when none is ready, or NULL at the end. */
static struct model_thread *end_idleness(void)
{
    struct model_thread *first_due = NULL;
    uint32_t longest_us = current_case->naps_end ? SCI_FOREVER - 1 : MODEL_SHORT_NAP_US;
    bool others_wait = false;
    for (struct model_thread *each = model_threads; each < model_threads + MODEL_MAX_THREADS;
         each++) {
        others_wait |= each->state == THREAD_ASLEEP;
        if (each->state == THREAD_ASLEEP && each->time_limit_us <= longest_us &&
            (!first_due || each->deadline_ns < first_due->deadline_ns))
            first_due = each;
    }
    if (!is_sleeping_by_choice() && stopped_thread_goes_on(others_wait))
        return model_threads;
    if (others_wait && !first_due)
        model_fail("deadlock: every thread that is left sleeps");
    return first_due;
}

void give_way(void)
{
    struct options options = {0};
    offer_others(&options, THREAD_READY);
    bool is_idle = options.count == 0;
    if (is_idle && !(options.threads[options.count++] = end_idleness()))
        _longjmp(end_of_run, 1);
    options.free_count = options.count;
    if (!is_idle && preemptions_left > 0)
        offer_others(&options, THREAD_ASLEEP);
    switch_to(pick(&options));
}

static void interrupt_thread(void)
{
    may_interrupt = false;
    running->history = mix_history(running->history, 1);
    if (current_case->may_stop_for_ever) {
        trace("stops for ever");
        running->state = THREAD_STOPPED;
        give_way();
        trace("goes on");
        return;
    }
    trace("enters the signal handler");
    current_case->signal_handler();
    trace("leaves the signal handler");
}

static bool is_interruptible(void)
{
    return may_interrupt && running == model_threads &&
           (current_case->may_stop_for_ever || !running->blocks_signals);
}

void take_step(bool may_switch)
{
    while (running != &lone_thread) {
        bool interrupts = is_interruptible();
        running->history = mix_history(running->history, 0);
        if (!may_switch && !interrupts)
            return;
        struct options options = {.threads = {running}, .count = 1 + interrupts};
        options.free_count = options.count;
        if (may_switch && preemptions_left > 0) {
            offer_others(&options, THREAD_READY);
            offer_others(&options, THREAD_ASLEEP);
        }
        struct model_thread *next = pick(&options);
        if (next) {
            switch_to(next);
            return;
        }
        interrupt_thread();
    }
}

void model_pause(void)
{
    take_step(true);
}

bool model_is_stopped(void)
{
    return model_threads[0].state == THREAD_STOPPED;
}

void model_exit(void)
{
    has_ended_early = true;
    _longjmp(end_of_run, 1);
}

void run_once(unsigned preemptions)
{
    restore_process();
    forget_accesses();
    for (unsigned i = 0; i < MODEL_MAX_THREADS && current_case->threads[i]; i++) {
        running = &model_threads[i];
        /* Such ids share a chain of thread states, so that states are reused. */
        *running = (struct model_thread){
            .state = THREAD_READY, .history = i, .os_id = (sci_os_id)(i + 1) * OS_ID_SPACING};
        running->clock.of[i] = 1;
        fibers[i].has_started = false;
        if (!fibers[i].exists)
            create_fiber(&fibers[i]);
    }
    running = &lone_thread;
    preemptions_left = preemptions;
    may_interrupt = current_case->signal_handler || current_case->may_stop_for_ever;
    has_ended_early = false;
    if (!_setjmp(end_of_run))
        give_way();
    running = &lone_thread;
    if (!has_ended_early && !is_forked_child() && current_case->conclude)
        current_case->conclude();
}
