/* What <pthread/introspection.h> declares. Not every cross toolchain has that header. */
#ifndef SCI_PLATFORM_DARWIN_INTROSPECTION_H
#define SCI_PLATFORM_DARWIN_INTROSPECTION_H

#include <pthread.h>
#include <stddef.h>

/* PTHREAD_INTROSPECTION_THREAD_CREATE and so on. */
enum { SCI_EVENT_CREATE = 1, SCI_EVENT_START, SCI_EVENT_TERMINATE, SCI_EVENT_DESTROY };

typedef void sci_introspection_hook(unsigned event, pthread_t thread, void *address, size_t size);

/* Returns the hook that was there, which the new one must call. */
sci_introspection_hook *pthread_introspection_hook_install(sci_introspection_hook *hook);

#endif
