/* Stops the other threads by parking each in the handler of the private signal.
 *
 * The stopping thread lists the threads, signals the new ones and waits for them, until a listing
 * shows none that is new. A thread answers by pushing a record from its own stack onto a list. The
 * push fails while no stop is under way, so a signal that comes late touches nothing.
 *
 * A thread that holds one of the library's brief locks, or is inside the re-entry guard, goes on
 * until it is out, and then signals itself. Meanwhile it may wait for a thread that has parked. So
 * if some thread keeps us waiting, all run for a while, and a new round begins, with twice the
 * patience. The last round parks threads even inside the guard, and reports silent ones. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "host/world.h"

#include "base/hash_table.h"
#include "process/hooks.h"
#include "process/lock.h"

#include <pthread.h>

enum {
    DEFAULT_STOP_TIMEOUT_MS = 2000,
    FIRST_PATIENCE_MS = 8,
    PATIENCE_PER_THREAD_NS = 50000,
    SHORTEST_STOP_NAP_US = 100,
    LONGEST_STOP_NAP_US = 3200
};

/* A thread that this round has met. */
struct stop_target {
    sci_os_id os_id;
    enum { TARGET_AWAITED, TARGET_PARKED, TARGET_RUNS_NO_CODE } state;
    struct sci_parked_thread *parked;
};

struct stop_round {
    void *signal_value;
    struct sci_array targets;
    struct sci_hash_table target_numbers; /* By OS id: one more than the index. */
    size_t awaited_count;
    uint32_t answer_count;
    /* Of the present listing. */
    size_t listed_count;
    bool listed_caller, listed_dead_thread;
    sc_status status;
};

#define NO_STOP_UNDER_WAY NULL
static struct sci_parked_thread end_of_answers;

/* All that the threads share is sequentially consistent. */
static struct sci_lock world_lock;
static _Atomic sci_os_id stopping_thread;
static _Atomic(struct sci_parked_thread *) new_answers;
static _Atomic bool is_last_round;
static _Atomic uint32_t answers_given, answers_wanted, world_releases;

/* ---- The stopped threads ---- */

/* `self` is from sci_own_thread. */
static void describe_stopping_thread(struct sci_parked_thread *parked, struct sci_thread *self,
                                     const ucontext_t *context,
                                     uintptr_t key_values[SCI_THREAD_KEYS])
{
    parked->shown = (sc_stopped_thread){
        .os_id = self ? self->os_id : sci_os_kernel_thread_id(),
        .context = context,
        .registers = sci_range_of(sci_os_context_general_registers(context)),
        .stack_pointer = sci_os_context_sp(context),
        .parked = parked,
    };
    if (!self)
        return;
    parked->host = sci_host_of(self);
    parked->shown.stack = sci_range_of(sci_remembered_stack(sci_host_of(self)));
    parked->storage = sci_os_own_storage();
    parked->shown.tls = sci_range_of(sci_os_static_tls(parked->storage));
    size_t count = 0;
    for (pthread_key_t key = 0; key < SCI_THREAD_KEYS; key++)
        if ((key_values[count] = (uintptr_t)pthread_getspecific(key)))
            count++;
    parked->key_values = (struct sci_span){(uintptr_t)key_values, (uintptr_t)(key_values + count)};
}

static bool give_answer(struct sci_parked_thread *parked)
{
    parked->next = new_answers;
    do {
        if (parked->next == NO_STOP_UNDER_WAY)
            return false;
    } while (!atomic_compare_exchange_weak(&new_answers, &parked->next, parked));
    if (++answers_given >= answers_wanted)
        sci_os_wake(&answers_given, false);
    return true;
}

