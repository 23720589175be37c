/* All that this program has in place of a libc. */
#ifndef EXAMPLES_FREESTANDING_SYSTEM_H
#define EXAMPLES_FREESTANDING_SYSTEM_H

#include <stdbool.h>
#include <stdint.h>

struct task {
    _Alignas(16) char stack[128 << 10];
    _Atomic uint32_t os_id; /* The kernel clears it when the thread has ended. */
};

/* Runs `body` on a new thread. */
bool start_task(struct task *task, void (*body)(void *), void *argument);
void wait_for_task(struct task *task);
intptr_t own_os_id(void);
_Noreturn void exit_process(intptr_t status);

/* _start calls it. */
_Noreturn void run(void);

#endif
