/* Ends in the way that its first argument names, with a hook that prints what it is told to a log.
 * A second argument is the status for the hook to ask for. */
#include "scenario.h"

#include <sancommon/sancommon.h>

#include <errno.h>
#include <fcntl.h>
#include <sys/time.h>

SC_DEFINE_END_WRAPPERS

static sc_log output;
static int new_status = -1;
static atomic_int hook_count;
static bool runs_again;
static useconds_t hook_nap_us;
static void (*at_hook)(void);

static void print_end(sc_end *end)
{
    static const char *const kinds[] = {"exit", "quick exit", "exec", "signal"};
    uintptr_t pcs[2];
    require(sc_unwind_context(end->context, pcs, 2) > 0);
    hook_count++;
    if (at_hook)
        at_hook();
    usleep(hook_nap_us);
    const siginfo_t *info = end->signal_info;
    sc_printf(sc_log_fatal_writer(&output), "hook: %s %d\n", kinds[end->kind],
              info ? info->si_signo : 0);
    end->new_status = new_status;
    end->runs_again = runs_again;
}

static void say_late(void)
{
    require(hook_count == 0);
    printf("buffered\n");
}

static void by_return(void)
{
    atexit(say_late);
}

static void by_exit(void)
{
    exit(7);
}

static void by_underscore_exit(void)
{
    _exit(7);
}

static void by_capital_exit(void)
{
    _Exit(7);
}

static void by_quick_exit(void)
{
    at_quick_exit(say_late);
    quick_exit(7);
}

static char *const shell[] = {"sh", "-c", "exit ${STATUS:-7}", NULL};

static void by_execv(void)
{
    require(execv("/no/such/program", shell) == -1 && errno == ENOENT);
    require(execvp("no-such-program", shell) == -1 && errno == ENOENT);
    execv("/bin/sh", shell);
}

static void by_execlp(void)
{
    execlp("sh", "sh", "-c", "exit $1", "sh", "7", (char *)NULL);
}

static void by_execle(void)
{
    execle("/bin/sh", "sh", "-c", "exit $STATUS", (char *)NULL, (char *[]){"STATUS=7", NULL});
}

static void after_failed_exec(void)
{
    require(execv("/", shell) == -1 && errno == EACCES);
    exit(7);
}

static void by_sigterm(void)
{
    kill(getpid(), SIGTERM);
}

static void by_real_time_signal(void)
{
    raise(SIGRTMIN + 1);
}

static void by_sigterm_in_sigsuspend(void)
{
    block_all_signals();
    raise(SIGTERM);
    sigsuspend(&(sigset_t){0});
}

static void by_abort(void)
{
    abort();
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void by_signal_raised_again(void)
{
    signal(SIGTERM, raise_again);
    raise(SIGTERM);
}

static void do_nothing(int number)
{
    (void)number;
}

static void by_abort_past_a_handler(void)
{
    signal(SIGABRT, do_nothing);
    raise(SIGABRT);
    require(hook_count == 0);
    abort();
}

static void after_harmless_signals(void)
{
    signal(SIGTERM, do_nothing);
    signal(SIGINT, SIG_IGN);
    require(raise(SIGTERM) == 0 && raise(SIGINT) == 0 && raise(SIGWINCH) == 0 &&
            raise(SIGCHLD) == 0);
    exit(7);
}

static void *exit_during_hook(void *unused)
{
    (void)unused;
    await_count(&hook_count, 1);
    _exit(8);
}

static void against_another_thread(void)
{
    hook_nap_us = 100000;
    start_thread(exit_during_hook, NULL);
    raise(SIGTERM);
}

static void start_timer(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 1}, NULL);
}

static int full_pipe;

static void write_to_full_pipe(void)
{
    sc_writer writer = sc_writer_to_fd(full_pipe);
    require(sc_printf(&writer, "lost") == SC_IO_ERROR);
}

static void with_timer_running(void)
{
    hook_nap_us = 200000;
    at_hook = start_timer;
    exit(7);
}

/* It has a reader that never reads. */
static void by_sigterm_with_full_pipe(void)
{
    int ends[2];
    require(pipe(ends) == 0);
    fill_pipe(ends[1]);
    full_pipe = ends[1];
    at_hook = write_to_full_pipe;
    raise(SIGTERM);
}

/* The last flush writes to a pipe that has no reader. */
static void by_signal_after_exit_hook(void)
{
    int ends[2];
    require(pipe(ends) == 0 && close(ends[0]) == 0 && dup2(ends[1], STDOUT_FILENO) >= 0);
    signal(SIGPIPE, SIG_DFL);
    printf("buffered");
}

static void *raise_fatal_signal(void *unused)
{
    raise(SIGUSR1);
    return unused;
}

static ssize_t write_through_dying_thread(void *cookie, const char *bytes, size_t size)
{
    (void)cookie, (void)bytes;
    pthread_join(start_thread(raise_fatal_signal, NULL), NULL);
    return (ssize_t)size;
}

static void by_other_thread_after_exit_hook(void)
{
    runs_again = true;
    signal(SIGUSR1, SIG_DFL);
    fputs("buffered",
          fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_through_dying_thread}));
}

static void by_signal_that_exit_hook_asks_for(void)
{
    runs_again = true;
    by_signal_after_exit_hook();
}

static void after_children(void)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)
    if (child == 0)
        _exit(0);
    require(status_of_child(child) == 0 && hook_count == 0);
    if ((child = fork()) == 0)
        _exit(0);
    require(status_of_child(child) == 0);
    exit(7);
}

static void close_stderr(void)
{
    close(STDERR_FILENO);
}

static void closing_in_exit_handler(void)
{
    atexit(close_stderr);
}

static void closing_before_exit(void)
{
    fclose(stderr);
    exit(0);
}

/* It lives until stdin ends. */
static void running_on(void)
{
    close(STDOUT_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDERR_FILENO);
    (void)!read(STDIN_FILENO, &(char){0}, 1);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(by_return),
        SCENARIO(by_exit),
        SCENARIO(by_underscore_exit),
        SCENARIO(by_capital_exit),
        SCENARIO(by_quick_exit),
        SCENARIO(by_execv),
        SCENARIO(by_execlp),
        SCENARIO(by_execle),
        SCENARIO(after_failed_exec),
        SCENARIO(by_sigterm),
        SCENARIO(by_real_time_signal),
        SCENARIO(by_sigterm_in_sigsuspend),
        SCENARIO(by_abort),
        SCENARIO(by_signal_raised_again),
        SCENARIO(by_abort_past_a_handler),
        SCENARIO(after_harmless_signals),
        SCENARIO(against_another_thread),
        SCENARIO(with_timer_running),
        SCENARIO(by_sigterm_with_full_pipe),
        SCENARIO(by_signal_after_exit_hook),
        SCENARIO(by_other_thread_after_exit_hook),
        SCENARIO(by_signal_that_exit_hook_asks_for),
        SCENARIO(after_children),
        SCENARIO(closing_in_exit_handler),
        SCENARIO(closing_before_exit),
        SCENARIO(running_on),
    };
    if (count > 2)
        new_status = (int)strtol(arguments[2], NULL, 10);
    sc_log_writer(&output);
    require(sc_at_end(NULL) == SC_INVALID_ARGUMENT && sc_at_end(print_end) == SC_OK);
    require(sc_at_end(print_end) == SC_ALREADY_EXISTS);
    PLAY_SCENARIO(scenarios, arguments[1]);
}
