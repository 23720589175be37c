/* Lets the tests compile before glibc 2.28. Those that call these are in cannot-run.txt. */
#ifndef TESTS_OLD_GLIBC_THREADS_H
#define TESTS_OLD_GLIBC_THREADS_H

#if __has_include_next(<threads.h>)
#include_next <threads.h>
#else
#include <pthread.h>

typedef pthread_t thrd_t;
typedef int (*thrd_start_t)(void *);
enum { thrd_success };

__attribute__((weak)) int thrd_create(thrd_t *thread, thrd_start_t start, void *argument);
__attribute__((weak)) int thrd_join(thrd_t thread, int *result);
__attribute__((weak)) int thrd_detach(thrd_t thread);
__attribute__((weak, noreturn)) void thrd_exit(int result);
#endif

#endif