static void park_own_thread(struct sci_thread *self, const ucontext_t *context)
{
    uintptr_t key_values[SCI_THREAD_KEYS];
    struct sci_parked_thread parked = {.was_interrupted = true};
    describe_stopping_thread(&parked, self, context, key_values);
    parked.shown.state = self && sci_guard_of(self)->is_entered ? SC_STOPPED_IN_GUARD : SC_STOPPED;
    if (give_answer(&parked))
        for (uint32_t seen; seen = world_releases, !parked.is_released;)
            sci_os_wait(&world_releases, seen, SCI_FOREVER);
}

static sci_private_handler handle_stop_signal;

static void signal_own_thread(void)
{
    if (new_answers != NO_STOP_UNDER_WAY)
        sci_os_interrupt_thread(sci_os_thread_id(),
                                sci_use_private_signal(SCI_USE_STOP, handle_stop_signal));
}

static void handle_stop_signal(siginfo_t *info, ucontext_t *context)
{
    struct sci_thread *self = sci_own_thread();
    struct sci_resumed_sleep unremembered = {0};
    struct sci_resumed_sleep *resumed = self ? &sci_host_of(self)->resumed_sleep : &unremembered;
    sci_os_note_interruption(resumed);

    sci_os_id os_id = self ? self->os_id : sci_os_kernel_thread_id();
    bool goes_on =
        new_answers == NO_STOP_UNDER_WAY || stopping_thread == os_id ||
        (self && sci_lock_defer(signal_own_thread)) ||
        (self && !is_last_round && sci_guard_defer(sci_guard_of(self), signal_own_thread));
    if (!goes_on)
        park_own_thread(self, context);
    sci_os_resume_sleep(info, context, resumed);
}

/* ---- The stopping thread ---- */

static struct stop_target *target_at(const struct stop_round *round, size_t index)
{
    return (struct stop_target *)round->targets.items + index;
}

static struct stop_target *find_target(const struct stop_round *round, sci_os_id os_id)
{
    const uint64_t *number = sci_hash_table_find(&round->target_numbers, os_id);
    return number && *number ? target_at(round, *number - 1) : NULL;
}

static struct stop_target *add_target(struct stop_round *round, sci_os_id os_id)
{
    uint64_t *number = sci_hash_table_add(&round->target_numbers, os_id);
    struct stop_target *target = number ? sci_array_add(&round->targets, sizeof *target, 1) : NULL;
    if (!target) {
        round->status = SC_NO_MEMORY;
        return NULL;
    }
    *number = round->targets.count;
    *target = (struct stop_target){.os_id = os_id, .state = TARGET_AWAITED};
    round->awaited_count++;
    return target;
}

static void give_up_on_target(struct stop_round *round, struct stop_target *target)
{
    target->state = TARGET_RUNS_NO_CODE;
    round->awaited_count--;
}

static void signal_listed_thread(void *argument, sci_os_id os_id)
{
    struct stop_round *round = argument;
    round->listed_count++;
    if (os_id == stopping_thread) {
        round->listed_caller = true;
        return;
    }
    struct stop_target *target = find_target(round, os_id);
    if (!target && (target = add_target(round, os_id)) &&
        sci_os_interrupt_thread(os_id, round->signal_value) == SC_NOT_FOUND)
        give_up_on_target(round, target);
    round->listed_dead_thread |= target && target->state == TARGET_RUNS_NO_CODE;
}

/* `next_head` is what the list becomes. An earlier round's signal may bring a thread not yet met.
 */
static void collect_answers(struct stop_round *round, struct sci_parked_thread *next_head)
{
    struct sci_parked_thread *parked = atomic_exchange(&new_answers, next_head), *next;
    for (; parked != &end_of_answers; parked = next) {
        next = parked->next;
        round->answer_count++;
        struct stop_target *target = find_target(round, parked->shown.os_id);
        if (!target && !(target = add_target(round, parked->shown.os_id))) {
            parked->is_released = true;
            continue;
        }
        round->awaited_count -= target->state == TARGET_AWAITED;
        target->state = TARGET_PARKED;
        target->parked = parked;
    }
}

