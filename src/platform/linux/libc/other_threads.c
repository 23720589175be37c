/* Learns of the process's other threads from /proc, and resumes the sleeps that a signal cut short.
 *
 * Whatever SA_RESTART says, a handler makes sleep, poll and their like fail with EINTR. The
 * register that named the call, or held its first argument, is overwritten by then. So the sender
 * reads both from /proc first, and the handler steps back to make the call again. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/proc.h"

#include <errno.h>
#include <sys/resource.h>
#include <time.h>

struct kernel_dirent {
    uint64_t inode, offset;
    uint16_t size;
    uint8_t type;
    char name[];
};

bool sci_os_may_have_other_threads(void)
{
    return sci_read_stat_field("/proc/self/stat", SCI_STAT_NUM_THREADS) != 1;
}

sc_status sci_os_list_threads(sci_thread_visitor *visit, void *context)
{
    sci_fd folder;
    sc_status status = sci_os_open(SCI_TASK_FOLDER, &folder);
    if (status != SC_OK)
        return status == SC_NOT_FOUND ? SC_UNSUPPORTED : status;
    uint64_t entries[512] = {0};
    intptr_t size;
    while ((size = SCI_LIBC_SYSCALL(getdents64, folder, entries, sizeof entries)) > 0) {
        for (intptr_t at = 0; at < size;) {
            const struct kernel_dirent *entry = (const void *)((const char *)entries + at);
            const char *name = entry->name;
            if (*name != '.')
                visit(context, sci_take_proc_number(&name, 10));
            at += entry->size;
        }
    }
    sci_os_close(folder);
    return size == 0 ? SC_OK : SC_IO_ERROR;
}

bool sci_os_thread_name(sci_os_id thread, char name[SCI_THREAD_NAME_BYTES])
{
    char path[SCI_PROC_PATH_BYTES], line[SCI_THREAD_NAME_BYTES + 1];
    sci_proc_path(path, SCI_TASK_FOLDER, (uint32_t)thread, "/comm");
    size_t length = sci_read_proc_file(path, line, sizeof line);
    if (length == 0)
        return false;
    line[length - 1] = '\0'; /* In place of the newline. */
    __builtin_memcpy(name, line, length);
    return true;
}

bool sci_os_thread_runs_no_code(sci_os_id thread)
{
    return sci_read_thread_flags(thread) & (SCI_PF_EXITING | SCI_PF_IO_WORKER) ||
           sci_os_thread_is_gone(thread);
}

/* The line is the call's number, six arguments, sp and pc. Otherwise it is "running", or -1. */
struct sci_sleep sci_os_find_sleep(sci_os_id thread)
{
    enum { LATER_ARGUMENTS = 5 };
    struct sci_sleep sleep = {0};
    char path[SCI_PROC_PATH_BYTES], line[192];
    sci_proc_path(path, SCI_TASK_FOLDER, (uint32_t)thread, "/syscall");
    sci_read_proc_file(path, line, sizeof line);
    const char *text = line;
    if (*text < '0' || *text > '9')
        return sleep;
    sleep.call = sci_take_proc_number(&text, 10);
    sleep.first_argument = sci_take_proc_number(&text, 16);
    for (unsigned i = 0; i < LATER_ARGUMENTS; i++)
        sci_take_proc_number(&text, 16);
    sleep.sp = sci_take_proc_number(&text, 16);
    sleep.pc = sci_take_proc_number(&text, 16);
    return sleep;
}

/* A limit that starts over each time the call is made, and the result once it has passed. */
struct sleep_limit {
    uint64_t nanoseconds;
    intptr_t result;
};

#define NO_SLEEP_LIMIT ((struct sleep_limit){UINT64_MAX, 0})

static struct sleep_limit limit_in_timespec(uintptr_t address, intptr_t result)
{
    const struct sci_timespec *time = (const struct sci_timespec *)address;
    if (!time || time->seconds > UINT32_MAX)
        return NO_SLEEP_LIMIT;
    return (struct sleep_limit){(uint64_t)time->seconds * 1000000000 + (uint64_t)time->nanoseconds,
                                result};
}

