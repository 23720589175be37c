/* The interposers of the malloc family and of thread creation, written once. Needs a dynamically
 * linked libc. Write each macro once, outside any function.
 *
 *     static const sc_allocation_hooks hooks = {.allocated = note_block, .freeing = forget_block};
 *     SC_DEFINE_ALLOCATION_HOOKS(hooks)
 *     SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
 */
#ifndef SANCOMMON_HOOKS_H
#define SANCOMMON_HOOKS_H

#include "jit.h"
#include "real.h"
#include "thread_wrapper.h"
#include "unwind.h"

SC_BEGIN_DECLS

enum { SC_HOOK_NOTE_BYTES = 256 };

/* Any member may be left out. The hooks need not keep errno. They run inside the re-entry guard of
 * guard.h, so what they allocate themselves is not reported. A realloc is a free and an allocation.
 */
typedef struct sc_allocation_hooks {
    /* Called with each new block. */
    void (*allocated)(void *block, size_t size);
    /* Called before a block is freed, since another thread may get its address at once. It returns
     * whether it knew the block. `note` is NULL, or in a realloc has room for SC_HOOK_NOTE_BYTES.
     */
    bool (*freeing)(void *block, void *note);
    /* Undoes a `freeing` that returned true, when the realloc has failed. */
    void (*not_freed)(void *block, const void *note);
    /* Gives the size of a block that the runtime knows, for malloc_usable_size. */
    bool (*size_of)(void *block, size_t *size);
    /* Says, in a few words, that from now on some calls may go round the hooks. Those of a module
     * opened with RTLD_DEEPBIND, and those through dlsym on libc, do not, if libc's allocator is
     * the real one. */
    void (*bypassed)(const char *cause);
    /* Says that the program also gets blocks that the hooks never see, as from an operator new
     * with a heap of its own. Those that the hooks do see still come back through them. */
    void (*rivalled)(const char *cause);
    /* Asked of the real allocator on top of each size. */
    size_t padding_bytes;

    /* For a runtime that samples. These two are inlined, may run outside the guard, and must keep
     * errno. If one returns false, the call goes straight to the real allocator. */
    bool (*wants)(size_t size);
    bool (*may_know)(void *block);

    /* For a runtime with blocks of its own, which are those that `size_of` knows. The first returns
     * zeroed memory, or NULL to leave the request to the real allocator. `alignment` is a power of
     * two, and `old_size` is 0 unless it is for a realloc. The second frees such a block. */
    void *(*supply)(size_t size, size_t alignment, size_t old_size);
    void (*take_back)(void *block);
} sc_allocation_hooks;

/* In an allocation hook, stores the stack from the caller of malloc or free outwards.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: Returns SC_STACK_NONE outside a hook, or if the depot refuses the stack. */
sc_stack_id sc_hook_capture(sc_depot *depot);

typedef enum sc_allocator {
    SC_BY_NO_ALLOCATOR,
    SC_BY_MALLOC,
    SC_BY_CALLOC,
    SC_BY_REALLOC,
    SC_BY_MEMALIGN,
    SC_BY_POSIX_MEMALIGN,
    SC_BY_ALIGNED_ALLOC,
    SC_BY_VALLOC,
    SC_BY_PVALLOC
} sc_allocator;

/* In an allocation hook, the first says which function the program called, since that has no frame
 * in the stack. The second gives such a function's name, as a suppression would spell it.
 *
 * Threads: Any. Take no lock.
 * Signals: Safe.
 * Failure: SC_BY_NO_ALLOCATOR in a free or outside a hook. Its name is empty. */
sc_allocator sc_hook_allocator(void);
const char *sc_allocator_name(sc_allocator allocator);

// clang-format off

/* Defines the malloc family, and dlopen and dlmopen, which it only watches. `hooks` names a static
 * constant. */
