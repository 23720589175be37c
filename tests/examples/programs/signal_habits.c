/* Treats the signal that its first argument numbers in the way that its second names, and prints
 * what it sees. A third argument makes it end by using a freed block. */
#include "ticks.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static int tested;
static char *volatile locked_page;

static void print_mask(const char *who)
{
    sigset_t blocked;
    sigprocmask(SIG_BLOCK, NULL, &blocked);
    /* NOLINTNEXTLINE(bugprone-signal-handler): the signals are raised, not asynchronous. */
    dprintf(STDOUT_FILENO, "%s, blocking %d %d\n", who, sigismember(&blocked, tested),
            sigismember(&blocked, SIGUSR1));
}

static void plain(int number)
{
    print_mask(number == tested ? "plain" : "wrong number");
}

static void unlock_page(int number, siginfo_t *info, void *context)
{
    (void)number, (void)context;
    if (info->si_code == SI_TKILL)
        print_mask("informed");
    else if (info->si_addr != locked_page || mprotect(locked_page, 1, PROT_WRITE) != 0)
        _exit(9);
}

static void print_action(void)
{
    const unsigned shown = SA_SIGINFO | SA_ONSTACK | SA_RESETHAND | SA_NODEFER | SA_RESTART;
    struct sigaction now;
    sigaction(tested, NULL, &now);
    int is_default = now.sa_handler == SIG_DFL, is_ignored = now.sa_handler == SIG_IGN;
    dprintf(STDOUT_FILENO, "action %d %d %d %d, flags %x\n", is_default, is_ignored,
            now.sa_handler == plain, now.sa_sigaction == unlock_page,
            is_default || is_ignored ? 0 : now.sa_flags & shown);
}

/* The stack has room for the kernel's frame and little more, and a guard page below it. */
static void handle_on_small_stack(void)
{
    size_t page = (size_t)getpagesize(), size = getauxval(AT_MINSIGSTKSZ) + page;
    char *stack = mmap(NULL, page + size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(stack + page, size, PROT_READ | PROT_WRITE);
    sigaltstack(&(stack_t){.ss_sp = stack + page, .ss_size = size}, NULL);
    struct sigaction action = {.sa_sigaction = unlock_page, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(tested, &action, NULL);
    locked_page = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    *(volatile char *)locked_page = 1;
}

static void take_up(const char *habit)
{
    struct sigaction action = {.sa_sigaction = unlock_page, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR1);
    if (strcmp(habit, "sigaction") == 0)
        sigaction(tested, &action, &action);
    if (strcmp(habit, "signal") == 0 || strcmp(habit, "vfork") == 0)
        signal(tested, plain);
    if (strcmp(habit, "once") == 0)
        __sysv_signal(tested, plain);
    if (strcmp(habit, "ignore") == 0)
        signal(tested, SIG_IGN);
    if (strcmp(habit, "stack") == 0)
        handle_on_small_stack();
    sigfillset(&action.sa_mask);
    if (strcmp(habit, "block") == 0)
        pthread_sigmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (strcmp(habit, "vfork") == 0 && vfork() == 0) { /* As Python's subprocess does. */
        signal(tested, SIG_DFL);                       /* NOLINT(clang-analyzer-unix.Vfork) */
        _exit(0);
    }
    if (strcmp(habit, "fork") == 0) {
        int status;
        if (fork() != 0 && wait(&status) > 0)
            _exit(WEXITSTATUS(status));
        signal(tested, plain);
    }
}

int main(int count, char **arguments)
{
    tested = (int)strtol(arguments[1], NULL, 10);
    print_action();
    take_up(arguments[2]);
    print_action();
    for (long end = ticked_ms() + 40; ticked_ms() < end;)
        for (volatile unsigned i = 0; i < 10000000; i++)
            continue;
    if (!locked_page && strcmp(arguments[2], "block") != 0)
        raise(tested);
    print_action();
    char *volatile block = malloc(1);
    free(block);
    return count > 3 ? *block : 0; /* stale read */
}
