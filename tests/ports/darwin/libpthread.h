/* Plays Darwin's thread events on Linux, in the order that libpthread sends them.
 * The link routes pthread_create here, so every test's threads send them too. */
#ifndef TESTS_PORTS_DARWIN_LIBPTHREAD_H
#define TESTS_PORTS_DARWIN_LIBPTHREAD_H

#include "platform/darwin/introspection.h"

/* Makes a thread as the system makes a dispatch worker: it sends CREATE itself. */
pthread_t start_system_worker(void *(*body)(void *), void *argument);

void send_event(unsigned event, pthread_t thread);

/* A hook for a test to install before the library's. It counts events, and then calls this if set.
 */
extern sci_introspection_hook *_Atomic earlier_hooks_action;
extern _Atomic unsigned earlier_hooks_counts[SCI_EVENT_DESTROY + 1];
sci_introspection_hook earlier_hook;

/* If set, it is called once a hook is in place, before the install returns. */
extern void (*during_install)(void);

#endif