#define SC_DEFINE_ALLOCATION_HOOKS(hooks)                                                          \
    SC_INTERNAL_ALLOCATOR(hooks, malloc, MALLOC, (size_t size), (size), 1)                         \
    SC_INTERNAL_ALLOCATOR(hooks, valloc, VALLOC, (size_t size), (size), 0)                         \
    SC_INTERNAL_ALLOCATOR(hooks, pvalloc, PVALLOC, (size_t size), (size), 0)                       \
    SC_INTERNAL_ALLOCATOR(hooks, memalign, MEMALIGN, (size_t alignment, size_t size),              \
        (alignment, size), alignment)                                                              \
    SC_INTERNAL_ALLOCATOR(hooks, aligned_alloc, ALIGNED_ALLOC, (size_t alignment, size_t size),    \
        (alignment, size), alignment)                                                              \
    SC_INTERNAL_SHORTCUT(void *, calloc, (size_t count, size_t size), (count, size))               \
    SC_INTERNAL_INTERPOSER(void *, calloc, (size_t count, size_t size))                            \
    {                                                                                              \
        size_t total;                                                                              \
        if (__builtin_mul_overflow(count, size, &total) || !sc_internal_wants(&(hooks), total))    \
            return SC_INTERNAL_TAKE_SHORTCUT(calloc)(count, size);                                 \
        return sc_internal_allocate(&(hooks), SC_BY_CALLOC, 1, total, SC_INTERNAL_CALLER);         \
    }                                                                                              \
    SC_INTERNAL_SHORTCUT(void *, realloc, (void *block, size_t size), (block, size))               \
    SC_INTERNAL_INTERPOSER(void *, realloc, (void *block, size_t size))                            \
    {                                                                                              \
        bool is_wanted = sc_internal_wants(&(hooks), size);                                        \
        if (!is_wanted && !sc_internal_may_know(&(hooks), block))                                  \
            return SC_INTERNAL_TAKE_SHORTCUT(realloc)(block, size);                                \
        return sc_internal_reallocate(&(hooks), block, size, is_wanted, SC_INTERNAL_CALLER);       \
    }                                                                                              \
    SC_INTERNAL_SHORTCUT_WITH(, void, free, (void *block), (block))                                \
    SC_INTERNAL_INTERPOSER(void, free, (void *block))                                              \
    {                                                                                              \
        if (sc_internal_may_know(&(hooks), block))                                                 \
            sc_internal_free(&(hooks), block, SC_INTERNAL_CALLER);                                 \
        else                                                                                       \
            SC_INTERNAL_TAKE_SHORTCUT(free)(block);                                                \
    }                                                                                              \
    SC_INTERNAL_FORWARD(int, posix_memalign, (void **block, size_t alignment, size_t size),        \
        sc_internal_wants(&(hooks), size)                                                          \
            ? sc_internal_posix_memalign(&(hooks), block, alignment, size, SC_INTERNAL_CALLER)     \
            : SC_INTERNAL_HIDDEN_BY(posix_memalign)(block, alignment, size))                       \
    SC_INTERNAL_FORWARD(size_t, malloc_usable_size, (void *block),                                 \
        (hooks).size_of && sc_internal_may_know(&(hooks), block)                                   \
            ? sc_internal_usable_size(&(hooks), block, SC_INTERNAL_CALLER)                         \
            : SC_INTERNAL_HIDDEN_BY(malloc_usable_size)(block))                                    \
    /* These search the paths of the module that they return to, so they must make tail calls. */  \
    SC_INTERNAL_INTERPOSER(SC_INTERNAL_MAKES_TAIL_CALLS void *, dlopen,                            \
        (const char *path, int flags))                                                             \
    {                                                                                              \
        sc_internal_opener *open_module = sc_internal_before_dlopen(&(hooks), flags);              \
        SC_INTERNAL_TAIL_CALL return open_module(path, flags);                                     \
    }                                                                                              \
    SC_INTERNAL_INTERPOSER(SC_INTERNAL_MAKES_TAIL_CALLS void *, dlmopen,                           \
        (long space, const char *path, int flags))                                                 \
    {                                                                                              \
        sc_internal_space_opener *open_module = sc_internal_before_dlmopen(&(hooks), space, flags);\
        SC_INTERNAL_TAIL_CALL return open_module(space, path, flags);                              \
    }                                                                                              \
    __attribute__((__constructor__)) static void sc_internal_start_allocation_hooks(void)          \
    {                                                                                              \
        sc_internal_look_for_other_allocator(&(hooks));                                            \
    }

