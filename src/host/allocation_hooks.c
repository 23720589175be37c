/* The work of the malloc family's interposers.
 *
 * The real allocator is called inside the re-entry guard too. So its own calls of malloc are not
 * reported, and the world is never stopped between a change to the heap and the hook that tells of
 * it. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "base/bytes.h"
#include "host/signals.h"
#include "platform/linux/libc/allocator.h"
#include "unwind/unwind.h"
#include "unwind/walk.h"

#include <sancommon/hooks.h>

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>
#include <unistd.h>

/* One call of the family. No flag has a word to itself: it would replace the low byte of a stale
 * pointer on the stack, which might then lead to a leaked block and hide it. */
struct sci_hooked_call {
    struct sci_thread *self;
    const struct sci_hooked_call *outer; /* The one that a hook, or a handler, has interrupted. */
    bool has_guard;                      /* False if the thread was inside it already. */
    bool is_reported;                    /* Its new block is for the runtime to see. */
    bool is_from_interposer;             /* The interposer made no tail call. */
    sc_allocator allocator;

    struct sci_frame caller; /* The program's frame, or else the interposer's. */

    int *errno_location;
    int errno_for_program;
};

/* Its caller is never inlined. `caller` is the interposer's return address. */
SCI_INLINE void begin_hooked_call(struct sci_hooked_call *call, sc_allocator allocator,
                                  void *caller)
{
    call->allocator = allocator;
    struct sci_thread *self = call->self = sci_thread_self();
    call->errno_location = &errno;
    call->errno_for_program = *call->errno_location;
    call->caller = sci_caller_frame();
    call->is_from_interposer = call->caller.pc != sci_cpu_strip_signature((uintptr_t)caller);
    call->has_guard = call->is_reported = self && sci_guard_enter(sci_guard_of(self));
    if (SCI_UNLIKELY(!self))
        return;
    call->outer = sci_host_of(self)->hooked_call;
    sci_host_of(self)->hooked_call = call;
    /* This is where the threads that libc makes for itself are first met. */
    sci_prepare_thread(self, NULL);
}

SCI_INLINE void end_hooked_call(const struct sci_hooked_call *call)
{
    if (SCI_LIKELY(call->self))
        sci_host_of(call->self)->hooked_call = call->outer;
    if (SCI_LIKELY(call->has_guard))
        sci_guard_leave(sci_guard_of(call->self));
    *call->errno_location = call->errno_for_program;
}

static const struct sci_hooked_call *current_hooked_call(void)
{
    struct sci_thread *self = sci_thread_self();
    return self ? sci_host_of(self)->hooked_call : NULL;
}

sc_allocator sc_hook_allocator(void)
{
    const struct sci_hooked_call *call = current_hooked_call();
    return call ? call->allocator : SC_BY_NO_ALLOCATOR;
}

const char *sc_allocator_name(sc_allocator allocator)
{
    static const char *const names[] = {
        [SC_BY_NO_ALLOCATOR] = "",
        [SC_BY_MALLOC] = "malloc",
        [SC_BY_CALLOC] = "calloc",
        [SC_BY_REALLOC] = "realloc",
        [SC_BY_MEMALIGN] = "memalign",
        [SC_BY_POSIX_MEMALIGN] = "posix_memalign",
        [SC_BY_ALIGNED_ALLOC] = "aligned_alloc",
        [SC_BY_VALLOC] = "valloc",
        [SC_BY_PVALLOC] = "pvalloc",
    };
    return (size_t)allocator < SCI_COUNT(names) ? names[allocator] : "";
}

sc_stack_id sc_hook_capture(sc_depot *depot)
{
    const struct sci_hooked_call *call = current_hooked_call();
    return call ? sci_depot_capture_from(depot, &call->caller, call->is_from_interposer)
                : SC_STACK_NONE;
}

/* Only the real allocator may change what the program finds in errno. */
#define CALL_REAL(call, statement)                           \
    do {                                                     \
        *(call)->errno_location = (call)->errno_for_program; \
        statement;                                           \
        (call)->errno_for_program = *(call)->errno_location; \
    } while (0)

/* A size of 0 stays so, since realloc then frees. One that would overflow fails anyway. */
static size_t padded_size(const sc_allocation_hooks *hooks, const struct sci_hooked_call *call,
                          size_t size)
{
    bool is_padded = call->is_reported && size > 0 && size <= PTRDIFF_MAX;
    return is_padded ? size + hooks->padding_bytes : size;
}

/* An allocator may set itself up in its first call, with no lock: glibc's counts on pthread_create
 * to allocate before there is a second thread. So that call is made when the program would have
 * made it, even if the runtime supplies the block. */
static void start_real_allocator(void)
{
    static _Atomic bool has_started;
    if (SCI_LIKELY(has_started))
        return;
    SC_REAL(free)(SC_REAL(malloc)(1));
    has_started = true;
}