static void drop_ended_targets(struct stop_round *round, bool looks_closely)
{
    for (size_t i = 0; i < round->targets.count; i++) {
        struct stop_target *target = target_at(round, i);
        if (target->state == TARGET_AWAITED &&
            (looks_closely ? sci_os_thread_runs_no_code(target->os_id)
                           : sci_os_thread_is_gone(target->os_id)))
            give_up_on_target(round, target);
    }
}

static void await_answers(struct stop_round *round, uint64_t deadline_ns)
{
    for (uint32_t nap_us = SHORTEST_STOP_NAP_US;;) {
        uint32_t given = answers_given;
        collect_answers(round, &end_of_answers);
        if (round->awaited_count == 0 || sci_microseconds_until(deadline_ns) == 0)
            return;
        answers_wanted = round->answer_count + (uint32_t)round->awaited_count;
        sci_os_wait(&answers_given, given, nap_us);
        if (answers_given == given) {
            drop_ended_targets(round, nap_us == LONGEST_STOP_NAP_US);
            nap_us = SCI_MIN(2 * nap_us, LONGEST_STOP_NAP_US);
        }
    }
}

/* Returns true once every thread is parked. */
static bool gather_threads(struct stop_round *round, uint64_t patience_ns)
{
    uint64_t start_ns = sci_os_monotonic_ns();
    answers_wanted = UINT32_MAX;
    answers_given = 0;
    new_answers = &end_of_answers;
    for (bool is_late = false;;) {
        size_t known_count = round->targets.count, last_listed_count = round->listed_count;
        round->listed_count = 0;
        round->listed_dead_thread = false;
        sc_status status = sci_os_list_threads(signal_listed_thread, round);
        /* The caller is missing from a /proc that belongs to another PID namespace. */
        if (status != SC_OK || (!round->listed_caller && known_count == round->targets.count))
            round->status = status != SC_OK ? status : SC_UNSUPPORTED;
        if (round->status != SC_OK || is_late)
            return false;
        /* A thread that vanishes during a listing may hide the next one. */
        if (round->targets.count == known_count && round->awaited_count == 0 &&
            (!round->listed_dead_thread || round->listed_count == last_listed_count))
            return true;
        uint64_t deadline_ns =
            start_ns + patience_ns + round->targets.count * PATIENCE_PER_THREAD_NS;
        await_answers(round, deadline_ns);
        is_late = round->awaited_count > 0;
    }
}

static void release_threads(struct stop_round *round)
{
    collect_answers(round, NO_STOP_UNDER_WAY);
    for (size_t i = 0; i < round->targets.count; i++) {
        struct stop_target *target = target_at(round, i);
        if (target->state == TARGET_PARKED)
            target->parked->is_released = true;
    }
    world_releases++;
    sci_os_wake(&world_releases, true);
    sci_array_release(&round->targets);
    sci_hash_table_release(&round->target_numbers);
}

/* One call of sc_stop_world. */
struct stop_request {
    sc_stop_options options;
    sc_world_callback *callback;
    void *context;
    sc_status status;
};

static sc_status show_world(const struct stop_request *request, const struct stop_round *round)
{
    struct sci_array shown = {0};
    sc_stopped_thread *threads = sci_array_add(&shown, sizeof *threads, 1 + round->targets.count);
    if (!threads)
        return SC_NO_MEMORY;
    uintptr_t key_values[SCI_THREAD_KEYS];
    /* Only the kernel's contexts have vector registers. */
    struct sci_parked_thread caller = {
        .was_interrupted = sci_os_context_vector_registers(request->options.context).end != 0};
    describe_stopping_thread(&caller, sci_own_thread(), request->options.context, key_values);
    threads[0] = caller.shown;

    sc_world world = {.threads = threads, .thread_count = 1, .registry = request->options.registry};
    for (size_t i = 0; i < round->targets.count; i++) {
        const struct stop_target *target = target_at(round, i);
        if (target->state == TARGET_PARKED)
            threads[world.thread_count++] = target->parked->shown;
        else if (target->state == TARGET_AWAITED)
            threads[world.thread_count++] =
                (sc_stopped_thread){.state = SC_NOT_STOPPED, .os_id = target->os_id};
    }
    for (size_t i = 0; i < world.thread_count; i++) {
        threads[i].id = sc_registry_find_os_id(world.registry, threads[i].os_id);
        world.unsettled_count += threads[i].state != SC_STOPPED;
    }
    sci_set_world_stopped(true);
    request->callback(request->context, &world);
    sci_set_world_stopped(false);
    sci_array_release(&shown);
    return SC_OK;
}

