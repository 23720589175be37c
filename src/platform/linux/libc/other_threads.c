/* Learns of the process's other threads from /proc, and resumes the sleeps that a signal cut short.
 *
 * Whatever SA_RESTART says, a handler makes sleep, poll and their like fail with EINTR. The
 * register that named the call, or held its first argument, is overwritten by then. So the sender
 * reads both from /proc first and sends them with the signal, and the handler steps back to make
 * the call again. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/proc.h"

#include <errno.h>
#include <sys/resource.h>
#include <sys/socket.h>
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

static uint64_t add_to_fingerprint(uint64_t fingerprint, uintptr_t word)
{
    return (fingerprint ^ fingerprint >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

/* The line is the call's number, six arguments, sp and pc. Otherwise it is "running", or -1. */
static struct sci_sleep find_sleep_in_proc(sci_os_id thread)
{
    struct sci_sleep sleep = {0};
    char path[SCI_PROC_PATH_BYTES], line[192];
    sci_proc_path(path, SCI_TASK_FOLDER, (uint32_t)thread, "/syscall");
    sci_read_proc_file(path, line, sizeof line);
    const char *text = line;
    if (*text < '0' || *text > '9')
        return sleep;
    sleep.call = (uint32_t)sci_take_proc_number(&text, 10);
    sleep.first_argument = sci_take_proc_number(&text, 16);
    for (unsigned i = 1; i < SCI_CALL_ARGUMENTS + 2; i++)
        sleep.fingerprint = add_to_fingerprint(sleep.fingerprint, sci_take_proc_number(&text, 16));
    return sleep;
}

/* The kernel delivers the first 48 bytes of a queued siginfo_t as they were sent. The sleep's
 * members go in si_uid, and in the two words after si_value. */
enum { SLEEP_OFFSET = offsetof(siginfo_t, si_value) + sizeof(union sigval) };
enum { SLEEP_BYTES = offsetof(struct sci_sleep, call) };
_Static_assert(SLEEP_OFFSET + SLEEP_BYTES <= 48, "the kernel would drop part of the sleep");

sc_status sci_os_interrupt_thread(sci_os_id thread, void *value)
{
    struct sci_sleep sleep = find_sleep_in_proc(thread);
    siginfo_t info = {.si_signo = SCI_PRIVATE_SIGNAL, .si_code = SI_QUEUE};
    info.si_value.sival_ptr = value;
    info.si_uid = sleep.call;
    __builtin_memcpy((char *)&info + SLEEP_OFFSET, &sleep, SLEEP_BYTES);
    intptr_t result =
        SCI_LIBC_SYSCALL(rt_tgsigqueueinfo, sci_os_process_id(), thread, SCI_PRIVATE_SIGNAL, &info);
    return result == 0 ? SC_OK : result == -SCI_ESRCH ? SC_NOT_FOUND : SC_LIMIT_REACHED;
}

static struct sci_sleep find_sleep_in_signal(const siginfo_t *info)
{
    struct sci_sleep sleep = {.call = info->si_uid};
    __builtin_memcpy(&sleep, (const char *)info + SLEEP_OFFSET, SLEEP_BYTES);
    return sleep;
}

static uint64_t fingerprint_of_context(ucontext_t *context)
{
    struct sci_call_registers registers = sci_os_call_registers(context);
    uint64_t fingerprint = 0;
    for (unsigned i = 1; i < SCI_CALL_ARGUMENTS; i++)
        fingerprint = add_to_fingerprint(fingerprint, *registers.arguments[i]);
    fingerprint = add_to_fingerprint(fingerprint, sci_os_context_sp(context));
    return add_to_fingerprint(fingerprint, *registers.pc);
}

/* The result has overwritten either the call's number or its first argument, but not both. */
static bool is_at_end_of_sleep(ucontext_t *context, struct sci_sleep sleep)
{
    struct sci_call_registers registers = sci_os_call_registers(context);
    return fingerprint_of_context(context) == sleep.fingerprint &&
           (registers.call == registers.result ? *registers.arguments[0] == sleep.first_argument
                                               : *registers.call == sleep.call);
}

#ifdef __x86_64__
/* With no word from /proc, the EINTR may also be that of a handler which has only just returned. To
 * resume is then as if its signal had come before the call, unless the call sets a mask. */
static bool is_sleep_without_mask(uint32_t call, uintptr_t *const arguments[SCI_CALL_ARGUMENTS])
{
    return call == SYS_nanosleep || call == SYS_clock_nanosleep || call == SYS_pause ||
           call == SYS_poll || call == SYS_select || call == SYS_epoll_wait ||
           call == SYS_rt_sigtimedwait || (call == SYS_ppoll && !*arguments[3]) ||
           (call == SYS_epoll_pwait && !*arguments[4]) || (call == SYS_pselect6 && !*arguments[5]);
}

