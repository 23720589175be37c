/* Uses signals in awkward ways, and prints what it sees. With -DGUEST it holds a runtime too, which
 * samples it, watches its end, and takes the faults on a page of its own. */
#include "scenario.h"

#include <errno.h>
#include <fenv.h>
#include <poll.h>
#include <setjmp.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <ucontext.h>

static char *runtime_page, *locked_page;
static atomic_int sample_count, done_count;
static atomic_bool owes_fault;

static void send_owed_fault(void)
{
    if (atomic_exchange(&owes_fault, false))
        kill(getpid(), SIGSEGV);
}

#ifdef GUEST
#include <sancommon/sancommon.h>

SC_DEFINE_END_WRAPPERS
SC_DEFINE_THREAD_HOOKS(NULL, NULL)

static void use_much_stack(void)
{
    volatile char room[64 << 10];
    for (size_t at = sizeof room; at > 0; at -= 1024)
        room[at - 1] = 0;
    errno = EDOM;
}

static bool take_own_fault(void *info, void *context)
{
    (void)context;
    use_much_stack();
    (void)!write(STDERR_FILENO, "filtered\n", 9);
    return ((siginfo_t *)info)->si_addr == runtime_page &&
           mprotect(runtime_page, 1, PROT_WRITE) == 0;
}

static sc_stack_id take_sample(void *context)
{
    require(context);
    use_much_stack();
    send_owed_fault();
    return ++sample_count;
}

static void count_sample(sc_stack_id sample, int64_t periods)
{
    require(sample != SC_STACK_NONE && periods != 0);
}

static void do_nothing_at_end(sc_end *end)
{
    (void)end;
}

static void start_runtime(void)
{
    require(sc_signal_share(SIGSEGV, take_own_fault) == SC_OK);
    require(sc_sampling_start(1000000, take_sample, count_sample) == SC_OK &&
            sc_at_end(do_nothing_at_end) == SC_OK);
}
enum { IS_GUEST = true };
#else
static void start_runtime(void)
{
}
enum { IS_GUEST = false };
#endif

static void touch_runtime_page(void)
{
    mprotect(runtime_page, 1, IS_GUEST ? PROT_NONE : PROT_WRITE);
    *(volatile char *)runtime_page = 1;
    say("touched");
}

static void touch_locked_page(void)
{
    mprotect(locked_page, 1, PROT_NONE);
    *(volatile char *)locked_page = 1;
}

static void work_until_sampled(void)
{
    for (int wanted = sample_count + 3 * IS_GUEST; sample_count < wanted;)
        for (volatile int i = 0; i < 10000; i++)
            continue;
}

static void *work_in_thread(void *unused)
{
    work_until_sampled();
    return unused;
}

static void say_mask(void)
{
    sigset_t blocked;
    char line[64];
    require(sigprocmask(SIG_BLOCK, NULL, &blocked) == 0);
    snprintf(line, sizeof line, "blocking SEGV %d, BUS %d, USR1 %d", sigismember(&blocked, SIGSEGV),
             sigismember(&blocked, SIGBUS), sigismember(&blocked, SIGUSR1));
    say(line);
}

typedef void informed_handler(int number, siginfo_t *info, void *context);

static void handle(int number, informed_handler *handler, int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    require(sigaction(number, &action, NULL) == 0);
}

#define HANDLER(name)                                                                             \
    static void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, \
                     __attribute__((unused)) void *context)

/* Stacks */

static stack_t small_stack;
static uintptr_t near_stack_pointer;

HANDLER(say_which_stack)
{
    stack_t present;
    require(sigaltstack(NULL, &present) == 0 && present.ss_sp == small_stack.ss_sp);
    uintptr_t here = (uintptr_t)&present, frame = (uintptr_t)context;
    require(frame - here < 1024 && (uintptr_t)info - here < 8192);
    bool is_on_small = here - (uintptr_t)small_stack.ss_sp < small_stack.ss_size;
    require(is_on_small == (present.ss_flags == SS_ONSTACK));
    say(is_on_small                         ? "on the signal stack"
        : near_stack_pointer - here < 32768 ? "on the thread's stack"
                                            : "lost");
    require(!is_on_small || (sigaltstack(&small_stack, NULL) == -1 && errno == EPERM));
    work_until_sampled();
    mprotect(locked_page, 1, PROT_WRITE);
}