SCI_INLINE void *ask_runtime(const sc_allocation_hooks *hooks, const struct sci_hooked_call *call,
                             size_t alignment, size_t size, size_t old_size)
{
    bool is_power_of_two = alignment && !(alignment & (alignment - 1));
    if (!hooks->supply || !call->is_reported || !is_power_of_two)
        return NULL;
    start_real_allocator();
    return hooks->supply(size, alignment, old_size);
}

SCI_INLINE void report_block(const sc_allocation_hooks *hooks, const struct sci_hooked_call *call,
                             void *block, size_t size)
{
    if (block && call->is_reported && hooks->allocated)
        hooks->allocated(block, size);
}

SCI_INLINE void *allocate_really(sc_allocator allocator, size_t alignment, size_t size)
{
    switch (allocator) {
    case SC_BY_MALLOC:
        return SC_REAL(malloc)(size);
    case SC_BY_CALLOC:
        return SC_REAL(calloc)(1, size);
    case SC_BY_MEMALIGN:
        return SC_REAL(memalign)(alignment, size);
    case SC_BY_ALIGNED_ALLOC:
        return SC_REAL(aligned_alloc)(alignment, size);
    case SC_BY_VALLOC:
        return SC_REAL(valloc)(size);
    default:
        return SC_INTERNAL_REAL(void *(*)(size_t), "pvalloc")(size);
    }
}

SCI_NOINLINE void *sc_internal_allocate(const sc_allocation_hooks *hooks, sc_allocator allocator,
                                        size_t alignment, size_t size, void *caller)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, allocator, caller);
    size_t usable = size;
    if (allocator == SC_BY_VALLOC || allocator == SC_BY_PVALLOC)
        alignment = (size_t)getpagesize();
    /* The caller of pvalloc may use the rest of the last page. */
    if (allocator == SC_BY_PVALLOC && size <= PTRDIFF_MAX)
        usable = sci_align_up(size, alignment);
    void *block = ask_runtime(hooks, &call, alignment, usable, 0);
    if (!block)
        CALL_REAL(&call,
                  block = allocate_really(allocator, alignment, padded_size(hooks, &call, size)));
    report_block(hooks, &call, block, size);
    end_hooked_call(&call);
    return block;
}

SCI_NOINLINE int sc_internal_posix_memalign(const sc_allocation_hooks *hooks, void **block,
                                            size_t alignment, size_t size, void *caller)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, SC_BY_POSIX_MEMALIGN, caller);
    int error = 0;
    void *supplied =
        alignment >= sizeof(void *) ? ask_runtime(hooks, &call, alignment, size, 0) : NULL;
    if (supplied)
        *block = supplied;
    else
        CALL_REAL(&call, error = SC_REAL(posix_memalign)(block, alignment,
                                                         padded_size(hooks, &call, size)));
    if (!error)
        report_block(hooks, &call, *block, size);
    end_hooked_call(&call);
    return error;
}

SCI_INLINE bool was_supplied(const sc_allocation_hooks *hooks, void *block, size_t *size)
{
    return hooks->take_back && hooks->size_of && hooks->size_of(block, size);
}

/* A free is reported even from inside the guard, or the runtime would keep a stale record. */
SCI_NOINLINE void sc_internal_free(const sc_allocation_hooks *hooks, void *block, void *caller)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, SC_BY_NO_ALLOCATOR, caller);
    size_t size;
    bool is_supplied = was_supplied(hooks, block, &size);
    if (hooks->freeing)
        hooks->freeing(block, NULL);
    if (is_supplied)
        hooks->take_back(block);
    else
        CALL_REAL(&call, SC_REAL(free)(block));
    end_hooked_call(&call);
}

static bool holds_only_zeros(const char *bytes, size_t size)
{
    return bytes[0] == 0 && sci_compare(bytes, bytes + 1, size - 1) == 0;
}

/* A page that has never been written takes no memory, even once it is read. So this writes no page
 * of zeros over another. The real allocator's memory may hold anything. */
static void copy_sparsely(char *to, const char *from, size_t size)
{
    for (size_t at = 0, step; at < size; at += step) {
        step = SCI_MIN(size - at, SCI_PAGE_BYTES - (uintptr_t)(to + at) % SCI_PAGE_BYTES);
        if (!holds_only_zeros(from + at, step) || !holds_only_zeros(to + at, step))
            sci_copy(to + at, from + at, step);
    }
}

/* As glibc's does, it frees the block for a size of 0. */
SCI_INLINE void *move_supplied_block(const sc_allocation_hooks *hooks, struct sci_hooked_call *call,
                                     void *block, size_t old_size, size_t size)
{
    void *moved = size ? ask_runtime(hooks, call, 1, size, old_size) : NULL;
    if (!moved && size)
        CALL_REAL(call, moved = SC_REAL(malloc)(padded_size(hooks, call, size)));
    if (moved)
        copy_sparsely(moved, block, SCI_MIN(size, old_size));
    if (moved || size == 0)
        hooks->take_back(block);
    return moved;
}

