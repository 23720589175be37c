/* What differs between libcs in how a process ends. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/cpu.h"
#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <unistd.h>

/* On the first stack, the auxiliary vector follows the environment's array, and after that come the
 * bytes that AT_RANDOM points to. An array that setenv has moved is far from them. */
struct sci_span sci_os_first_environment(void)
{
    enum { MOST_ARGUMENT_BYTES = 6 << 20 };
    struct sci_span span = {(uintptr_t)environ, sci_auxiliary_value(AT_RANDOM)};
    return span.end - span.start <= MOST_ARGUMENT_BYTES ? span : (struct sci_span){0};
}

/* exit runs the calling thread's C++ thread_local destructors first. glibc has had the call that
 * registers one since 2.18, and musl has none. */
bool sci_os_watch_start_of_exit(void (*callback)(void *unused))
{
    typedef int registrar(void (*destructor)(void *), void *object, const void *in_module);
    static const char in_this_module;
    registrar *add = (registrar *)sci_os_next_function("__cxa_thread_atexit_impl");
    return add && sci_os_thread_id() == sci_os_process_id() &&
           add(callback, NULL, &in_this_module) == 0;
}

/* glibc's fflush would wait for a thread that is reading a stream, which its exit does not. musl
 * does not let a handler call exit again. */
void sci_os_finish_exit(int status)
{
#ifdef __GLIBC__
    exit(status);
#else
    fflush(NULL);
    _exit(status);
#endif
}

/* Looks for a return address into abort just above the stack pointer, since only raise and its
 * callees lie between. That needs no unwind data, which musl lacks. abort never returns, so such an
 * address is not left over from an earlier call. */
bool sci_os_context_is_in_abort(const ucontext_t *context)
{
    enum { WORDS_ABOVE_ABORT = 64 };
    size_t size = 0;
    uintptr_t start = sci_start_symbol("abort", &size), word = sci_os_context_sp(context);
    for (size_t i = 0; start && i < WORDS_ABOVE_ABORT; i++, word += sizeof word) {
        if (word % SCI_PAGE_BYTES == 0 && !sci_os_page_is_readable(word))
            return false;
        if (sci_cpu_strip_signature(sci_peek(word)) - start - 1 < size)
            return true;
    }
    return false;
}

/* faccessat judges by the real user, and exec by the effective one. So a refusal counts only if
 * they are the same. */
bool sci_os_may_execute(const char *path)
{
    intptr_t result = SCI_LIBC_SYSCALL(faccessat, AT_FDCWD, path, X_OK);
    if (result == -EACCES)
        return SCI_LIBC_SYSCALL(getuid, 0) != SCI_LIBC_SYSCALL(geteuid, 0);
    return result != -ENOENT && result != -ENOTDIR && result != -ENAMETOOLONG;
}
