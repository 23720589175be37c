/* The part of the seam that the thread registry adds. */
#ifndef SCI_PLATFORM_SEAM_THREADS_H
#define SCI_PLATFORM_SEAM_THREADS_H

#include "platform/seam/core.h"

/* Any member is 0 if the port does not know it. */
struct sci_os_thread {
    uint64_t handle;                 /* Its pthread_t. */
    uintptr_t stack_low, stack_high; /* Its own stack, even while it runs on another. */
    bool is_main;
};

/* Describes the calling thread. */
void sci_os_describe_thread(struct sci_os_thread *thread);

/* True if a thread has run its last instruction, though it is not yet gone. A join can return in
 * between. It may be slow, and false if the port cannot tell. */
bool sci_os_thread_is_exiting(sci_os_id id);

/* Adds the calling thread to every registry. A port calls it on a worker that the system has just
 * made. Such a port defines it weakly, so it is NULL unless a registry is linked. */
extern __attribute__((visibility("hidden"))) void (*sci_adopt_system_worker)(void);

#endif
