/* Short forms for the registry's tests. Each test has its own process, so its own `threads`. */
#ifndef TESTS_THREAD_REGISTRY_FIXTURES_H
#define TESTS_THREAD_REGISTRY_FIXTURES_H

#include <sancommon/process.h>
#include <sancommon/thread_wrapper.h>

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

extern sc_registry threads;

/* Above any that Linux gives out. */
enum { FAKE_OS_ID = 1 << 23 };

#define assert_status(call, expected)                                         \
    do {                                                                      \
        sc_status actual = (call);                                            \
        cr_assert_eq(actual, expected, #call ": %s", sc_status_text(actual)); \
    } while (0)
#define assert_ok(call) assert_status(call, SC_OK)

/* For where Criterion's assertions cannot run: handlers, other threads, children and long loops. */
#define require(condition) \
    ((condition) ? (void)0 : fail_requirement(#condition, __FILE__, __LINE__))
_Noreturn void fail_requirement(const char *condition, const char *file, unsigned line);

sc_thread_id add_thread(sc_thread_spec spec);
sc_thread_id add_running(uint64_t os_id);
/* Takes a thread with a made-up OS id from its add to its join. */
sc_thread_id live_and_join(void);
sc_thread_info info_of(sc_thread_id id);
/* Checks the counts and both lookups against a walk. No other thread may make changes. */
void require_consistent(void);

uint64_t own_os_id(void);
/* Creates a thread through the wrapper, or behind the registry's back. */
pthread_t create_wrapped(void *(*routine)(void *), void *argument);
pthread_t create_plain(void *(*routine)(void *), void *argument);
void wait_until_set(atomic_bool *flag);
/* pthread_join returns a moment before the kernel forgets the thread. */
void wait_until_gone(uint64_t os_id);

#endif