/* Defines mmap, so that the private memory which the program maps with it is among the roots of
 * world.h. Anonymous memory that the allocator maps, or the runtime inside the re-entry guard, is
 * not. Nor is any that the thread hooks or the signal wrappers have seen given as a stack.
 * The rest is marked with MADV_RANDOM. So this also defines madvise and posix_madvise, to ignore
 * that hint, MADV_NORMAL and MADV_SEQUENTIAL. */
#define SC_DEFINE_MAPPING_HOOKS                                                                    \
    SC_INTERNAL_MAPPER(mmap) SC_INTERNAL_MAPPER(mmap64)                                            \
    SC_INTERNAL_FORWARD(int, madvise, (void *address, size_t size, int advice),                    \
        sc_internal_madvise(address, size, advice))                                                \
    SC_INTERNAL_FORWARD(int, posix_madvise, (void *address, size_t size, int advice),              \
        sc_internal_posix_madvise(address, size, advice))

/* Defines the calls that create, join and detach threads, C11's too, and timer_create, whose
 * callbacks run on threads that libc makes. `registry` then knows the main thread, and each new one
 * from its first instruction. `depot` gets the stacks of their creation. Either may be NULL.
 * It also defines what glibc's pthread_atfork calls, so that the library's handlers come first, and
 * the runtime's outlast its destructors. */
#define SC_DEFINE_THREAD_HOOKS(registry, depot)                                                    \
    SC_INTERNAL_FORWARD(int, pthread_create,                                                       \
        (pthread_t *thread, const pthread_attr_t *how, void *(*routine)(void *), void *argument),  \
        sc_internal_pthread_create(registry, SC_INTERNAL_CREATION_STACK(depot), thread, how,       \
                                   routine, argument))                                             \
    SC_INTERNAL_FORWARD(int, thrd_create,                                                          \
        (pthread_t *thread, int (*routine)(void *), void *argument),                               \
        sc_internal_thrd_create(registry, SC_INTERNAL_CREATION_STACK(depot), thread, routine,      \
                                argument))                                                         \
    SC_INTERNAL_RELEASE(registry, join, pthread_join, (pthread_t thread, void **result),          \
        (thread, result))                                                                         \
    SC_INTERNAL_RELEASE(registry, join, pthread_tryjoin_np, (pthread_t thread, void **result),    \
        (thread, result))                                                                         \
    SC_INTERNAL_RELEASE(registry, join, pthread_timedjoin_np,                                     \
        (pthread_t thread, void **result, const void *limit), (thread, result, limit))            \
    SC_INTERNAL_RELEASE(registry, join, pthread_clockjoin_np,                                     \
        (pthread_t thread, void **result, int clock, const void *limit),                          \
        (thread, result, clock, limit))                                                           \
    SC_INTERNAL_RELEASE(registry, join, thrd_join, (pthread_t thread, int *result),               \
        (thread, result))                                                                         \
    SC_INTERNAL_RELEASE(registry, detach, pthread_detach, (pthread_t thread), (thread))           \
    SC_INTERNAL_RELEASE(registry, detach, thrd_detach, (pthread_t thread), (thread))              \
    SC_INTERNAL_FORWARD(int, timer_create, (int clock, void *event, void *timer),                 \
        sc_internal_timer_create(clock, event, timer))                                            \
    SC_INTERNAL_FORWARD(int, __register_atfork,                                                   \
        (sc_function *before, sc_function *in_parent, sc_function *in_child, void *module),       \
        sc_internal_register_atfork(before, in_parent, in_child, module))                         \
    __attribute__((__constructor__)) static void sc_internal_start_thread_hooks(void)             \
    {                                                                                             \
        sc_registry_self(registry);                                                               \
    }

