/* Runs the library's real code through every schedule of a case, up to a number of preemptions.
 *
 * The code is compiled with -fsanitize=thread but linked with accesses.c, so each atomic operation
 * is a step at which another thread may run. Threads are fibers, and os.c is their kernel. A run
 * is decided by its choices alone, so search.c can list the runs and replay any one. */
#ifndef MODELS_SCHEDULER_H
#define MODELS_SCHEDULER_H

#include "models/model.h"
#include "platform/os.h"

#include <setjmp.h>
#include <stdatomic.h>

/* For each thread, its latest event that happens before some point. */
struct vector_clock {
    uint32_t of[MODEL_MAX_THREADS];
};

enum thread_state { THREAD_ABSENT, THREAD_READY, THREAD_ASLEEP, THREAD_STOPPED };

struct model_thread {
    /* A hash of its steps and of the stores that they followed. With no data race, two runs in
     * which all the histories agree have reached the same state. */
    uint64_t history;
    struct vector_clock clock;

    const void *last_load;
    unsigned repeated_loads;
    enum thread_state state;

    sci_os_id os_id; /* 0 once it is gone. */
    uint64_t start_time;
    struct sci_thread *tls;
    sci_exit_callback *on_exit;
    const void *sleeps_on; /* NULL once it has been woken. */
    uint64_t deadline_ns, slept_ns;
    uint32_t time_limit_us;
    bool blocks_signals;
};

extern const struct model_case *current_case;
extern struct model_thread model_threads[MODEL_MAX_THREADS];
/* While a case prepares or concludes, this is `lone_thread`, which takes no steps. */
extern struct model_thread *running, lone_thread;

static inline uint64_t mix_history(uint64_t history, uint64_t event)
{
    history = (history ^ (history >> 29) ^ event) * UINT64_C(0xbf58476d1ce4e5b9);
    return (history ^ (history >> 32)) + UINT64_C(0x9e3779b97f4a7c15);
}

/* search.c */

extern bool is_replaying;
/* Returns this run's pick among `count` options. The first run picks 0. */
unsigned choose(unsigned count);
/* True if an earlier run has been in this state with at least as many preemptions left. */
bool was_explored(uint64_t state, unsigned preemptions_left);
/* Prints one line of a replay. */
__attribute__((format(printf, 1, 2))) void trace(const char *format, ...);

/* threads.c */

void run_once(unsigned preemptions);
/* Lets the first thread be interrupted here, and any thread be preempted if `may_switch`. */
void take_step(bool may_switch);
/* Runs other threads until this one is ready again. */
void give_way(void);
uint64_t hash_state(void);

/* os.c */

/* Keep and bring back the static data, the mappings and the kernel. */
void save_process(void);
void restore_process(void);
void end_os_thread(void);
bool is_forked_child(void);
/* True if some thread is in model_sleep. */
bool is_sleeping_by_choice(void);

/* races.c */

enum access_kind { ACCESS_READS = 0, ACCESS_WRITES = 1, ACCESS_IS_ATOMIC = 2 };

void forget_accesses(void);
/* Fails if the access races with an earlier one, or is to freed memory. */
void check_access(const volatile void *address, size_t size_bytes, unsigned kind);
/* Follow an atomic operation's effect on clocks and histories. An update is a load, then a store.
 */
void note_load(const volatile void *address, memory_order order);
void note_store(const volatile void *address, memory_order order, bool is_update);
void join_clock(struct vector_clock *into, const struct vector_clock *other);

#endif
