/* What a case may ask of the scheduler. Cases are instrumented like the library: their atomics are
 * steps, their plain data is checked for races, and their static data is reset for each run. */
#ifndef MODELS_MODEL_H
#define MODELS_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MODEL_MAX_THREADS = 4, MODEL_SHORT_NAP_US = 999 };

struct sci_thread;

struct model_case {
    const char *name;
    /* Runs once, alone. Every run starts from the memory that it leaves. */
    void (*prepare)(void);
    void (*threads[MODEL_MAX_THREADS])(void);
    /* Runs alone after each run, unless the run went on in a forked child. */
    void (*conclude)(void);
    unsigned preemptions;

    /* One of these may happen to the first thread, once, at any step or plain store. */
    void (*signal_handler)(void);
    bool may_stop_for_ever;
    /* If set, a stopped thread goes on once the others have ended, or when they all wait and this
     * says that they may be waiting for it. It gets the thread's state, or NULL. */
    bool (*excuses_stopped_thread)(const struct sci_thread *stopped);

    /* Lets threads be preempted at plain stores too, for the sake of what a fork copies. */
    bool splits_plain_stores;
    /* When no thread can run, the sleep with the earliest time limit ends. Without this only a
     * short one does, so that a lost wake-up is a deadlock; nothing then comes between a load and
     * the next plain store to its word, which is the one way that a mutex may lose one. */
    bool naps_end;
    bool has_no_tls;
};

#define MODEL_CASE(case_name, ...)                                                            \
    __attribute__((used,                                                                      \
                   section("model_cases"))) static const struct model_case *const case_name = \
        &(const struct model_case)                                                            \
    {                                                                                         \
        .name = #case_name, __VA_ARGS__                                                       \
    }

#define EXPECT(condition) \
    ((condition) ? (void)0 : model_fail("%s:%d: expected %s", __FILE__, __LINE__, #condition))

/* Prints the message and the schedule, and ends the process. */
__attribute__((format(printf, 1, 2))) _Noreturn void model_fail(const char *format, ...);

/* The calling thread's place in `threads`. */
unsigned model_thread_index(void);
/* A step that does nothing. */
void model_pause(void);
/* True while the first thread is stopped. */
bool model_is_stopped(void);
/* Lets this much time pass. */
void model_sleep(unsigned microseconds);
/* How long the calling thread has slept. The clock also runs while it is preempted. */
uint64_t model_slept_ns(void);
/* Ends the run well, without `conclude`. */
_Noreturn void model_exit(void);
/* Makes any later access to the memory a failure. */
void model_free(const void *memory, size_t size_bytes);
/* Forks between the library's hooks. Some runs go on as the parent, and some as the child, where
 * this returns true. */
bool model_fork(void);
/* The same with no hooks, for a case that calls them itself. */
bool model_fork_without_hooks(void);
/* Ends the calling thread, and goes on as a new one with the same OS id. */
void model_become_new_thread(void);

#endif
