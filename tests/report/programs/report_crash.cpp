/* Prints real stacks from an optimized C++ program. The argument picks the case. Each "line:" mark
 * lets a test find the line that a frame must show. */
#include "support/seccomp.h"

#include <sancommon/report.h>
#include <sancommon/thread_wrapper.h>
#include <sancommon/unwind.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define KEEP_FRAME() __asm__ volatile("")
#define OWN_FRAME __attribute__((noinline))

static sc_depot depot;
static sc_registry threads;

namespace rt
{
template <typename Result> OWN_FRAME Result capture()
{
    Result stack = sc_depot_capture(&depot, 0);
    KEEP_FRAME();
    return stack;
}

__attribute__((always_inline)) inline void print_here()
{
    static const char *const prefixes[] = {"rt::", nullptr};
    static sc_report_options options;
    options.hidden_prefixes = prefixes;
    options.all_frames = getenv("ALL_FRAMES") != nullptr;
    sc_set_report_options(&options);
    sc_print_stack(nullptr, &depot, capture<sc_stack_id>());
    KEEP_FRAME();
}
} // namespace rt

static const struct Global {
    OWN_FRAME Global()
    {
        if (getenv("PRINT_IN_CONSTRUCTOR"))
            rt::print_here();
    }
} global;

/* A name that libc has too. */
extern "C" OWN_FRAME void *start_thread(void *unused)
{
    rt::print_here();
    return unused;
}

static int *volatile nowhere;

__attribute__((always_inline)) static inline void inner_store()
{
    *nowhere = 1; /* line: inner */
}

extern "C" OWN_FRAME void outer_store()
{
    inner_store(); /* line: outer */
    KEEP_FRAME();
}

/* Its first instruction is illegal, and another function ends just before it. */
extern "C" void faults_at_once();
__asm__(
    ".text\n.type comes_before, %function\ncomes_before: nop\n.size comes_before, .-comes_before\n"
    ".type faults_at_once, %function\nfaults_at_once: .cfi_startproc\n"
#ifdef __aarch64__
    "udf #0\n"
#else
    "ud2\n"
#endif
    ".cfi_endproc\n.size faults_at_once, .-faults_at_once\n");

enum { GUARD_BYTES = 64 << 10, SIGNAL_STACK_BYTES = 32 << 10, UNUSED_MARK = 0x5a };
static char *signal_stack;

static void print_fault(int, siginfo_t *, void *context)
{
    if (getenv("PRINT_ARRAY")) {
        uintptr_t pcs[32];
        sc_print_pcs(nullptr, pcs, sc_unwind_context(context, pcs, 32), true);
    } else {
        sc_print_stack(nullptr, &depot, sc_depot_capture_context(&depot, context));
    }
    size_t unused = 0;
    while (signal_stack[unused] == UNUSED_MARK)
        unused++;
    sc_writer output = sc_writer_to_fd(STDOUT_FILENO);
    sc_printf(&output, "%zu bytes of signal stack\n", SIGNAL_STACK_BYTES - unused);
    _exit(0);
}

static void catch_faults_on_a_guarded_stack()
{
    void *memory = mmap(nullptr, GUARD_BYTES + SIGNAL_STACK_BYTES, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    signal_stack = static_cast<char *>(memory) + GUARD_BYTES;
    memset(signal_stack, UNUSED_MARK, SIGNAL_STACK_BYTES);
    stack_t stack = {signal_stack, 0, SIGNAL_STACK_BYTES};
    sigaltstack(&stack, nullptr);
    struct sigaction action = {};
    action.sa_sigaction = print_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    sigaction(SIGSEGV, &action, nullptr);
    sigaction(SIGILL, &action, nullptr);
}

static void deny_own_system_call(uint32_t number)
{
    if (!filter_system_calls(&number, 1, SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW))
        abort();
}

int main(int, char **arguments)
{
    const char *name = arguments[1];
    catch_faults_on_a_guarded_stack();
    if (strcmp(name, "inlined") == 0)
        outer_store(); /* line: main */
    if (strcmp(name, "first") == 0)
        faults_at_once();
    if (strcmp(name, "library") == 0)
        sc_printf(nullptr, "%s", reinterpret_cast<const char *>(nowhere) + 1);
    if (strcmp(name, "thread") == 0) {
        pthread_t thread;
        sc_registry_create_thread(&threads, nullptr, pthread_create, &thread, nullptr, start_thread,
                                  nullptr);
        pthread_join(thread, nullptr);
    }
    const uint32_t starters[] = {SYS_clone, SYS_clone3, SYS_execve, SYS_execveat};
    if (strcmp(name, "alone") == 0)
        for (uint32_t number : starters)
            deny_own_system_call(number);
    if (strcmp(name, "delete") == 0)
        unlink(arguments[0]);
    if (strcmp(name, "replace") == 0)
        rename(arguments[2], arguments[0]);
    if (strcmp(name, "thread") != 0 && strcmp(name, "none") != 0)
        rt::print_here();
}