static void set_small_stack(void)
{
    stack_t earlier;
    size_t size = 8192 + (size_t)MINSIGSTKSZ / 4096 * 4096;
    small_stack = (stack_t){.ss_sp = map_guarded(size), .ss_size = size};
    require(sigaltstack(&(stack_t){.ss_sp = small_stack.ss_sp, .ss_size = 8}, NULL) == -1 &&
            errno == ENOMEM);
    require(sigaltstack(&small_stack, &earlier) == 0 && earlier.ss_flags == SS_DISABLE);
}

static void handlers_on_stacks(void)
{
    near_stack_pointer = (uintptr_t)__builtin_frame_address(0);
    set_small_stack();
    for (int flags = 0; flags <= SA_ONSTACK; flags += SA_ONSTACK) {
        handle(SIGSEGV, say_which_stack, flags);
        handle(SIGUSR1, say_which_stack, flags);
        touch_locked_page();
        raise(SIGUSR1);
    }
}

HANDLER(change_rounding)
{
    fesetround(FE_UPWARD);
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGUSR1);
    mprotect(locked_page, 1, PROT_WRITE);
}

static void handler_changes_context(void)
{
    handle(SIGSEGV, change_rounding, 0);
    fesetround(FE_DOWNWARD);
    errno = EILSEQ;
    touch_locked_page();
    require(errno == EILSEQ && fegetround() == FE_DOWNWARD);
    say_mask();
}

NOT_INLINED static int recurse(volatile char *outer) // NOLINT(misc-no-recursion)
{
    volatile char room[200] = {outer ? *outer : 0};
    return room[0] ? 0 : recurse(room) + room[1];
}

static void overflow(void)
{
    recurse(NULL);
}

static void *overflow_here(void *unused)
{
    overflow();
    return unused;
}

static void overflow_in_thread(void)
{
    run_thread(overflow_here);
}

HANDLER(say_and_exit)
{
    say("handled");
    _exit(3);
}

static void overflow_with_stackless_handler(void)
{
    handle(SIGSEGV, say_and_exit, 0);
    overflow();
}

static void overflow_with_handler(void)
{
    set_small_stack();
    handle(SIGSEGV, say_and_exit, SA_ONSTACK);
    overflow();
}

/* Ways to block a fault */

static void *touch_in_thread(void *unused)
{
    say_mask();
    touch_runtime_page();
    return unused;
}

static void blocked_by_mask(void)
{
    block_all_signals();
    touch_in_thread(NULL);
    run_thread(touch_in_thread);
    sigprocmask(SIG_SETMASK, &(sigset_t){0}, NULL);
    say_mask();
}

HANDLER(touch_in_handler)
{
    touch_runtime_page();
    mprotect(locked_page, 1, PROT_WRITE);
}

static void blocked_in_handlers(void)
{
    struct sigaction action = {.sa_sigaction = touch_in_handler, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    require(sigaction(SIGUSR1, &action, NULL) == 0 && sigaction(SIGUSR1, NULL, &action) == 0);
    require(sigismember(&action.sa_mask, SIGSEGV));
    raise(SIGUSR1);
    handle(SIGSEGV, touch_in_handler, 0);
    touch_locked_page();
}

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

static void exit_with_3(int number)
{
    (void)number;
    _exit(3);
}

static void blocked_by_old_calls(void)
{
    require(sighold(SIGSEGV) == 0 && sighold(0) == -1 && errno == EINVAL);
    touch_in_thread(NULL);
    require(sigrelse(SIGSEGV) == 0 && sigignore(SIGSEGV) == 0);
    touch_in_thread(NULL);
    require(sigset(SIGSEGV, SIG_HOLD) == SIG_IGN && sigset(SIGSEGV, exit_with_3) == SIG_HOLD);
    touch_in_thread(NULL);
    touch_locked_page();
}

static void say_whether_calls_restart(int number)
{
    struct sigaction action;
    require(sigaction(number, NULL, &action) == 0);
    say(action.sa_flags & SA_RESTART ? "calls restart" : "calls are interrupted");
}

/* The runtime shares the first signal, and leaves a handler of the second to the kernel. */
static void asks_for_interruptions(void)
{
    static const int numbers[] = {SIGSEGV, SIGUSR1};
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        for (int interrupts = 1; interrupts >= 0; interrupts--) {
            require(siginterrupt(numbers[i], interrupts) == 0);
            say_whether_calls_restart(numbers[i]);
            require(signal(numbers[i], exit_with_3) != SIG_ERR);
            say_whether_calls_restart(numbers[i]);
        }
    }
    require(siginterrupt(0, 1) == -1 && errno == EINVAL);
    touch_runtime_page();
}