SCI_NOINLINE void *sc_internal_reallocate(const sc_allocation_hooks *hooks, void *block,
                                          size_t size, bool is_wanted, void *caller)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, SC_BY_REALLOC, caller);
    call.is_reported = call.is_reported && is_wanted;
    uint64_t note[SC_HOOK_NOTE_BYTES / sizeof(uint64_t)];
    size_t old_size = 0;
    bool may_know = sc_internal_may_know(hooks, block);
    bool is_supplied = may_know && was_supplied(hooks, block, &old_size);
    bool was_known = may_know && hooks->freeing && hooks->freeing(block, note);

    void *moved = block ? NULL : ask_runtime(hooks, &call, 1, size, 0);
    if (is_supplied)
        moved = move_supplied_block(hooks, &call, block, old_size, size);
    else if (!moved)
        CALL_REAL(&call, moved = SC_REAL(realloc)(block, padded_size(hooks, &call, size)));

    if (!moved && size > 0 && was_known && hooks->not_freed)
        hooks->not_freed(block, note);
    report_block(hooks, &call, moved, size);
    end_hooked_call(&call);
    return moved;
}

SCI_NOINLINE size_t sc_internal_usable_size(const sc_allocation_hooks *hooks, void *block,
                                            void *caller)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, SC_BY_NO_ALLOCATOR, caller);
    size_t size = 0;
    if (!hooks->size_of(block, &size))
        size = SC_REAL(malloc_usable_size)(block);
    end_hooked_call(&call);
    return size;
}

/* ---- Calls that would go round the hooks ---- */

#define RIVAL_NEW_CAUSE "operator new has a heap of its own, and does not call malloc"

/* No code that was loaded at start calls it, but a module that is opened may. */
static _Atomic bool has_idle_rival_new;

SCI_NOINLINE static void tell_runtime(void (*hook)(const char *cause), const char *cause)
{
    struct sci_hooked_call call;
    begin_hooked_call(&call, SC_BY_NO_ALLOCATOR, NULL);
    if (hook)
        hook(cause);
    end_hooked_call(&call);
}

/* An earlier constructor than ours may open a module, so dlopen calls this too. */
static bool follows_lookups_in_libc(void)
{
    enum { NOT_TRIED, UNDER_WAY, FOLLOWS, CANNOT_FOLLOW };
    static _Atomic uint32_t state;
    if (atomic_compare_exchange_strong(&state, &(uint32_t){NOT_TRIED}, UNDER_WAY))
        state = sci_os_redirect_libc_allocator() ? FOLLOWS : CANNOT_FOLLOW;
    return state == FOLLOWS;
}

static void watch_opening(const sc_allocation_hooks *hooks, int flags)
{
    if (has_idle_rival_new)
        tell_runtime(hooks->rivalled, RIVAL_NEW_CAUSE);
    if (!follows_lookups_in_libc() && sci_os_binds_deeply(flags))
        tell_runtime(hooks->bypassed,
                     "a module was opened with RTLD_DEEPBIND, and calls libc's allocator directly");
}

sc_internal_opener *sc_internal_before_dlopen(const sc_allocation_hooks *hooks, int flags)
{
    watch_opening(hooks, flags);
    return SC_INTERNAL_REAL(sc_internal_opener *, "dlopen");
}

sc_internal_space_opener *sc_internal_before_dlmopen(const sc_allocation_hooks *hooks, long space,
                                                     int flags)
{
    enum { BASE_NAME_SPACE = 0 }; /* LM_ID_BASE, which musl lacks. */
    if (space == BASE_NAME_SPACE)
        watch_opening(hooks, flags);
    else
        tell_runtime(hooks->rivalled, "dlmopen gave a module a libc and a heap of its own");
    return SC_INTERNAL_REAL(sc_internal_space_opener *, "dlmopen");
}

void sc_internal_look_for_other_allocator(const sc_allocation_hooks *hooks)
{
    follows_lookups_in_libc();
    struct sci_other_allocators others = sci_os_find_other_allocators();
    has_idle_rival_new = others.new_avoids_malloc && !others.uses_new;
    if (others.new_avoids_malloc && others.uses_new)
        tell_runtime(hooks->rivalled, RIVAL_NEW_CAUSE);
    if (others.allocates_directly)
        tell_runtime(hooks->rivalled, "the program calls its allocator by other names than malloc");
    if (others.frees_directly)
        tell_runtime(hooks->bypassed, "the program calls its allocator by other names than free");
    if (others.has_own_malloc)
        tell_runtime(hooks->bypassed, "the program has its own malloc");
}