/* Knows: mov $call, %eax; syscall. */
static struct sci_sleep find_sleep_in_code(ucontext_t *context)
{
    struct sci_call_registers registers = sci_os_call_registers(context);
    uint8_t code[7];
    uintptr_t start = *registers.pc - sizeof code, page_mask = -(uintptr_t)SCI_PAGE_BYTES;
    if (!sci_os_page_is_readable(start & page_mask) ||
        !sci_os_page_is_readable((*registers.pc - 1) & page_mask))
        return (struct sci_sleep){0};
    __builtin_memcpy(code, (const void *)start, sizeof code);
    struct sci_sleep sleep = {fingerprint_of_context(context), *registers.arguments[0], 0};
    __builtin_memcpy(&sleep.call, code + 1, sizeof sleep.call);
    bool is_sleep = code[0] == 0xb8 && code[5] == 0x0f && code[6] == 0x05 &&
                    is_sleep_without_mask(sleep.call, registers.arguments);
    return is_sleep ? sleep : (struct sci_sleep){0};
}

/* The syscall instruction puts its return address in %rcx. So no code reads that register after it,
 * and a mark there lasts until the next call. */
enum { ENDED_SLEEP_MARK = -EINTR };

void sci_os_mark_sleep_as_ended(ucontext_t *context)
{
    greg_t *registers = context->uc_mcontext.gregs;
    if (registers[REG_RAX] == -EINTR && find_sleep_in_code(context).fingerprint)
        registers[REG_RCX] = ENDED_SLEEP_MARK;
}

static bool sleep_is_marked_as_ended(const ucontext_t *context)
{
    return context->uc_mcontext.gregs[REG_RCX] == ENDED_SLEEP_MARK;
}
#else
/* No code says what the first argument was. */
static struct sci_sleep find_sleep_in_code(ucontext_t *context)
{
    (void)context;
    return (struct sci_sleep){0};
}

void sci_os_mark_sleep_as_ended(ucontext_t *context)
{
    (void)context;
}

static bool sleep_is_marked_as_ended(const ucontext_t *context)
{
    (void)context;
    return false;
}
#endif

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

/* `option` is SO_RCVTIMEO or SO_SNDTIMEO. Other kinds of file have no limit. */
static struct sleep_limit limit_of_socket(uintptr_t fd, int option, intptr_t result)
{
    struct timeval time = {0};
    socklen_t size = sizeof time;
    SCI_LIBC_SYSCALL(getsockopt, fd, SOL_SOCKET, option, &time, &size);
    struct sci_timespec limit = {time.tv_sec, time.tv_usec * 1000};
    return limit_in_timespec(time.tv_sec || time.tv_usec ? (uintptr_t)&limit : 0, result);
}

/* Calls that are not here have no limit, an absolute one, or one that the kernel counts down. So
 * has a nanosleep that keeps the request and the remainder in one place. */
static struct sleep_limit limit_of_sleep(struct sci_sleep sleep,
                                         uintptr_t *const arguments[SCI_CALL_ARGUMENTS])
{
    enum { FUTEX_COMMAND_BITS = 0x7f, FUTEX_RELATIVE_WAIT = 0 };
    enum { EPOLL_PWAIT2_CALL = 441 }; /* On every CPU. Older headers lack it. */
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
    case EPOLL_PWAIT2_CALL:
        return limit_in_timespec(fourth, 0);
    case SYS_semtimedop:
        return limit_in_timespec(fourth, -EAGAIN);
    case SYS_io_getevents:
        return limit_in_timespec(*arguments[4], 0);
    case SYS_accept:
    case SYS_accept4:
    case SYS_read:
    case SYS_readv:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
        return limit_of_socket(sleep.first_argument, SO_RCVTIMEO, -EAGAIN);
    case SYS_sendfile:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_sendto:
    case SYS_write:
    case SYS_writev:
        return limit_of_socket(sleep.first_argument, SO_SNDTIMEO, -EAGAIN);
    case SYS_connect:
        return limit_of_socket(sleep.first_argument, SO_SNDTIMEO, -EINPROGRESS);
    default:
        return NO_SLEEP_LIMIT;
    }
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

void sci_os_resume_sleep(const siginfo_t *info, ucontext_t *context, struct sci_resumed_sleep *last)
{
    struct sci_call_registers registers = sci_os_call_registers(context);
    if (*registers.result != (uintptr_t)-EINTR || sleep_is_marked_as_ended(context)) {
        last->first_resumed_ns = 0;
        return;
    }
    /* /proc may be closed to us, or the thread may have gone to sleep after it was read. */
    struct sci_sleep sleep = find_sleep_in_signal(info);
    if (!is_at_end_of_sleep(context, sleep))
        sleep =
            is_at_end_of_sleep(context, last->sleep) ? last->sleep : find_sleep_in_code(context);
    /* A signal of the program's that came meanwhile would have ended the sleep too. */
    sci_signal_mask unfelt =
        sci_mask_of_set(&context->uc_sigmask) | SCI_MASK_OF(SCI_PRIVATE_SIGNAL);
    if (!is_at_end_of_sleep(context, sleep) || sleep.call == SYS_close ||
        sleep.call == SYS_restart_syscall || sci_os_pending_signals() & ~unfelt) {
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
