/* Stops every other thread, and finds the memory from which a program can reach its blocks.
 * It uses a signal and /proc, and no ptrace. Needs libc. */
#ifndef SANCOMMON_WORLD_H
#define SANCOMMON_WORLD_H

#include "thread_registry.h"

SC_BEGIN_DECLS

/* The addresses from `start` up to, but not including, `end`. */
typedef struct sc_range {
    uintptr_t start, end;
} sc_range;

typedef enum sc_stop_state {
    SC_STOPPED,
    /* It would not leave the re-entry guard, so the runtime's records may be half changed. */
    SC_STOPPED_IN_GUARD,
    /* It did not answer in time, and may be running. Only its two ids are known. */
    SC_NOT_STOPPED
} sc_stop_state;

typedef struct sc_stopped_thread {
    sc_stop_state state;
    uint64_t os_id;
    sc_thread_id id;     /* SC_THREAD_NONE unless the registry knows it. */
    const void *context; /* A ucontext_t, for sc_unwind_context. */
    sc_range registers;  /* Where `context` holds the general registers. */
    uintptr_t stack_pointer;
    sc_range stack; /* All of its own stack, even if it is on another. Empty if unknown. */
    sc_range tls;   /* Its static TLS, and libc's descriptor of it. */

    const struct sci_parked_thread *parked; /* Private. */
} sc_stopped_thread;

typedef struct sc_world {
    const sc_stopped_thread *threads; /* The caller is the first. */
    size_t thread_count;
    size_t unsettled_count; /* The threads whose state is not SC_STOPPED. */
    sc_registry *registry;
} sc_world;

/* Zero is a fine value for every member. */
typedef struct sc_stop_options {
    sc_registry *registry; /* Gives the threads their ids. */
    const void *context;   /* A ucontext_t that stands for the caller, in place of this call. */
    uint32_t timeout_ms;   /* How long to wait for a thread. 0 means 2,000. */
} sc_stop_options;

/* It may use the whole library. It must not call malloc, stdio or the loader, nor take a mutex that
 * a stopped thread may hold. */
typedef void sc_world_callback(void *context, const sc_world *world);

/* Stops every other thread, whatever it blocks and however it was made, calls `callback`, and lets
 * them go on. A sleep that the stop interrupts is resumed. `options` may be NULL.
 *
 * Threads: Any. Waits for another thread's stop.
 * Signals: Safe.
 * Failure: Does not call `callback`, and returns SC_UNSUPPORTED without /proc, SC_IO_ERROR without
 *          a free descriptor, SC_REENTERED, SC_NO_MEMORY or SC_INVALID_ARGUMENT. */
sc_status sc_stop_world(const sc_stop_options *options, sc_world_callback *callback, void *context);

typedef enum sc_root_kind {
    SC_ROOT_MODULE, /* A writable segment, or the environment's array. */
    SC_ROOT_REGISTERS,
    SC_ROOT_STACK, /* The part that is in use. */
    SC_ROOT_STATIC_TLS,
    SC_ROOT_DYNAMIC_TLS,
    SC_ROOT_KEY_VALUES, /* Those of pthread_setspecific. */
    SC_ROOT_RESULT,     /* Holds what a thread of the registry returned, until that is joined. */
    SC_ROOT_MAPPING     /* Memory that the program mapped. It needs SC_DEFINE_MAPPING_HOOKS. */
} sc_root_kind;

/* `range` can be read, and is aligned to words. `thread` is NULL for a module, a result or a
 * mapping. */
typedef void sc_root_visitor(void *context, sc_root_kind kind, sc_range range,
                             const sc_stopped_thread *thread);

/* Visits the memory, outside the heap, in which the program may keep a pointer. Ranges may overlap.
 *
 * Threads: Only from the callback of sc_stop_world.
 * Signals: Safe.
 * Failure: SC_NO_MEMORY or SC_TRUNCATED if a module or a mapping was missed. */
sc_status sc_visit_roots(const sc_world *world, sc_root_visitor *visit, void *context);

/* Visits the parts of `range` that can be read, cut to whole words, for one system call a page.
 *
 * Threads: Any, while no thread unmaps that memory.
 * Signals: Safe.
 * Failure: None. */
typedef void sc_range_visitor(void *context, sc_range range);
void sc_visit_readable(sc_range range, sc_range_visitor *visit, void *context);

/* Copies up to the first byte that cannot be read, and returns how many came before it.
 *
 * Threads: Any, while no thread unmaps that memory.
 * Signals: Safe.
 * Failure: It does not fault. */
size_t sc_read_memory(uintptr_t address, void *out, size_t size);

/* One loaded segment of the program or of a shared object. */
typedef struct sc_segment {
    sc_range range;
    bool is_readable, is_writable, is_executable;
    const char *module; /* Its path. */
    sc_range module_range;
    uintptr_t module_bias; /* An address in memory, less the same address in the file. */
} sc_segment;

/* Returns whether to go on. */
typedef bool sc_segment_visitor(void *context, const sc_segment *segment);

/* Visits each segment of each loaded module, a module at a time.
 *
 * Threads: Any. It takes none of the loader's locks.
 * Signals: Safe.
 * Failure: SC_NO_MEMORY or SC_TRUNCATED if a module was missed. The others have been visited. */
sc_status sc_visit_modules(sc_segment_visitor *visit, void *context);

/* Returns the kernel's id of the calling thread, as gettid does where libc has it.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None. */
uint64_t sc_os_thread_id(void);

SC_END_DECLS

#endif
