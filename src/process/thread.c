/* Gives each thread a state, and takes it back once the thread is gone.
 * States hang on chains by OS id, which is how a thread without TLS finds its own. They are not
 * base/hash_table.h, because all threads read and add to them with no lock. Chains only grow. A
 * thread claims a state by changing its serial to BEING_CLAIMED. Serials never repeat, and tell
 * which chain the state is on. */
#include "process/thread.h"

#include "base/bytes.h"
#include "base/memory.h"
#include "process/fork.h"

#include <sancommon/process.h>

enum {
    THREAD_CHAINS = 64,
    BEING_CLAIMED = 0,
    NO_OS_THREAD = 0,
    /* Asking whether a thread is gone costs a system call. A new thread asks about those that were
     * seen ending, and about this many others, in turn. */
    UNSEEN_PROBES = 4
};

static _Atomic(struct sci_thread *) thread_chains[THREAD_CHAINS];
static _Atomic uint64_t threads_seen;
_Atomic(struct sci_thread *) sci_thread_cache[SCI_THREAD_CACHE_SLOTS];
_Atomic(struct sci_thread *) sci_fork_survivor;

static struct sci_thread *first_on_chain(size_t chain)
{
    /* Acquire: pairs with the exchange in add_thread_state, so each `next` is visible. */
    return atomic_load_explicit(&thread_chains[chain], memory_order_acquire);
}

/* Relaxed: a thread looks for its own store. Others order the load after that of `serial`. */
static sci_os_id os_id_of(const struct sci_thread *state)
{
    return atomic_load_explicit(&state->os_id, memory_order_relaxed);
}

/* Acquire: pairs with the store that ends claim_thread_state. */
static sci_thread_serial serial_of(const struct sci_thread *state)
{
    return atomic_load_explicit(&state->serial, memory_order_acquire);
}

/* Acquire: pairs with the store in note_exit_round, which follows the thread's use of the state. */
static uint64_t start_time_of(const struct sci_thread *state)
{
    return atomic_load_explicit(&state->start_time, memory_order_acquire);
}

static bool owner_is_gone(const struct sci_thread *state)
{
    sci_os_id id = os_id_of(state);
    return id == NO_OS_THREAD || sci_os_thread_is_gone(id);
}

bool sci_thread_is_gone(const struct sci_thread *thread, sci_thread_serial serial)
{
    return serial_of(thread) != serial || owner_is_gone(thread);
}

struct sci_thread *sci_thread_with_serial(sci_thread_serial serial)
{
    struct sci_thread *state = first_on_chain(serial % THREAD_CHAINS);
    while (state && serial_of(state) != serial)
        state = state->next;
    return state;
}

bool sci_thread_serial_is_gone(sci_thread_serial serial)
{
    struct sci_thread *state = sci_thread_with_serial(serial);
    return !state || owner_is_gone(state);
}

/* True if the state is the calling thread's, and not that of an ended one with the same id. */
static bool is_own_thread_state(const struct sci_thread *state, sci_os_id id)
{
    /* The start time comes first: another thread that claims the state clears it after the id. */
    uint64_t start_time = start_time_of(state);
    return os_id_of(state) == id && (!start_time || start_time == sci_os_thread_birth() + 1);
}

static struct sci_thread *look_up_thread_state(sci_os_id id)
{
    if (SCI_TLS)
        return sci_tls_get();
    struct sci_thread *survivor = sci_fork_survivor;
    if (survivor && is_own_thread_state(survivor, id))
        return survivor;
    for (struct sci_thread *state = first_on_chain(id % THREAD_CHAINS); state; state = state->next)
        if (is_own_thread_state(state, id))
            return state;
    return NULL;
}

struct sci_thread *sci_thread_peek(void)
{
    return SCI_TLS ? sci_tls_get() : look_up_thread_state(sci_os_thread_id());
}

static void note_exit_round(bool last_round)
{
    /* A thread that never called in gets no state now. */
    struct sci_thread *self = sci_thread_peek();
    if (!self)
        return;
    if (last_round)
        SCI_RUN_HOOKS_UPWARD(end_thread, (self))
    uint64_t start_time = start_time_of(self);
    sci_race_release(self);
    /* Release: pairs with start_time_of. */
    atomic_store_explicit(&self->start_time, start_time ? start_time : sci_os_thread_birth() + 1,
                          memory_order_release);
}

void sc_thread_ending(void)
{
    note_exit_round(true);
}

static struct sci_thread *add_thread_state(size_t chain)
{
    struct sci_thread *state = sci_map(sizeof *state);
    if (!state)
        return NULL;
    state->next = first_on_chain(chain);
    while (!atomic_compare_exchange_weak(&thread_chains[chain], &state->next, state))
        continue;
    return state;
}

/* The caller has no state, so one that bears its id is an ended thread's. */
static bool try_reuse(struct sci_thread *state, sci_os_id id)
{
    sci_thread_serial serial = serial_of(state);
    return serial != BEING_CLAIMED && (os_id_of(state) == id || owner_is_gone(state)) &&
           atomic_compare_exchange_strong(&state->serial, &serial, BEING_CLAIMED);
}