#ifdef __GLIBC__
static void touch_on_fiber(void)
{
    touch_in_thread(NULL);
}

static void blocked_by_glibc_calls(void)
{
    require(sigblock(~0) == 0);
    touch_in_thread(NULL);
    require(sigsetmask(0) & 1 << (SIGSEGV - 1));
    ucontext_t fiber, caller;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = map_guarded(65536), .ss_size = 65536};
    fiber.uc_link = &caller;
    sigfillset(&fiber.uc_sigmask);
    makecontext(&fiber, touch_on_fiber, 0);
    swapcontext(&caller, &fiber);
    say_mask();
}
#endif

static void blocked_while_waiting(void)
{
    sigset_t others;
    sigfillset(&others);
    sigdelset(&others, SIGUSR1);
    handle(SIGUSR1, touch_in_handler, 0);
    block_all_signals();
    raise(SIGUSR1);
    require(sigsuspend(&others) == -1 && errno == EINTR);
    raise(SIGUSR1);
    require(ppoll(NULL, 0, NULL, &others) == -1 && errno == EINTR);
}

static void touch_in_timer(union sigval value)
{
    require(value.sival_int == 7);
    touch_runtime_page();
    work_until_sampled();
    done_count++;
}

static void blocked_by_libc(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_notify = SIGEV_THREAD,
                             .sigev_notify_function = touch_in_timer,
                             .sigev_value.sival_int = 7};
    require(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 1}, NULL);
    await_count(&done_count, 1);
}

static void *touch_after_start(void *unused)
{
    block_all_signals();
    done_count++;
    await_count(&done_count, 2);
    work_until_sampled();
    return touch_in_thread(unused);
}

static void blocked_before_the_runtime(void)
{
    pthread_t thread = start_thread(touch_after_start, NULL);
    await_count(&done_count, 1);
    start_runtime();
    done_count++;
    pthread_join(thread, NULL);
}

static sigjmp_buf before_fault;

HANDLER(jump_out)
{
    say_mask();
    siglongjmp(before_fault, 1);
}

/* The last jump restores no mask, so the fault stays blocked, and the next one is fatal. */
static void jumps_out_of_faults(void)
{
    handle(SIGSEGV, jump_out, 0);
    for (volatile int round = 0; round < 5; round++) {
        if (!sigsetjmp(before_fault, round < 3))
            touch_locked_page();
        say_mask();
        touch_runtime_page();
    }
}

HANDLER(fault_again)
{
    say("in the handler");
    touch_locked_page();
}

static void faults_in_its_handler(void)
{
    handle(SIGSEGV, fault_again, 0);
    touch_locked_page();
}

static void faults_while_blocking(void)
{
    handle(SIGSEGV, say_and_exit, 0);
    block_all_signals();
    touch_locked_page();
}

/* Faults that are sent */

HANDLER(say_sender)
{
    require(info->si_pid == getpid());
    say(info->si_code == SI_USER ? "from kill" : "from raise");
}

static void sent_while_blocking(void)
{
    sigset_t fault, all, pending;
    sigemptyset(&fault);
    sigaddset(&fault, SIGSEGV);
    sigfillset(&all);
    handle(SIGSEGV, say_sender, 0);
    for (int by_kill = 0; by_kill < 2; by_kill++) {
        sigprocmask(SIG_SETMASK, &fault, NULL);
        require((by_kill ? kill(getpid(), SIGSEGV) : raise(SIGSEGV)) == 0);
        sigprocmask(SIG_SETMASK, &all, NULL);
        run_thread(work_in_thread);
        require(sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
        say_mask();
        sigprocmask(SIG_UNBLOCK, &fault, NULL);
        say_mask();
    }
    block_all_signals();
    touch_runtime_page();
}

/* With a runtime, it is sent while the thread is in the handler of a sample. */
static void sent_during_sample(void)
{
    sigset_t blocked, pending;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGSEGV);
    handle(SIGSEGV, say_sender, 0);
    for (int round = 0; round < 2; round++, sigfillset(&blocked)) {
        sigprocmask(SIG_SETMASK, &blocked, NULL);
        owes_fault = true;
        work_until_sampled();
        send_owed_fault();
        require(sigpending(&pending) == 0 && sigismember(&pending, SIGSEGV));
        say_mask();
        sigprocmask(SIG_UNBLOCK, &blocked, NULL);
    }
}