/* A thread that is signalled again at once parks where it was, and still holds what it held. */
static void let_threads_run(uint64_t duration_ns)
{
    uint64_t deadline_ns = sci_os_monotonic_ns() + duration_ns;
    for (uint32_t left_us; (left_us = sci_microseconds_until(deadline_ns)) > 0;)
        sci_nap(left_us);
}

/* The rounds before the last take half of the time between them, and the last the other half. */
static sc_status run_stop_rounds(const struct stop_request *request)
{
    uint64_t half_ns = request->options.timeout_ms * UINT64_C(1000000) / 2;
    for (uint64_t patience_ns = FIRST_PATIENCE_MS * UINT64_C(1000000);; patience_ns *= 2) {
        struct stop_round round = {.signal_value =
                                       sci_use_private_signal(SCI_USE_STOP, handle_stop_signal)};
        if (!round.signal_value)
            return SC_UNSUPPORTED;
        bool is_last = 2 * patience_ns > half_ns + half_ns / 8;
        is_last_round = is_last;
        uint64_t respite_ns = patience_ns / 4;
        bool is_over =
            gather_threads(&round, is_last ? half_ns : patience_ns - respite_ns) || is_last;
        sc_status status =
            is_over && round.status == SC_OK ? show_world(request, &round) : round.status;
        release_threads(&round);
        if (is_over || status != SC_OK)
            return status;
        let_threads_run(respite_ns);
    }
}

static void forget_stop_in_child(void)
{
    if (!sci_lock_is_held(&world_lock))
        new_answers = NO_STOP_UNDER_WAY;
}

static void stop_world_here(void *argument)
{
    static const struct sci_process_hooks hooks = {.reset_child = forget_stop_in_child};
    struct stop_request *request = argument;
    sci_set_hooks(SCI_HOOKS_WORLD, &hooks);
    /* A handler of the program's might wait for a stopped thread. Another stop must get through. */
    sci_signal_mask signals = sci_os_block_signals();
    sci_os_change_mask(SIG_UNBLOCK, SCI_MASK_OF(SCI_PRIVATE_SIGNAL));
    enum sci_lock_result lock = sci_lock_acquire(&world_lock, SCI_RANK_WORLD);
    request->status = SC_REENTERED;
    if (sci_lock_was_acquired(lock)) {
        stopping_thread = sci_os_kernel_thread_id();
        request->status = run_stop_rounds(request);
    }
    sci_lock_release(&world_lock, lock);
    sci_os_restore_signals(signals);
}

sc_status sc_stop_world(const sc_stop_options *options, sc_world_callback *callback, void *context)
{
    if (!callback)
        return SC_INVALID_ARGUMENT;
    ucontext_t here = {0};
    sci_os_capture_context(&here);
    struct stop_request request = {options ? *options : (sc_stop_options){0}, callback, context,
                                   SC_OK};
    if (!request.options.context)
        request.options.context = &here;
    if (!request.options.timeout_ms)
        request.options.timeout_ms = DEFAULT_STOP_TIMEOUT_MS;
    sci_run_on_library_stack(stop_world_here, &request);
    return request.status;
}

uint64_t sc_os_thread_id(void)
{
    return sci_os_thread_id();
}