/* NOLINTBEGIN(bugprone-macro-parentheses): `arguments` has its own. */
#define SC_INTERNAL_CALLER __builtin_return_address(0)
#define SC_INTERNAL_ALLOCATOR(hooks, name, allocator, parameters, arguments, alignment)            \
    SC_INTERNAL_SHORTCUT(void *, name, parameters, arguments)                                      \
    SC_INTERNAL_INTERPOSER(void *, name, parameters)                                               \
    {                                                                                              \
        if (!sc_internal_wants(&(hooks), size))                                                    \
            return SC_INTERNAL_TAKE_SHORTCUT(name) arguments;                                      \
        return sc_internal_allocate(&(hooks), SC_BY_##allocator, alignment, size,                  \
                                    SC_INTERNAL_CALLER);                                           \
    }

/* A pointer to the real function that is never NULL, so that a call which the runtime turns down
 * costs one jump. It starts at a function that looks the real one up. Relaxed, as in real.h. */
#define SC_INTERNAL_SHORTCUT(type, name, parameters, arguments)                                    \
    SC_INTERNAL_SHORTCUT_WITH(return, type, name, parameters, arguments)
#define SC_INTERNAL_SHORTCUT_WITH(maybe_return, type, name, parameters, arguments)                 \
    static type sc_internal_find_##name parameters;                                                \
    static __typeof__(&sc_internal_find_##name) sc_internal_shortcut_##name =                      \
        sc_internal_find_##name;                                                                   \
    static type sc_internal_find_##name parameters                                                 \
    {                                                                                              \
        __atomic_store_n(&sc_internal_shortcut_##name,                                             \
            (__typeof__(&sc_internal_find_##name))sc_real_function(#name), __ATOMIC_RELAXED);      \
        maybe_return SC_INTERNAL_TAKE_SHORTCUT(name) arguments;                                    \
    }
/* NOLINTEND(bugprone-macro-parentheses) */
#define SC_INTERNAL_TAKE_SHORTCUT(name)                                                            \
    __atomic_load_n(&sc_internal_shortcut_##name, __ATOMIC_RELAXED)

#define SC_INTERNAL_MAPPER(name)                                                                   \
    SC_INTERNAL_FORWARD(void *, name,                                                              \
        (void *address, size_t size, int protection, int flags, int fd, long offset),              \
        sc_internal_mmap(address, size, protection, flags, fd, offset, SC_INTERNAL_CALLER))

#define SC_INTERNAL_CREATION_STACK(depot) \
    (sc_internal_is_given(depot) ? sc_depot_capture(depot, 1) : SC_STACK_NONE)

/* Defines __register_frame and __deregister_frame, so that stacks pass through the code of a JIT that
 * gives them its unwind data. The compiler's runtime still gets each call. A semicolon follows it. */
#define SC_DEFINE_FRAME_REGISTRATION()                                                            \
    SC_INTERNAL_FRAME_HOOK(__register_frame, sc_jit_announce_frames)                              \
    SC_INTERNAL_FRAME_HOOK(__deregister_frame, sc_jit_withdraw_frames)                            \
    struct sc_internal_takes_a_semicolon

/* There is no real one in a program that has not loaded libgcc. */
#define SC_INTERNAL_FRAME_HOOK(name, call)                                                        \
    SC_INTERNAL_INTERPOSER(void, name, (void *eh_frame))                                          \
    {                                                                                             \
        void (*real)(void *) = SC_INTERNAL_HIDDEN_BY(name);                                       \
        (void)call(eh_frame);                                                                     \
        if (real)                                                                                 \
            real(eh_frame);                                                                       \
    }

/* The id is looked up first: once the call returns, a new thread may have the same handle. */
#define SC_INTERNAL_RELEASE(registry, verb, name, parameters, arguments)                          \
    SC_INTERNAL_INTERPOSER(int, name, parameters)                                                 \
    {                                                                                             \
        sc_thread_id id = sc_registry_find_user_id(registry, (uintptr_t)thread);                  \
        int error = SC_INTERNAL_CALL_HIDDEN(name, arguments);                                     \
        if (error == 0)                                                                           \
            sc_registry_##verb(registry, id);                                                     \
        return error;                                                                             \
    }

// clang-format on

/* Adds each live thread that the registry does not know, with no parent, and gives every live
 * thread the name that the kernel has for it, however that was set.
 *
 * Threads: Any.
 * Signals: Safe, as a change of the registry.
 * Failure: SC_UNSUPPORTED without /proc. SC_IO_ERROR. */
sc_status sc_registry_refresh(sc_registry *registry);

/* The rest serves the macros. */

#ifdef __clang__
#define SC_INTERNAL_MAKES_TAIL_CALLS
#define SC_INTERNAL_TAIL_CALL __attribute__((__musttail__))
#else
#define SC_INTERNAL_MAKES_TAIL_CALLS __attribute__((__optimize__("O2", "optimize-sibling-calls")))
#define SC_INTERNAL_TAIL_CALL
#endif

static inline bool sc_internal_wants(const sc_allocation_hooks *hooks, size_t size)
{
    return !hooks->wants || hooks->wants(size);
}

static inline bool sc_internal_may_know(const sc_allocation_hooks *hooks, void *block)
{
    return __builtin_expect(block != NULL, 1) &&
           (!hooks->may_know || __builtin_expect(hooks->may_know(block), 0));
}

static inline bool sc_internal_is_given(const sc_depot *depot)
{
    return depot != NULL;
}

/* `caller` is the interposer's return address. */
void *sc_internal_allocate(const sc_allocation_hooks *hooks, sc_allocator allocator,
                           size_t alignment, size_t size, void *caller);
int sc_internal_posix_memalign(const sc_allocation_hooks *hooks, void **block, size_t alignment,
                               size_t size, void *caller);
void *sc_internal_reallocate(const sc_allocation_hooks *hooks, void *block, size_t size,
                             bool is_wanted, void *caller);
void sc_internal_free(const sc_allocation_hooks *hooks, void *block, void *caller);
size_t sc_internal_usable_size(const sc_allocation_hooks *hooks, void *block, void *caller);
typedef void *sc_internal_opener(const char *path, int flags);
sc_internal_opener *sc_internal_before_dlopen(const sc_allocation_hooks *hooks, int flags);
typedef void *sc_internal_space_opener(long space, const char *path, int flags);
sc_internal_space_opener *sc_internal_before_dlmopen(const sc_allocation_hooks *hooks, long space,
                                                     int flags);
void sc_internal_look_for_other_allocator(const sc_allocation_hooks *hooks);
void *sc_internal_mmap(void *address, size_t size, int protection, int flags, int fd, long offset,
                       void *caller);
int sc_internal_madvise(void *address, size_t size, int advice);
int sc_internal_posix_madvise(void *address, size_t size, int advice);

int sc_internal_pthread_create(sc_registry *registry, sc_stack_id stack, pthread_t *thread,
                               const pthread_attr_t *attributes, void *(*routine)(void *),
                               void *argument);
int sc_internal_thrd_create(sc_registry *registry, sc_stack_id stack, pthread_t *thread,
                            int (*routine)(void *), void *argument);
int sc_internal_timer_create(int clock, void *event, void *timer);
int sc_internal_register_atfork(sc_function *before, sc_function *in_parent, sc_function *in_child,
                                void *module);

SC_END_DECLS

#endif
