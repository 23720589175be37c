/* Times the calls of the host layer that a runtime makes often, each beside what it would use
 * otherwise. A build with -DVARIANT times only the re-entry guard, and does so from a constructor,
 * so that it can be a preloaded object. */
#include "measure.h"

#include <sancommon/sancommon.h>

#include <dlfcn.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/uio.h>
#include <unistd.h>

#define TIMED __attribute__((noinline, aligned(64))) static void

enum { ROUNDS = 9 };

static volatile uintptr_t sink;

static double time_calls_ns(void (*call)(void), size_t count)
{
    double start = now_ns();
    for (size_t i = 0; i < count; i++)
        call();
    return (now_ns() - start) / (double)count;
}

static void compare(const char *what, void (*ours)(void), const char *peer_name, void (*peer)(void),
                    size_t count, double target)
{
    double our_ns[ROUNDS], peer_ns[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        our_ns[round] = time_calls_ns(ours, count);
        peer_ns[round] = time_calls_ns(peer, count);
    }
    print_cost(what, median(our_ns, ROUNDS), peer_name, median(peer_ns, ROUNDS), "ns", target);
}

TIMED guard_with_us(void)
{
    if (sc_guard_enter()) {
        sink = 1;
        sc_guard_leave();
    }
}

TIMED guard_with_flag(void)
{
    static _Thread_local volatile bool is_entered __attribute__((tls_model("initial-exec")));
    if (!is_entered) {
        is_entered = true;
        sink = 1;
        is_entered = false;
    }
}

#ifdef VARIANT

__attribute__((constructor)) static void time_guard(void)
{
    compare("re-entry guard, " VARIANT, guard_with_us, "a TLS flag", guard_with_flag, 2000000,
            TARGET);
}

int main(void)
{
}

#else

static sc_registry threads;
static sc_depot stacks;

SC_DEFINE_SIGNAL_WRAPPERS
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)

TIMED look_up_with_us(void)
{
    sink = (uintptr_t)sc_real_function("malloc");
}

TIMED look_up_with_dlsym(void)
{
    sink = (uintptr_t)dlsym(RTLD_NEXT, "malloc");
}

static char source[1 << 16], copy[sizeof source];
static size_t read_bytes;

TIMED read_with_us(void)
{
    sink = sc_read_memory((uintptr_t)source, copy, read_bytes);
}

TIMED read_through_kernel(void)
{
    static pid_t self;
    self = self ? self : getpid();
    sink = (uintptr_t)process_vm_readv(self, &(struct iovec){copy, read_bytes}, 1,
                                       &(struct iovec){source, read_bytes}, 1, 0);
}

enum { ITEMS = 1000000 };

TIMED append_with_us(void)
{
    sc_array array = {0};
    for (size_t i = 0; i < ITEMS; i++)
        *(size_t *)sc_array_add(&array, sizeof i, 1) = i;
    sc_array_destroy(&array);
}

TIMED append_with_realloc(void)
{
    size_t *items = NULL;
    for (size_t i = 0, capacity = 0; i < ITEMS; i++) {
        if (i == capacity && !(items = realloc(items, (capacity = 2 * i + 1) * sizeof i)))
            abort();
        ((volatile size_t *)items)[i] = i;
    }
    free(items);
}

static bool take_signal(void *info, void *context)
{
    return info && context;
}

static bool pass_signal_on(void *info, void *context)
{
    return !info || !context;
}

static void note_signal(int number)
{
    sink = (uintptr_t)number;
}

TIMED raise_for_filter(void)
{
    raise(SIGUSR1);
}

TIMED raise_past_filter(void)
{
    raise(SIGUSR2);
}

TIMED raise_for_handler(void)
{
    raise(SIGALRM);
}

static sigset_t all_signals;

TIMED mask_with_us(void)
{
    sigset_t earlier;
    pthread_sigmask(SIG_BLOCK, &all_signals, &earlier);
    pthread_sigmask(SIG_SETMASK, &earlier, NULL);
}

TIMED mask_with_libc(void)
{
    sigset_t earlier;
    SC_REAL(pthread_sigmask)(SIG_BLOCK, &all_signals, &earlier);
    SC_REAL(pthread_sigmask)(SIG_SETMASK, &earlier, NULL);
}

static void *do_nothing(void *unused)
{
    return unused;
}

TIMED run_thread_with_us(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, do_nothing, NULL) || pthread_join(thread, NULL))
        abort();
}

TIMED run_thread_with_libc(void)
{
    pthread_t thread;
    if (SC_REAL(pthread_create)(&thread, NULL, do_nothing, NULL) ||
        SC_REAL(pthread_join)(thread, NULL))
        abort();
}

int main(void)
{
    compare("re-entry guard", guard_with_us, "a TLS flag", guard_with_flag, 2000000, 0);
    compare("find the real function", look_up_with_us, "dlsym", look_up_with_dlsym, 10000, 0);
    read_bytes = 8;
    compare("checked read of 8 bytes", read_with_us, "process_vm_readv", read_through_kernel, 5000,
            0);
    read_bytes = sizeof source;
    compare("checked read of 64 KB", read_with_us, "process_vm_readv", read_through_kernel, 1000,
            0);
    /* Otherwise malloc would keep the pages of the last round, and only we would pay for new ones.
     */
    mallopt(M_MMAP_THRESHOLD, 128 << 10);
    compare("append a million words", append_with_us, "realloc", append_with_realloc, 2, 0);

    signal(SIGUSR2, note_signal);
    signal(SIGALRM, note_signal);
    sigfillset(&all_signals);
    if (sc_signal_share(SIGUSR1, take_signal) || sc_signal_share(SIGUSR2, pass_signal_on) ||
        sc_signal_share(SIGSEGV, pass_signal_on))
        abort();
    compare("a signal that a filter takes", raise_for_filter, "a bare handler", raise_for_handler,
            3000, 0);
    compare("a signal that a filter passes on", raise_past_filter, "a bare handler",
            raise_for_handler, 3000, 0);
    compare("block signals and restore them", mask_with_us, "libc", mask_with_libc, 10000, 0);
    compare("create and join a hooked thread", run_thread_with_us, "libc", run_thread_with_libc,
            500, 0);
}

#endif
