/* CPU clocks, and timers on them that send the private signal, with SI_TIMER and `value`.
 * The rules at the top of os.h hold here too.
 *
 * The kernel looks at such timers only at its tick. These count ticks too: each one that finds a
 * thread running advances its clock by a whole tick. The clocks that are read are exact. */
#ifndef SCI_PLATFORM_LINUX_LIBC_CPU_TIMERS_H
#define SCI_PLATFORM_LINUX_LIBC_CPU_TIMERS_H

#include "platform/os.h"

typedef int32_t sci_timer;
#define SCI_NO_TIMER ((sci_timer)-1)

uint64_t sci_os_thread_cpu_ns(void);
uint64_t sci_os_process_cpu_ns(void);
uint64_t sci_os_tick_ns(void);
/* True for the id of a clock that counts the CPU time of a whole process. */
bool sci_os_is_process_clock(int32_t clock);

/* Returns a timer that signals a thread of this process, or SCI_NO_TIMER. */
sci_timer sci_os_create_thread_timer(sci_os_id thread, void *value);
/* Returns a timer on the time that the whole process spends outside the kernel, or SCI_NO_TIMER.
 * It signals the thread that is running, unless that blocks the signal. */
sci_timer sci_os_create_process_timer(void *value);
/* A `first_ns` of 0 stops it, and a `period_ns` of 0 has it expire once. */
void sci_os_set_timer(sci_timer timer, uint64_t first_ns, uint64_t period_ns);
void sci_os_delete_timer(sci_timer timer);

/* Returns a flag that is true until libc has put in its own handler of the private signal, as it
 * does for its first thread. Returns NULL for a libc that does so at another time. */
const volatile char *sci_os_find_single_threaded_flag(void);

#endif
