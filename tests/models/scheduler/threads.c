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
static bool may_interrupt, is_pruned;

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
        is_pruned = true;
        _longjmp(end_of_run, 1);
    }
    unsigned picked = choose(options->count);
    preemptions_left -= picked >= options->free_count;
    return options->threads[picked];
}

void give_way(void)
{
    struct options options = {0};
    offer_others(&options, THREAD_READY);
    bool is_idle = options.count == 0, is_waiting = false;
    for (unsigned i = 0; is_idle && i < MODEL_MAX_THREADS; i++) {
        struct model_thread *each = &model_threads[i];
        is_waiting |= each->state == THREAD_ASLEEP;
        if (each->state == THREAD_ASLEEP && each->has_time_limit && current_case->naps_end)
            options.threads[options.count++] = each;
    }
    if (options.count == 0 && is_waiting)
        model_fail("deadlock: every thread that is left sleeps");
    if (options.count == 0)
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

void run_once(unsigned preemptions)
{
    restore_process();
    forget_accesses();
    for (unsigned i = 0; i < MODEL_MAX_THREADS && current_case->threads[i]; i++) {
        running = &model_threads[i];
        /* Such ids share a chain of thread blocks, so that blocks are reused. */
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
    is_pruned = false;
    if (!_setjmp(end_of_run))
        give_way();
    running = &lone_thread;
    if (!is_pruned && !is_forked_child() && current_case->conclude)
        current_case->conclude();
}
