/* Faults, and prints its own stack from a handler on a guarded alternate stack of 32 KB.
 * That is its first call to the library.
 * usage: symbols_self inlined|first|confined|no-statx|no-files [COMMAND to run before the fault] */
#include "support/seccomp.h"

#include <sancommon/report.h>
#include <sancommon/unwind.h>

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { GUARD_BYTES = 64 * 1024, STACK_BYTES = 32 * 1024 };

static void print_stack_and_exit(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    static sc_depot depot;
    sc_writer writer = sc_writer_to_fd(STDOUT_FILENO);
    _exit(sc_print_stack(&writer, &depot, sc_depot_capture_context(&depot, context)) != SC_OK);
}

static bool install_handler(void)
{
    char *memory =
        mmap(NULL, GUARD_BYTES + STACK_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    stack_t stack = {.ss_sp = memory + GUARD_BYTES, .ss_size = STACK_BYTES};
    struct sigaction action = {.sa_sigaction = print_stack_and_exit,
                               .sa_flags = SA_SIGINFO | SA_ONSTACK};
    return mprotect(stack.ss_sp, STACK_BYTES, PROT_READ | PROT_WRITE) == 0 &&
           sigaltstack(&stack, NULL) == 0 && sigaction(SIGSEGV, &action, NULL) == 0;
}

/* Gives `verdict` for three system calls, which need not differ. */
static bool filter_calls(uint32_t verdict, uint32_t first, uint32_t second, uint32_t third)
{
    const uint32_t numbers[] = {first, second, third};
    return filter_system_calls(numbers, 3, verdict, SECCOMP_RET_ALLOW);
}

static bool confine(const char *mode)
{
    if (strcmp(mode, "confined") == 0)
        return filter_calls(SECCOMP_RET_KILL_PROCESS, SYS_clone, SYS_clone3, SYS_execve);
    if (strcmp(mode, "no-statx") == 0)
        return filter_calls(SECCOMP_RET_ERRNO | ENOSYS, SYS_statx, SYS_statx, SYS_fstat);
    /* Only root may use chroot. For others, a filter hides the files. */
    if (strcmp(mode, "no-files") == 0)
        return chroot(".") == 0 ||
               filter_calls(SECCOMP_RET_ERRNO | EACCES, SYS_openat, SYS_openat, SYS_openat);
    return true;
}

static volatile int *volatile nowhere;

static inline __attribute__((always_inline)) void inlined_store(volatile int *target)
{
    *target = 1; /* STORE */
}

/* The symbol makes the handler demangle a name too. */
void fault_when_inlined(volatile int *target) __asm__("_ZN5crash4siteISt6vectorIiSaIiEEEEvPT_");
__attribute__((noinline)) void fault_when_inlined(volatile int *target)
{
    inlined_store(target); /* CALL */
    nowhere = NULL;
}

/* Without a landing pad, the load is its first instruction. */
int fault_at_once(const volatile int *source);
__attribute__((noinline)) int fault_at_once(const volatile int *source)
{
    return *source;
}

int main(int argc, char **argv)
{
    if (argc < 2 || !install_handler() || (argc > 2 && system(argv[2]) != 0) || !confine(argv[1]))
        return 2;
    if (strcmp(argv[1], "first") == 0)
        fault_at_once(nowhere);
    else
        fault_when_inlined(nowhere);
    return 3;
}