static struct sci_thread *reuse_thread_state(sci_os_id id, sci_thread_serial serial)
{
    struct sci_thread *first = first_on_chain(id % THREAD_CHAINS);
    uint32_t length = 0;
    for (struct sci_thread *state = first; state; state = state->next, length++)
        if (os_id_of(state) == id && try_reuse(state, id))
            return state;
    uint32_t turn = length ? sci_hash_index(serial, 31) % length : 0;
    for (struct sci_thread *state = first; state; state = state->next, turn++) {
        bool likely_gone = start_time_of(state) || os_id_of(state) == NO_OS_THREAD;
        if ((likely_gone || turn % length < UNSEEN_PROBES) && try_reuse(state, id))
            return state;
    }
    return NULL;
}

/* A thread that was left behind by a fork may have stopped anywhere. */
static void clear_thread_state(struct sci_thread *state)
{
    (void)start_time_of(state);
    sci_race_acquire(state);
    state->fork_depth = state->depth_of_fork_lock = 0;
    state->locks.has_stopped_world = false;
    state->locks.deferred = NULL;
    state->locks.awaited = 0;
    sci_fill(state->locks.records, 0, sizeof state->locks.records);
    sci_fill(&state->parts, 0, sizeof state->parts);
}

static struct sci_thread *claim_thread_state(sci_os_id id)
{
    /* Relaxed: it only has to be unique. */
    uint64_t number = atomic_fetch_add_explicit(&threads_seen, 1, memory_order_relaxed) + 1;
    sci_thread_serial serial = number * THREAD_CHAINS + id % THREAD_CHAINS;
    struct sci_thread *state = reuse_thread_state(id, serial);
    if (state)
        clear_thread_state(state);
    else if (!(state = add_thread_state(id % THREAD_CHAINS)))
        return NULL;
    /* A blank record keeps the thread off the short paths, which tell a race detector nothing. */
    state->locks.count = sci_race_detector_is_blind();
    /* Each release publishes the id. They pair with start_time_of and serial_of. */
    atomic_store_explicit(&state->os_id, id, memory_order_relaxed);
    atomic_store_explicit(&state->start_time, 0, memory_order_release);
    atomic_store_explicit(&state->serial, serial, memory_order_release);
    sci_tls_set(state);
    sci_os_locate_thread_id();
    sci_os_watch_thread_exit(note_exit_round);
    /* Not everywhere, since glibc's pthread_atfork may call malloc. Apple's does not. */
    if (sci_os_constructors_may_run_late())
        sci_watch_fork();
    return state;
}

static struct sci_thread *make_thread_state(void)
{
    /* A handler that ran between the last look and the claim would give the thread two states.
     * One that forked has changed the thread's id. */
    sci_signal_mask signals = sci_os_block_signals();
    sci_fork_catch_up();
    sci_os_id id = sci_os_lasting_thread_id();
    struct sci_thread *state = look_up_thread_state(id);
    if (!state)
        state = claim_thread_state(id);
    sci_os_restore_signals(signals);
    return state;
}

struct sci_thread *sci_thread_find(void)
{
    sci_os_id id = sci_os_thread_id();
    struct sci_thread *state = look_up_thread_state(id);
    if (!state)
        state = make_thread_state();
    /* Release: pairs with the load in sci_thread_cached, so the state's own id is visible. */
    if (SCI_HAS_QUICK_THREAD_ID)
        atomic_store_explicit(&sci_thread_cache[id % SCI_THREAD_CACHE_SLOTS], state,
                              memory_order_release);
    return state;
}

void sci_thread_forget_others(struct sci_thread *survivor, sci_os_id new_id)
{
    /* Relaxed: the other threads of the child wait for the end of this. */
    for (size_t chain = 0; chain < THREAD_CHAINS; chain++)
        for (struct sci_thread *state = first_on_chain(chain); state; state = state->next)
            if (os_id_of(state) != NO_OS_THREAD)
                atomic_store_explicit(&state->os_id, NO_OS_THREAD, memory_order_relaxed);
    if (survivor) {
        atomic_store_explicit(&survivor->start_time, 0, memory_order_relaxed);
        atomic_store_explicit(&survivor->os_id, new_id, memory_order_relaxed);
    }
    sci_fork_survivor = survivor;
}

void sci_thread_unmap_all(void)
{
    sci_tls_set(NULL);
    sci_fork_survivor = NULL;
    for (size_t slot = 0; slot < SCI_THREAD_CACHE_SLOTS; slot++)
        sci_thread_cache[slot] = NULL;
    for (size_t chain = 0; chain < THREAD_CHAINS; chain++) {
        struct sci_thread *next = atomic_exchange(&thread_chains[chain], NULL);
        for (struct sci_thread *state; (state = next);) {
            next = state->next;
            for (size_t which = 0; which < SCI_THREAD_MAPPING_COUNT; which++)
                sci_unmap(state->mappings[which], state->mapping_bytes[which]);
            sci_unmap(state, sizeof *state);
        }
    }
}
