/* Creates POSIX threads that a registry knows from their first instruction. Needs libc. */
#ifndef SANCOMMON_THREAD_WRAPPER_H
#define SANCOMMON_THREAD_WRAPPER_H

#include "thread_registry.h"

#include <pthread.h>

SC_BEGIN_DECLS

typedef int sc_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                              void *(*routine)(void *), void *argument);

/* Calls `create` with the last four arguments, and adds, starts and in time finishes the thread's
 * record. `spec` may be NULL. Where it is silent, the parent is the caller, the user id is the
 * pthread_t, and `attributes` says whether the thread is detached.
 *
 * The record starts just before `routine`. If `create` is another tool's wrapper, whose code on the
 * new thread reaches sc_registry_self sooner, that code is adopted as a short thread of its own.
 *
 * Threads: Any.
 * Signals: Not for a handler.
 * Failure: Returns the error of `create`, and withdraws the record. If no record can be made it
 *          creates no thread, and returns EINVAL for a bad `spec` or else EAGAIN. */
int sc_registry_create_thread(sc_registry *registry, const sc_thread_spec *spec,
                              sc_pthread_create *create, pthread_t *thread,
                              const pthread_attr_t *attributes, void *(*routine)(void *),
                              void *argument);

SC_END_DECLS

#endif
