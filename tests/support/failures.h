/* Makes the seam fail on demand. Every test program is linked with these wrappers. */
#ifndef TESTS_SUPPORT_FAILURES_H
#define TESTS_SUPPORT_FAILURES_H

#include <stdbool.h>

enum seam_call { SEAM_MAP, SEAM_OPEN, SEAM_READ, SEAM_WRITE, SEAM_CALL_COUNT };

/* Lets `successes` calls through, and fails the next one. */
void fail_once(enum seam_call call, unsigned successes);
/* Lets `successes` calls through, and fails all later ones. */
void fail_from(enum seam_call call, unsigned successes);
/* Lets every call through again, and returns whether one had failed. */
bool stop_failing(enum seam_call call);
/* Runs `action` once, inside the next such call on any thread. */
void run_before_next(enum seam_call call, void (*action)(void));

#endif