static void *wait_for_fault(void *unused)
{
    sigset_t fault;
    siginfo_t info;
    sigemptyset(&fault);
    sigaddset(&fault, SIGSEGV);
    done_count++;
    while (sigwaitinfo(&fault, &info) != SIGSEGV)
        require(errno == EINTR);
    say_sender(SIGSEGV, &info, NULL);
    return unused;
}

static void sent_to_waiting_thread(void)
{
    block_all_signals();
    pthread_t thread = start_thread(wait_for_fault, NULL);
    await_count(&done_count, 1);
    require(kill(getpid(), SIGSEGV) == 0 && pthread_join(thread, NULL) == 0);
    say_mask();
}

/* As crash handlers do. The signal comes as the handler returns. */
HANDLER(raise_again)
{
    signal(number, SIG_DFL);
    raise(number);
    say("the handler went on");
}

static void sent_by_its_handler(void)
{
    handle(SIGSEGV, raise_again, 0);
    raise(SIGSEGV);
    say("survived");
}

/* So it is after an exec, too. */
static void sent_before_the_runtime(void)
{
    block_all_signals();
    raise(SIGSEGV);
    start_runtime();
    say_mask();
}

HANDLER(save_and_restore_mask)
{
    sigset_t all, earlier;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &earlier);
    sigprocmask(SIG_SETMASK, &earlier, NULL);
    say_mask();
}

static void sent_after_handler_set_mask(void)
{
    handle(SIGSEGV, save_and_restore_mask, 0);
    for (int i = 0; i < 2; i++) {
        raise(SIGSEGV);
        say_mask();
    }
}

static void sent_and_then_ignored(void)
{
    static const int numbers[] = {SIGSEGV, SIGABRT};
    sigset_t all, pending;
    sigfillset(&all);
    for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) {
        sigprocmask(SIG_BLOCK, &all, NULL);
        raise(numbers[i]);
        signal(numbers[i], SIG_IGN);
        require(sigpending(&pending) == 0 && !sigismember(&pending, numbers[i]));
        raise(numbers[i]);
        if (fork() == 0)
            syscall(SYS_exit_group, 0);
        require(wait(NULL) > 0 && sigtimedwait(&all, NULL, &(struct timespec){0}) == numbers[i]);
        sigtimedwait(&all, NULL, &(struct timespec){0}); /* Takes SIGCHLD. */
        signal(numbers[i], SIG_DFL);
        sigprocmask(SIG_UNBLOCK, &all, NULL);
    }
    say_mask();
    touch_runtime_page();
}

#ifdef __GLIBC__
static sigjmp_buf under_signal_stack;

/* It is what siglongjmp becomes with _FORTIFY_SOURCE. */
_Noreturn void checked_jump(sigjmp_buf place, int value) __asm__("__longjmp_chk");

HANDLER(jump_with_check)
{
    checked_jump(under_signal_stack, 1);
}

static NOT_INLINED void fault_and_recover(void)
{
    if (!sigsetjmp(under_signal_stack, true))
        *(volatile char *)locked_page = 1;
    say("recovered");
}

static void jumps_down_from_signal_stack(void)
{
    char room[64 << 10];
    require(sigaltstack(&(stack_t){.ss_sp = room, .ss_size = sizeof room}, NULL) == 0);
    handle(SIGSEGV, jump_with_check, SA_ONSTACK);
    fault_and_recover();
    require(sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL) == 0);
}
#endif

/* Samples */

