/* One lock table for the mutex tests, and ways to see what the checker says. */
#ifndef TESTS_MUTEX_FIXTURE_H
#define TESTS_MUTEX_FIXTURE_H

#include "support/child.h"

#include <sancommon/mutex.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <setjmp.h>

/* early < outer < middle < inner, and middle < shard, node. `apart` is related to none. */
enum { EARLY, OUTER, MIDDLE, INNER, APART, SHARD, NODE, LEAF, OTHER_LEAF, TYPE_COUNT };
enum { MULTI_COUNT = 256 };

extern const sc_lock_type types[TYPE_COUNT];
extern sc_lock_table table;
extern sc_mutex early, outer, middle, inner, apart, leaf, other_leaf;
extern sc_mutex shards[MULTI_COUNT], nodes[MULTI_COUNT];

extern _Thread_local jmp_buf violation_exit;
extern _Thread_local sc_lock_violation last_violation;
void catch_violations(void);

/* Runs a statement, and gives the kind of violation that it raised. */
#define violation_of(...)              \
    ({                                 \
        catch_violations();            \
        if (!setjmp(violation_exit)) { \
            __VA_ARGS__;               \
        }                              \
        sc_set_lock_handler(NULL);     \
        last_violation.kind;           \
    })

pthread_t start_thread(void *(*body)(void *), void *argument);
void *join_thread(pthread_t thread);
/* Return once a thread sleeps on the mutex, or has waited long enough to claim it. */
void await_waiter(const sc_mutex *mutex);
void await_claim(const sc_mutex *mutex);

#endif
