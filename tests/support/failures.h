/* Makes the platform interface fail on demand. Every test program is linked with these wrappers. */
#ifndef TESTS_SUPPORT_FAILURES_H
#define TESTS_SUPPORT_FAILURES_H

#include <stdbool.h>

enum os_call { OS_MAP, OS_OPEN, OS_READ, OS_WRITE, OS_CALL_COUNT };

/* Lets `successes` calls through, and fails the next one. */
void fail_once(enum os_call call, unsigned successes);
/* Lets `successes` calls through, and fails all later ones. */
void fail_from(enum os_call call, unsigned successes);
/* Lets every call through again, and returns whether one had failed. */
bool stop_failing(enum os_call call);
/* Runs `action` once, inside the next such call on any thread. */
void run_before_next(enum os_call call, void (*action)(void));

#endif