static struct sleep_limit limit_in_milliseconds(uintptr_t value)
{
    return (int32_t)value < 0 ? NO_SLEEP_LIMIT
                              : (struct sleep_limit){(uint32_t)value * UINT64_C(1000000), 0};
}

/* Calls that are not here have no limit, an absolute one, or one that the kernel counts down. So
 * has a nanosleep that keeps the request and the remainder in one place. */
static struct sleep_limit limit_of_sleep(struct sci_sleep sleep, uintptr_t *const arguments[4])
{
    enum { FUTEX_COMMAND_BITS = 0x7f, FUTEX_RELATIVE_WAIT = 0 };
    uintptr_t second = *arguments[1], third = *arguments[2], fourth = *arguments[3];
    switch (sleep.call) {
    case SYS_nanosleep:
        return limit_in_timespec(sleep.first_argument == second ? 0 : sleep.first_argument, 0);
    case SYS_clock_nanosleep:
        return limit_in_timespec(second & TIMER_ABSTIME || third == fourth ? 0 : third, 0);
    case SYS_futex:
        return limit_in_timespec((second & FUTEX_COMMAND_BITS) == FUTEX_RELATIVE_WAIT ? fourth : 0,
                                 -ETIMEDOUT);
    case SYS_rt_sigtimedwait:
        return limit_in_timespec(third, -EAGAIN);
#ifdef SYS_poll
    case SYS_poll:
        return limit_in_milliseconds(third);
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        return limit_in_milliseconds(fourth);
    default:
        return NO_SLEEP_LIMIT;
    }
}

static bool is_at_end_of_sleep(ucontext_t *context, struct sci_sleep sleep)
{
    return *sci_os_call_registers(context).pc == sleep.pc && sci_os_context_sp(context) == sleep.sp;
}

static uint64_t count_own_sleeps(void)
{
    struct rusage usage = {0};
    SCI_LIBC_SYSCALL(getrusage, RUSAGE_THREAD, &usage);
    return (uint64_t)usage.ru_nvcsw;
}

/* A loop may make the same call from the same place. It is still the first one only if the thread
 * has gone to sleep once since. */
void sci_os_note_interruption(struct sci_resumed_sleep *last)
{
    if (last->first_resumed_ns && count_own_sleeps() - last->sleep_count != 1)
        last->first_resumed_ns = 0;
}

void sci_os_resume_sleep(ucontext_t *context, struct sci_sleep sleep,
                         struct sci_resumed_sleep *last)
{
    struct sci_call_registers registers = sci_os_call_registers(context);
    /* The thread may have gone to sleep after /proc was read. */
    if (!is_at_end_of_sleep(context, sleep))
        sleep = last->sleep;
    /* A signal of the program's that came meanwhile would have ended the sleep too. */
    if (*registers.result != (uintptr_t)-EINTR || !is_at_end_of_sleep(context, sleep) ||
        sleep.call == SYS_close || sleep.call == SYS_restart_syscall ||
        sci_os_pending_signals() & ~sci_mask_of_set(&context->uc_sigmask)) {
        last->first_resumed_ns = 0;
        return;
    }
    if (!is_at_end_of_sleep(context, last->sleep))
        last->first_resumed_ns = 0;
    last->sleep = sleep;

    /* Frequent signals must not keep a limit from ever passing. */
    struct sleep_limit limit = limit_of_sleep(sleep, registers.arguments);
    if (limit.nanoseconds != NO_SLEEP_LIMIT.nanoseconds) {
        uint64_t now = sci_os_monotonic_ns();
        if (last->first_resumed_ns && now - last->first_resumed_ns >= limit.nanoseconds) {
            *registers.result = (uintptr_t)limit.result;
            last->first_resumed_ns = 0;
            return;
        }
        last->first_resumed_ns = last->first_resumed_ns ? last->first_resumed_ns : now;
        last->sleep_count = count_own_sleeps();
    }
    *registers.pc -= registers.instruction_bytes;
    *registers.arguments[0] = sleep.first_argument;
    *registers.call = sleep.call;
}
