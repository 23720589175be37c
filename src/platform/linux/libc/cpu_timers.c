/* Timers that signal as a thread or the process uses CPU time. The system calls are raw, since
 * libc's refuse the private signal. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/cpu_timers.h"

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"
#include "platform/linux/proc.h"

#include <sys/utsname.h>
#include <time.h>

struct kernel_sigevent {
    void *value;
    int32_t signal, notify, thread;
    int32_t padding[11];
};

enum { KERNEL_SIGEV_THREAD_ID = 4, NS_PER_SECOND = 1000000000 };

/* As in the kernel's posix-timers_types.h. The first counts all ticks, and the second those that
 * find a thread outside the kernel. */
enum { CPUCLOCK_PROF = 0, CPUCLOCK_VIRT = 1, CPUCLOCK_PERTHREAD_MASK = 4 };

/* An `owner` of 0 is the caller. */
static int32_t cpu_clock_of(sci_os_id owner, uint32_t kind)
{
    return (int32_t)(~(uint32_t)owner << 3 | kind);
}

static uint64_t ns_of_timespec(struct sci_timespec time)
{
    return (uint64_t)time.seconds * NS_PER_SECOND + (uint64_t)time.nanoseconds;
}

static struct sci_timespec timespec_of_ns(uint64_t ns)
{
    return (struct sci_timespec){(intptr_t)(ns / NS_PER_SECOND), (intptr_t)(ns % NS_PER_SECOND)};
}

static uint64_t read_cpu_clock(int32_t clock)
{
    struct sci_timespec time = {0};
    SCI_SYSCALL(clock_gettime, clock, &time);
    return ns_of_timespec(time);
}

uint64_t sci_os_thread_cpu_ns(void)
{
    return read_cpu_clock(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t sci_os_process_cpu_ns(void)
{
    return read_cpu_clock(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t sci_os_tick_ns(void)
{
    struct sci_timespec tick = {0};
    SCI_LIBC_SYSCALL(clock_getres, cpu_clock_of(0, CPUCLOCK_PROF), &tick);
    return ns_of_timespec(tick);
}

bool sci_os_is_process_clock(int32_t clock)
{
    return clock == CLOCK_PROCESS_CPUTIME_ID || (clock < 0 && !(clock & CPUCLOCK_PERTHREAD_MASK));
}

static sci_timer create_cpu_timer(int32_t clock, struct kernel_sigevent event)
{
    sci_timer timer = SCI_NO_TIMER;
    event.signal = SCI_PRIVATE_SIGNAL;
    return SCI_LIBC_SYSCALL(timer_create, clock, &event, &timer) == 0 ? timer : SCI_NO_TIMER;
}

sci_timer sci_os_create_thread_timer(sci_os_id thread, void *value)
{
    return create_cpu_timer(cpu_clock_of(thread, CPUCLOCK_PERTHREAD_MASK | CPUCLOCK_PROF),
                            (struct kernel_sigevent){.value = value,
                                                     .notify = KERNEL_SIGEV_THREAD_ID,
                                                     .thread = (int32_t)thread});
}

static bool kernel_is_at_least(unsigned major, unsigned minor)
{
    struct utsname names = {0};
    SCI_LIBC_SYSCALL(uname, &names);
    const char *at = names.release;
    uint64_t own_major = sci_take_proc_number(&at, 10), own_minor = sci_take_proc_number(&at, 10);
    return own_major != major ? own_major > major : own_minor >= minor;
}

/* A program that needs no library, such as one in pure Go, has libc only because we are preloaded.
 * It takes the private signal for itself, and dies if that reaches a thread which it did not make.
 */
static bool program_uses_libc(void)
{
    const struct r_debug *loader = sci_loader_debug_record();
    return loader && sci_dynamic_entry(loader->r_map, DT_NEEDED);
}

/* Linux before 6.4 would rather signal the main thread, and so would cut short its sleep. */
sci_timer sci_os_create_process_timer(void *value)
{
    if (!kernel_is_at_least(6, 4) || !program_uses_libc())
        return SCI_NO_TIMER;
    return create_cpu_timer(cpu_clock_of(0, CPUCLOCK_VIRT),
                            (struct kernel_sigevent){.value = value, .notify = SIGEV_SIGNAL});
}

void sci_os_set_timer(sci_timer timer, uint64_t first_ns, uint64_t period_ns)
{
    struct sci_timespec period_and_first[] = {timespec_of_ns(period_ns), timespec_of_ns(first_ns)};
    if (timer != SCI_NO_TIMER)
        SCI_LIBC_SYSCALL(timer_settime, timer, 0, period_and_first, NULL);
}

void sci_os_delete_timer(sci_timer timer)
{
    if (timer != SCI_NO_TIMER)
        SCI_LIBC_SYSCALL(timer_delete, timer);
}

const volatile char *sci_os_find_single_threaded_flag(void)
{
    return (const volatile char *)sci_start_symbol("__libc_single_threaded", &(size_t){0});
}
