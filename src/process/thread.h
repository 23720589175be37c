/* What the library keeps for each thread.
 * States stay mapped while the library is loaded. One passes to a new thread only when its OS
 * thread is gone, so it is intact in the last destructor and after it. */
#ifndef SCI_PROCESS_THREAD_H
#define SCI_PROCESS_THREAD_H

#include "base/memory.h"
#include "platform/os.h"

/* Names one thread for the life of the process, across fork too. Never 0. */
typedef uint64_t sci_thread_serial;

/* A lock of the library's own that the thread holds, or is about to try. See process/lock.h. */
struct sci_lock_record {
    const struct sci_lock *lock; /* The record counts only while this is set. */
    uint32_t rank;
    uint32_t id; /* 0 unless the lock covers user code. */
};

/* Locks that nest deeper than this work, but go unrecorded. */
enum { SCI_MAX_LOCK_RECORDS = 32 };

struct sci_thread_locks {
    uint32_t count;
    bool has_stopped_world;
    void (*_Atomic deferred)(void);
    /* While it waits: the lock's address, and its owner. Other threads read these. */
    _Atomic uintptr_t awaited;
    _Atomic sci_thread_serial awaited_owner;
    struct sci_lock_record records[SCI_MAX_LOCK_RECORDS];
};

/* Room for what each component keeps per thread, zeroed for each new thread. The component lays a
 * struct of its own over its part, with SCI_DEFINE_THREAD_PART. What a runtime needs on every event
 * comes first. */
struct sci_thread_parts {
    uint64_t guard[1];
    uint64_t unwind[8];
    uint64_t registry[8];
    uint64_t output[3];
    uint64_t host[24];
    uint64_t mutex[834];
};

/* Defines `type *function(struct sci_thread *)`, which returns a thread's part. */
#define SCI_DEFINE_THREAD_PART(part, type, function)                                             \
    SCI_INLINE __typeof__(type) *function(struct sci_thread *thread)                             \
    {                                                                                            \
        _Static_assert(sizeof(type) <= sizeof thread->parts.part, "enlarge the " #part " part"); \
        return (void *)thread->parts.part;                                                       \
    }

/* State that is too large for a part, and that many threads never need. */
enum sci_thread_mapping {
    SCI_MAPPING_DEPOT,
    SCI_MAPPING_UNWIND,
    SCI_MAPPING_SIGNAL_STACK,
    SCI_THREAD_MAPPING_COUNT
};

struct sci_thread {
    _Atomic sci_thread_serial serial;
    _Atomic sci_os_id os_id;
    _Atomic uint64_t start_time; /* Not 0 once the thread's destructors are running. */
    struct sci_thread *next;

    uint32_t fork_depth;         /* Its sc_fork_before calls that are still open. */
    uint32_t depth_of_fork_lock; /* The one of them that took the lock, or 0. See fork.c. */

    void *_Atomic mappings[SCI_THREAD_MAPPING_COUNT]; /* See sci_thread_map. */
    size_t mapping_bytes[SCI_THREAD_MAPPING_COUNT];
    void *_Atomic heap_lanes; /* They pass on too, but heap profiles own them. */
    struct sci_thread_locks locks;
    struct sci_thread_parts parts;
};

/* Without TLS: the states that were last found, by OS id. Only a hint. */
enum { SCI_THREAD_CACHE_SLOTS = SCI_HAS_QUICK_THREAD_ID ? 1024 : 1 };
extern SCI_HIDDEN _Atomic(struct sci_thread *) sci_thread_cache[SCI_THREAD_CACHE_SLOTS];

/* Returns the calling thread's state if that takes no call, or else NULL. */
SCI_INLINE struct sci_thread *sci_thread_cached(void)
{
    if (!SCI_HAS_QUICK_THREAD_ID)
        return sci_tls_get();
    sci_os_id id = sci_os_quick_thread_id();
    /* Acquire: pairs with the store in sci_thread_find. The state's members are then read in the
     * order, and for the reasons, that is_own_thread_state gives. */
    struct sci_thread *state =
        atomic_load_explicit(&sci_thread_cache[id % SCI_THREAD_CACHE_SLOTS], memory_order_acquire);
    return SCI_LIKELY(id && state &&
                      !atomic_load_explicit(&state->start_time, memory_order_acquire) &&
                      atomic_load_explicit(&state->os_id, memory_order_relaxed) == id)
               ? state
               : NULL;
}

struct sci_thread *sci_thread_find(void);

/* Returns the calling thread's state, or NULL if memory runs out. Lock-free. */
SCI_INLINE struct sci_thread *sci_thread_self(void)
{
    struct sci_thread *self = sci_thread_cached();
    return SCI_LIKELY(self) ? self : sci_thread_find();
}

/* The same, but returns NULL rather than give the thread a state. */
struct sci_thread *sci_thread_peek(void);

/* Returns the state of the thread with this serial, or NULL. It searches. */
struct sci_thread *sci_thread_with_serial(sci_thread_serial serial);

/* True from the thread's sc_fork_before to its sc_fork_after call. `self` may be NULL. */
static inline bool sci_thread_is_forking(const struct sci_thread *self)
{
    return self && self->fork_depth > 0;
}

/* Returns the calling thread's mapping, which is zeroed when it is first made, or NULL if memory
 * runs out. It passes to the next thread as this one left it. Lock-free. */
SCI_INLINE void *sci_thread_map(struct sci_thread *self, enum sci_thread_mapping which,
                                size_t size_bytes)
{
    /* Acquire: pairs with the exchange in sci_map_and_publish. */
    void *mapping = atomic_load_explicit(&self->mappings[which], memory_order_acquire);
    if (SCI_LIKELY(mapping))
        return mapping;
    self->mapping_bytes[which] = size_bytes;
    return sci_map_and_publish(&self->mappings[which], size_bytes);
}

/* Keep a thread's signal handlers out of memory that passes on from thread to thread. The first
 * returns false in a handler that has interrupted its use. `user` holds a serial rather than a
 * flag, since an earlier thread may have left it set. */
SCI_INLINE bool sci_try_mark_in_use(sci_thread_serial *user, const struct sci_thread *self)
{
    /* Relaxed: only this thread has changed its serial. */
    sci_thread_serial serial = atomic_load_explicit(&self->serial, memory_order_relaxed);
    if (SCI_UNLIKELY(*user == serial))
        return false;
    *user = serial;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

SCI_INLINE void sci_unmark_in_use(sci_thread_serial *user)
{
    atomic_signal_fence(memory_order_seq_cst);
    *user = 0;
}

/* True if the thread that had `thread` under `serial` runs no more code. Costs a system call. */
bool sci_thread_is_gone(const struct sci_thread *thread, sci_thread_serial serial);

/* The same without the state, which it searches for. Slow. */
bool sci_thread_serial_is_gone(sci_thread_serial serial);

/* For the child of a fork: frees every state but `survivor`, which may be NULL. */
void sci_thread_forget_others(struct sci_thread *survivor, sci_os_id new_id);

/* For an unload: unmaps every state, with its mappings. */
void sci_thread_unmap_all(void);

/* The thread that forked this process. It has a new OS id, but its state is on the old chain. */
extern SCI_HIDDEN _Atomic(struct sci_thread *) sci_fork_survivor;

#endif