static void sampled_while_blocking(void)
{
    sigset_t all;
    sigfillset(&all);
    block_all_signals();
    work_until_sampled();
    run_thread(work_in_thread);
    require(sigtimedwait(&all, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
    say("nothing is pending");
}

static void *work_unsampled(void *pipe_end)
{
    block_even_private_signals();
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < 0.3)
        for (volatile int i = 0; i < 100000; i++)
            continue;
    require(write(*(int *)pipe_end, "", 1) == 1);
    return NULL;
}

/* No sample comes, so the search for unhooked threads is woken, on the one thread that sleeps.
 * A long list keeps that thread in the kernel until a sample of its own is due, which comes first.
 */
static void sleeps_beside_deaf_thread(void)
{
    enum { MAX_WAITS = 20000 };
    static struct pollfd waits[MAX_WAITS];
    int ends[2];
    struct rlimit files;
    require(pipe(ends) == 0 && getrlimit(RLIMIT_NOFILE, &files) == 0);
    files.rlim_cur = files.rlim_max < MAX_WAITS ? files.rlim_max : MAX_WAITS;
    require(setrlimit(RLIMIT_NOFILE, &files) == 0);
    for (size_t i = 0; i < files.rlim_cur; i++)
        waits[i] = (struct pollfd){.fd = ends[0], .events = POLLIN};
    pthread_t thread = start_thread(work_unsampled, &ends[1]);
    require(poll(waits, files.rlim_cur, -1) > 0);
    pthread_join(thread, NULL);
}

#ifdef GUEST
static void dump_nothing(void)
{
}
#endif

static void start_dumps(void)
{
#ifdef GUEST
    require(sc_dumps_start(&(sc_dumps){.signal = "USR2"}, dump_nothing) == SC_OK);
#endif
}

HANDLER(require_mask_of_wait)
{
    sigset_t mask;
    require(sigprocmask(SIG_BLOCK, NULL, &mask) == 0 && sigismember(&mask, SIGTERM) &&
            !sigismember(&mask, SIGHUP));
    done_count++;
}

static void blocks_dump_signal_in_sigsuspend(void)
{
    struct sigaction action = {.sa_sigaction = require_mask_of_wait, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR2);
    require(sigaction(SIGUSR1, &action, NULL) == 0);
    start_dumps();
    sigset_t usual = {0}, in_wait = {0};
    sigaddset(&usual, SIGUSR1);
    sigaddset(&usual, SIGHUP);
    sigaddset(&in_wait, SIGTERM);
    require(sigprocmask(SIG_SETMASK, &usual, NULL) == 0 && raise(SIGUSR1) == 0);
    while (!done_count)
        sigsuspend(&in_wait);
}

#ifdef __x86_64__
/* The alarm is set again until it finds the thread asleep. */
HANDLER(end_sleep_and_ask_for_dump)
{
    if (((ucontext_t *)context)->uc_mcontext.gregs[REG_RAX] != -EINTR) {
        ualarm(1000, 0);
        return;
    }
    done_count++;
    if (IS_GUEST)
        raise(SIGUSR2);
}

/* The handler blocks the dump signal, which so arrives at the end of the sleep. */
static void asks_for_dump_in_handler(void)
{
    struct sigaction action = {.sa_sigaction = end_sleep_and_ask_for_dump, .sa_flags = SA_SIGINFO};
    sigfillset(&action.sa_mask);
    require(sigaction(SIGALRM, &action, NULL) == 0);
    start_dumps();
    ualarm(1000, 0);
    while (!done_count)
        pause();
}
#endif

/* Signal 33 is what a sample or a stop would send. */
static void waits_for_every_bit(void)
{
    const uint64_t private_signal = UINT64_C(1) << 32;
    sigset_t every_bit;
    memset(&every_bit, 0xff, sizeof every_bit);
    block_even_private_signals();
    int fd = signalfd(-1, &every_bit, SFD_NONBLOCK);
    if (IS_GUEST) {
        for (uint64_t pending = 0; !(pending & private_signal);)
            syscall(SYS_rt_sigpending, &pending, sizeof pending);
    }
    require(sigtimedwait(&every_bit, NULL, &(struct timespec){0}) == -1 && errno == EAGAIN);
    require(read(fd, &(struct signalfd_siginfo){0}, sizeof(struct signalfd_siginfo)) == -1);
    int number = 0;
    require(raise(SIGRTMAX - 8) == 0 && sigwait(&every_bit, &number) == 0 && number > 33);
    require(raise(SIGRTMAX - 8) == 0 && sigwaitinfo(&every_bit, NULL) == number);
}

static void sampled_in_child(void)
{
    pid_t child = fork();
    work_until_sampled();
    if (child == 0)
        _exit(0);
    require(status_of_child(child) == 0);
    say("both were sampled");
}

static void *work_until_done(void *unused)
{
    while (!done_count)
        continue;
    return unused;
}

/* Each libc uses the private signal for one of these. */
static void shares_private_signal_with_libc(void)
{
    pthread_t worker = start_thread(work_until_done, NULL);
    pthread_t sleeper = start_thread((void *(*)(void *))(void (*)(void))sleep_for_ever, NULL);
    void *result = NULL;
    work_until_sampled();
    require(setuid(getuid()) == 0);
    require(pthread_cancel(sleeper) == 0 && pthread_join(sleeper, &result) == 0 &&
            result == PTHREAD_CANCELED);
    done_count++;
    pthread_join(worker, NULL);
    run_thread(work_in_thread);
    say("libc got its own");
}

static void sees_only_its_own_actions(void)
{
    for (int number = 1; number < 32; number++) {
        struct sigaction action;
        require(sigaction(number, NULL, &action) == 0);
        say(action.sa_handler == SIG_DFL   ? "default"
            : action.sa_handler == SIG_IGN ? "ignored"
                                           : "handled");
    }
    require(signal(SIGTERM, SIG_IGN) == SIG_DFL && signal(SIGTERM, SIG_DFL) == SIG_IGN);
    require(signal(SIGKILL, SIG_IGN) == SIG_ERR && errno == EINVAL);
    signal(SIGBUS, SIG_IGN);
    raise(SIGBUS);
    char *command[] = {"sh", "-c", "kill -BUS $$; echo still ignored", NULL};
    pid_t child;
    require(posix_spawnp(&child, "sh", NULL, NULL, command, environ) == 0 &&
            status_of_child(child) == 0);
    require(system(command[2]) == 0 && pclose(popen(command[2], "w")) == 0); // NOLINT(cert-env33-c)
    execv("/bin/sh", command);
}

static void ignores_faults_and_spawns(void)
{
    signal(SIGSEGV, SIG_IGN);
    require(system("true") == 0); // NOLINT(cert-env33-c)
    touch_runtime_page();
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(handlers_on_stacks),
        SCENARIO(handler_changes_context),
        SCENARIO(overflow),
        SCENARIO(overflow_in_thread),
        SCENARIO(overflow_with_stackless_handler),
        SCENARIO(overflow_with_handler),
        SCENARIO(blocked_by_mask),
        SCENARIO(blocked_in_handlers),
        SCENARIO(blocked_by_old_calls),
        SCENARIO(asks_for_interruptions),
#ifdef __GLIBC__
        SCENARIO(blocked_by_glibc_calls),
#endif
        SCENARIO(ignores_faults_and_spawns),
        SCENARIO(blocked_while_waiting),
        SCENARIO(blocked_by_libc),
        SCENARIO(blocked_before_the_runtime),
        SCENARIO(jumps_out_of_faults),
        SCENARIO(faults_in_its_handler),
        SCENARIO(faults_while_blocking),
        SCENARIO(sent_while_blocking),
        SCENARIO(sent_during_sample),
        SCENARIO(sent_to_waiting_thread),
        SCENARIO(sent_by_its_handler),
        SCENARIO(sent_before_the_runtime),
        SCENARIO(sent_after_handler_set_mask),
        SCENARIO(sent_and_then_ignored),
#ifdef __GLIBC__
        SCENARIO(jumps_down_from_signal_stack),
#endif
        SCENARIO(waits_for_every_bit),
        SCENARIO(sampled_while_blocking),
        SCENARIO(sleeps_beside_deaf_thread),
        SCENARIO(blocks_dump_signal_in_sigsuspend),
#ifdef __x86_64__
        SCENARIO(asks_for_dump_in_handler),
#endif
        SCENARIO(sampled_in_child),
        SCENARIO(shares_private_signal_with_libc),
        SCENARIO(sees_only_its_own_actions),
    };
    require(count == 2);
    runtime_page = map_guarded(1);
    locked_page = map_guarded(1);
    if (!strstr(arguments[1], "before_the_runtime"))
        start_runtime();
    PLAY_SCENARIO(scenarios, arguments[1]);
}
