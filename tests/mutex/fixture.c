/* Defines the lock table and the ways to watch the checker that fixture.h declares. */
#include "fixture.h"

#include "mutex/state.h"

#include <stdlib.h>
#include <unistd.h>

const sc_lock_type types[] = {
    [EARLY] = {.name = "early", .may_lock = SC_BIT(OUTER)},
    [OUTER] = {.name = "outer", .may_lock = SC_BIT(MIDDLE)},
    [MIDDLE] = {.name = "middle", .may_lock = SC_BIT(INNER) | SC_BIT(SHARD) | SC_BIT(NODE)},
    [INNER] = {.name = "inner"},
    [APART] = {.name = "apart"},
    [SHARD] = {.name = "shard", .flags = SC_LOCK_MULTI},
    [NODE] = {.name = "node", .flags = SC_LOCK_MULTI | SC_LOCK_ANY_ORDER},
    [LEAF] = {.name = "leaf", .flags = SC_LOCK_LEAF},
    [OTHER_LEAF] = {.name = "other leaf", .flags = SC_LOCK_LEAF},
};
sc_lock_table table = SC_LOCK_TABLE(types);

sc_mutex early = SC_MUTEX(&table, EARLY), outer = SC_MUTEX(&table, OUTER),
         middle = SC_MUTEX(&table, MIDDLE), inner = SC_MUTEX(&table, INNER),
         apart = SC_MUTEX(&table, APART), leaf = SC_MUTEX(&table, LEAF),
         other_leaf = SC_MUTEX(&table, OTHER_LEAF);
sc_mutex shards[] = {[0 ... MULTI_COUNT - 1] = SC_MUTEX(&table, SHARD)};
sc_mutex nodes[] = {[0 ... MULTI_COUNT - 1] = SC_MUTEX(&table, NODE)};

_Thread_local jmp_buf violation_exit;
_Thread_local sc_lock_violation last_violation;

static void keep_violation(const sc_lock_violation *violation)
{
    last_violation = *violation;
    longjmp(violation_exit, 1);
}

void catch_violations(void)
{
    last_violation = (sc_lock_violation){.kind = SC_VIOLATION_NONE};
    sc_set_lock_handler(keep_violation);
}

pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, body, argument) != 0)
        abort();
    return thread;
}

void *join_thread(pthread_t thread)
{
    void *result;
    if (pthread_join(thread, &result) != 0)
        abort();
    return result;
}

void await_waiter(const sc_mutex *mutex)
{
    while (!(sci_mutex_state(mutex) & (SCI_SLEEPERS | SCI_CLAIM)))
        usleep(100);
}

void await_claim(const sc_mutex *mutex)
{
    while (!(sci_mutex_state(mutex) & SCI_CLAIM))
        usleep(100);
}
