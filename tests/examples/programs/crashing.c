/* Crashes as its first argument says, while another thread blocks every signal. */
#include "host/programs/scenario.h"

#include <setjmp.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

static atomic_int ready_count;
static char *volatile null_pointer;

static void *stand_by(void *unused)
{
    prctl(PR_SET_NAME, "bystander");
    block_all_signals();
    ready_count++;
    sleep_for_ever();
    return unused;
}

static void reads_null(void)
{
    ready_count = *(volatile char *)(null_pointer + 8); /* read */
}

static void writes_constant(void)
{
    *(volatile char *)"constant" = 1; /* write */
}

static void calls_null(void)
{
    ((void (*)(void))null_pointer)();
}

static void aborts(void)
{
    abort();
}

static int ping(volatile char *outer);

static int pong(volatile char *outer)
{
    return ping(outer) + 1;
}

static int ping(volatile char *outer)
{
    volatile char room[40] = {outer != NULL};
    return pong(room) + room[1];
}

static void overflows(void)
{
    ping(NULL); /* recursion */
}

static void *overflow_here(void *unused)
{
    overflows();
    return unused;
}

static void overflows_in_thread(void)
{
    run_thread(overflow_here);
}

static void overflows_on_fiber(void)
{
    ucontext_t fiber;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = map_guarded(16384), .ss_size = 16384};
    makecontext(&fiber, overflows, 0);
    setcontext(&fiber);
}

static void *crash_together(void *unused)
{
    for (ready_count++; ready_count < 5;)
        continue;
    reads_null();
    return unused;
}

static void crashes_in_four_threads(void)
{
    for (int i = 0; i < 3; i++)
        start_thread(crash_together, NULL);
    crash_together(NULL);
}

static sigjmp_buf before_fault;

static void recover(int number)
{
    siglongjmp(before_fault, number);
}

static void recovers(void)
{
    signal(SIGSEGV, recover);
    if (!sigsetjmp(before_fault, true))
        reads_null();
}

static void gives_up(int number)
{
    signal(number, SIG_DFL);
}

static void handles_and_gives_up(void)
{
    signal(SIGSEGV, gives_up);
    reads_null();
}

static void raise_again(int number)
{
    signal(number, SIG_DFL);
    raise(number);
}

static void raises_again(void)
{
    signal(SIGSEGV, raise_again);
    reads_null();
}

static void raises_again_at_once(void)
{
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = raise_again, .sa_flags = SA_NODEFER},
              NULL);
    reads_null();
}

static void raises_after_recovery(void)
{
    recovers();
    raise_again(SIGSEGV);
}

static void runs_out_of_descriptors(void)
{
    use_up_descriptors();
    reads_null();
}

static void runs_out_of_memory(void)
{
    require(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}) == 0);
    for (size_t size = 1 << 30; size >= 4096; size /= 2)
        while (mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
            continue;
    reads_null();
}

static void starts_with_limited_memory(void)
{
    require(setrlimit(RLIMIT_AS, &(struct rlimit){1 << 30, 1 << 30}) == 0);
    execl("/proc/self/exe", "crashing", "runs_out_of_memory", (char *)NULL);
}

static void quits_with_full_pipe(void)
{
    fill_pipe(STDERR_FILENO);
    raise(SIGQUIT);
}

static void starts_with_unread_pipe(void)
{
    int ends[2];
    require(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0);
    execl("/proc/self/exe", "crashing", "quits_with_full_pipe", (char *)NULL);
}

static ssize_t write_badly(void *cookie, const char *bytes, size_t size)
{
    (void)cookie, (void)bytes;
    reads_null();
    return (ssize_t)size;
}

static void crashes_in_last_flush(void)
{
    fputs("buffered", fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_badly}));
}

static void quits(void)
{
    raise(SIGQUIT);
}

static void count_signal(int number)
{
    ready_count += number == SIGQUIT;
}

static void handles_quit(void)
{
    signal(SIGQUIT, count_signal);
    raise(SIGQUIT);
    raise(SIGQUIT);
    require(ready_count == 3);
}

static void is_terminated(void)
{
    raise(SIGTERM);
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(reads_null),
        SCENARIO(writes_constant),
        SCENARIO(calls_null),
        SCENARIO(aborts),
        SCENARIO(raises_again),
        SCENARIO(raises_again_at_once),
        SCENARIO(raises_after_recovery),
        SCENARIO(runs_out_of_descriptors),
        SCENARIO(runs_out_of_memory),
        SCENARIO(starts_with_limited_memory),
        SCENARIO(quits_with_full_pipe),
        SCENARIO(starts_with_unread_pipe),
        SCENARIO(overflows),
        SCENARIO(overflows_in_thread),
        SCENARIO(overflows_on_fiber),
        SCENARIO(crashes_in_four_threads),
        SCENARIO(recovers),
        SCENARIO(handles_and_gives_up),
        SCENARIO(crashes_in_last_flush),
        SCENARIO(quits),
        SCENARIO(handles_quit),
        SCENARIO(is_terminated),
    };
    require(count == 2);
    signal(SIGQUIT, SIG_DFL);
    start_thread(stand_by, NULL);
    await_count(&ready_count, 1);
    PLAY_SCENARIO(scenarios, arguments[1]);
}
