/* Finds the calling thread's stack without glibc's pthread_getattr_np, which locks and allocates.
 *
 * In glibc a pthread_t is the address of the thread's descriptor, which is at the top of the block
 * that holds the stack. It records the block's start, size and guard size in a row, at an offset
 * that varies with the version, so they are recognized by their values.
 * musl's pthread_getattr_np neither locks nor allocates. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/syscall.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/resource.h>

/* With no limit the kernel keeps other mappings much further away than this. */
enum { UNLIMITED_MAIN_STACK_BYTES = 128 << 20 };

#ifdef __GLIBC__
/* The search ends after the fields and before the descriptor does. */
enum { DESCRIPTOR_SEARCH_WORDS = 224 };

/* On AArch64 all static TLS lies above the descriptor, and a sanitizer may have megabytes of it.
 * Only whole pages are unlikely enough to be believed that far. */
static uintptr_t most_bytes_above_descriptor(uintptr_t start, uintptr_t end)
{
    return (start | end) % SCI_PAGE_BYTES == 0 ? 64 << 20 : 64 << 10;
}

static void find_created_stack(struct sci_os_thread *thread)
{
    uintptr_t descriptor = (uintptr_t)thread->handle, size_bytes = 0, guard_bytes = 0;
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    const _Atomic uintptr_t *words = (const _Atomic uintptr_t *)descriptor;
    /* Each round tries the last three words as the start, the size and the guard size. */
    for (size_t i = 0; i < DESCRIPTOR_SEARCH_WORDS; i++) {
        uintptr_t start = size_bytes;
        size_bytes = guard_bytes;
        /* Relaxed: other threads write some of the words, but not the three that match. */
        guard_bytes = atomic_load_explicit(&words[i], memory_order_relaxed);
        uintptr_t end = start + size_bytes;
        /* Two pointers can add up to a likely end by chance, in a program at low addresses. */
        bool is_confirmed = (start < frame && frame < descriptor) ||
                            (start % SCI_PAGE_BYTES == 0 && guard_bytes != 0);
        if (is_confirmed && start >= SCI_PAGE_BYTES && start < descriptor && end > descriptor &&
            end - descriptor <= most_bytes_above_descriptor(start, end) &&
            guard_bytes % SCI_PAGE_BYTES == 0 && guard_bytes < descriptor - start) {
            thread->stack_low = start + guard_bytes;
            thread->stack_high = end;
            return;
        }
    }
}
#else
static void find_created_stack(struct sci_os_thread *thread)
{
    pthread_attr_t attributes;
    void *low;
    size_t size_bytes;
    int saved_errno = errno;
    bool found = pthread_getattr_np(pthread_self(), &attributes) == 0 &&
                 pthread_attr_getstack(&attributes, &low, &size_bytes) == 0;
    errno = saved_errno;
    /* For the first thread it gives only what is mapped so far, up to the auxiliary vector. */
    uintptr_t first_stack = getauxval(AT_RANDOM);
    if (!found || (uintptr_t)low + size_bytes + SCI_PAGE_BYTES - first_stack <= 2 * SCI_PAGE_BYTES)
        return;
    thread->stack_low = (uintptr_t)low;
    thread->stack_high = (uintptr_t)low + size_bytes;
}
#endif

/* The kernel puts the program's path at the very top, and lets the stack grow to its limit. */
static void find_main_stack(struct sci_os_thread *thread)
{
    int saved_errno = errno;
    const char *path = (const char *)getauxval(AT_EXECFN);
    struct rlimit limit;
    if (path && getrlimit(RLIMIT_STACK, &limit) == 0) {
        while (*path) /* Not strlen, which the embedding runtime may interpose. */
            path++;
        uintptr_t top = ((uintptr_t)path | (SCI_PAGE_BYTES - 1)) + 1;
        bool is_limited = limit.rlim_cur < top / 2;
        thread->stack_low =
            top - (is_limited ? (uintptr_t)limit.rlim_cur : (uintptr_t)UNLIMITED_MAIN_STACK_BYTES);
        thread->stack_high = top;
    }
    errno = saved_errno;
}

void sci_os_describe_thread(struct sci_os_thread *thread)
{
    /* In a vfork child, the thread leads another process if it leads any. */
    sci_os_id id = sci_os_lasting_thread_id();
    bool is_main = id == sci_os_process_id() ||
                   (id != (sci_os_id)SCI_SYSCALL(gettid, 0) && SCI_SYSCALL(tgkill, id, id, 0) == 0);
    *thread = (struct sci_os_thread){.handle = (uintptr_t)pthread_self(), .is_main = is_main};
    if (thread->is_main)
        find_main_stack(thread);
    /* The main thread of a forked child may be on the stack of an ordinary one. */
    uintptr_t frame = (uintptr_t)__builtin_frame_address(0);
    if (frame < thread->stack_low || frame >= thread->stack_high)
        find_created_stack(thread);
}
