/* What the checker reports, each beside a safe case that differs in one thing. */
#include "fixture.h"

TestSuite(lock_order, .timeout = 120);

static sc_violation_kind take_pair(sc_mutex *first, sc_mutex *second)
{
    sc_mutex_lock(first);
    sc_violation_kind kind = violation_of(sc_mutex_lock(second), sc_mutex_unlock(second));
    sc_mutex_unlock(first);
    return kind;
}

Test(lock_order, follows_the_table_transitively)
{
    cr_assert_eq(take_pair(&outer, &middle), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&middle, &outer), SC_VIOLATION_ORDER);
    cr_assert_eq(take_pair(&early, &inner), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&inner, &early), SC_VIOLATION_ORDER);
}

Test(lock_order, forbids_types_with_no_path_between_them)
{
    cr_assert_eq(take_pair(&outer, &apart), SC_VIOLATION_UNRELATED);
    cr_assert_eq(take_pair(&apart, &outer), SC_VIOLATION_UNRELATED);
}

Test(lock_order, allows_a_leaf_under_all_but_a_leaf)
{
    cr_assert_eq(take_pair(&apart, &leaf), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&leaf, &apart), SC_VIOLATION_UNDER_LEAF);
    cr_assert_eq(take_pair(&leaf, &other_leaf), SC_VIOLATION_UNDER_LEAF);
}

Test(lock_order, wants_multi_mutexes_in_ascending_order_unless_vouched_for)
{
    sc_mutex second_inner = SC_MUTEX(&table, INNER);
    cr_assert_eq(take_pair(&shards[0], &shards[1]), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&shards[1], &shards[0]), SC_VIOLATION_ADDRESS_ORDER);
    cr_assert_eq(take_pair(&nodes[1], &nodes[0]), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&inner, &second_inner), SC_VIOLATION_SAME_TYPE);
}

Test(lock_order, reports_a_relock_in_any_mode_before_blocking)
{
    cr_assert_eq(take_pair(&inner, &inner), SC_VIOLATION_RELOCK);
    cr_assert_eq(take_pair(&nodes[0], &nodes[0]), SC_VIOLATION_RELOCK);
    sc_mutex_read_lock(&shards[0]);
    cr_assert_eq(violation_of(sc_mutex_read_lock(&shards[0])), SC_VIOLATION_RELOCK);
    cr_assert_eq(violation_of(sc_mutex_lock(&shards[0])), SC_VIOLATION_RELOCK);
    cr_assert_not(sc_mutex_try_lock(&shards[0]) || sc_mutex_try_read_lock(&shards[0]));
    sc_mutex_read_unlock(&shards[0]);
}

Test(lock_order, exempts_try_lock_but_weighs_every_lock_held)
{
    sc_mutex_lock(&middle);
    cr_assert(sc_mutex_try_lock(&early));
    cr_assert_eq(violation_of(sc_mutex_lock(&outer)), SC_VIOLATION_ORDER);
    cr_assert_str_eq(last_violation.wanted.name, "outer");
    cr_assert_str_eq(last_violation.conflict.name, "middle");
    cr_assert_eq(last_violation.held_count, 2);
    cr_assert_eq(last_violation.held[1].mutex, &early);
    sc_mutex_unlock(&middle);
    cr_assert_eq(violation_of(sc_mutex_lock(&outer)), SC_VIOLATION_NONE);
}

Test(lock_order, applies_only_the_leaf_rule_between_tables)
{
    static sc_lock_table second_table = SC_LOCK_TABLE(types);
    sc_mutex foreign = SC_MUTEX(&second_table, OUTER);
    cr_assert_eq(take_pair(&inner, &foreign), SC_VIOLATION_NONE);
    cr_assert_eq(take_pair(&leaf, &foreign), SC_VIOLATION_UNDER_LEAF);
    sc_mutex_lock(&inner);
    cr_assert_eq(take_pair(&foreign, &middle), SC_VIOLATION_ORDER);
}

Test(lock_order, reports_an_unlock_in_the_wrong_mode_or_without_the_lock)
{
    cr_assert_eq(violation_of(sc_mutex_unlock(&inner)), SC_VIOLATION_NOT_OWNER);
    sc_mutex_lock(&outer);
    sc_mutex_read_lock(&inner);
    cr_assert_eq(violation_of(sc_mutex_unlock(&inner)), SC_VIOLATION_WRONG_MODE);
    cr_assert_eq(violation_of(sc_mutex_read_unlock(&outer)), SC_VIOLATION_WRONG_MODE);
    cr_assert_eq(violation_of(sc_mutex_unlock(&outer), sc_mutex_read_unlock(&inner)),
                 SC_VIOLATION_NONE);
}

static void *misuse_inner(void *unused)
{
    cr_assert_eq(violation_of(sc_mutex_unlock(&inner)), SC_VIOLATION_NOT_OWNER);
    cr_assert_eq(violation_of(sc_mutex_assert_held(&inner)), SC_VIOLATION_NOT_HELD);
    return unused;
}

Test(lock_order, knows_which_thread_holds_a_mutex)
{
    sc_mutex_lock(&inner);
    join_thread(start_thread(misuse_inner, NULL));
    cr_assert_eq(violation_of(sc_mutex_assert_held(&inner)), SC_VIOLATION_NONE);
}

Test(lock_order, reports_a_mutex_with_no_table_or_no_type)
{
    sc_mutex mutex = {0};
    cr_assert_eq(violation_of(sc_mutex_lock(&mutex)), SC_VIOLATION_UNINITIALIZED);
    cr_assert_eq(violation_of(sc_mutex_try_lock(&mutex)), SC_VIOLATION_UNINITIALIZED);
    cr_assert_eq(violation_of(sc_mutex_unlock(&mutex)), SC_VIOLATION_UNINITIALIZED);
    const unsigned undefined[] = {TYPE_COUNT, 64, 1u << 31};
    for (volatile size_t index = 0; index < 3; index++) {
        sc_mutex_init(&mutex, &table, undefined[index]);
        cr_assert_eq(violation_of(sc_mutex_lock(&mutex)), SC_VIOLATION_UNDEFINED_TYPE);
    }
    sc_mutex_init(&mutex, &table, INNER);
    cr_assert_eq(violation_of(sc_mutex_lock(&mutex)), SC_VIOLATION_NONE);
}

Test(lock_order, holds_locks_up_to_the_limit)
{
    for (size_t index = 0; index < SC_MAX_HELD_LOCKS; index++)
        sc_mutex_lock(&shards[index]);
    cr_assert_eq(violation_of(sc_mutex_lock(&leaf)), SC_VIOLATION_TOO_MANY);
    cr_assert_eq(last_violation.held_count, SC_MAX_HELD_LOCKS);
    sc_mutex_unlock(&shards[0]);
    cr_assert_eq(violation_of(sc_mutex_lock(&leaf)), SC_VIOLATION_NONE);
}

Test(lock_order, walks_hand_over_hand_past_the_limit)
{
    sc_mutex_lock(&shards[0]);
    for (size_t index = 1; index < MULTI_COUNT; index++) {
        sc_mutex_lock(&shards[index]);
        sc_mutex_unlock(&shards[index - 1]);
    }
    cr_assert_eq(violation_of(sc_assert_no_locks_held()), SC_VIOLATION_LOCKS_HELD);
    cr_assert_eq(last_violation.held_count, 1);
}

Test(lock_order, finds_every_record_as_the_oldest_are_released)
{
    sc_mutex_lock(&nodes[0]);
    for (size_t index = 0; index < 2 * SC_MAX_HELD_LOCKS; index++) {
        sc_mutex *oldest = &nodes[index % 3], *next = &nodes[(index + 1) % 3];
        sc_mutex_read_lock(&nodes[9]);
        sc_mutex_lock(next);
        sc_mutex_lock(&leaf);
        sc_mutex_read_unlock(&nodes[9]);
        sc_mutex_unlock(oldest);
        cr_assert_eq(violation_of(sc_assert_no_locks_held()), SC_VIOLATION_LOCKS_HELD);
        cr_assert_eq(last_violation.held_count, 2);
        cr_assert(last_violation.held[0].mutex == next && last_violation.held[1].mutex == &leaf);
        sc_mutex_unlock(&leaf);
    }
}

Test(lock_order, asserts_modes_and_permission)
{
    cr_assert_eq(violation_of(sc_assert_no_locks_held()), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(sc_mutex_assert_read_held(&middle)), SC_VIOLATION_NOT_HELD);
    sc_mutex_read_lock(&middle);
    cr_assert_eq(violation_of(sc_mutex_assert_read_held(&middle)), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(sc_mutex_assert_held(&middle)), SC_VIOLATION_NOT_HELD);
    cr_assert_eq(violation_of(sc_mutex_assert_may_lock(&inner)), SC_VIOLATION_NONE);
    cr_assert_eq(violation_of(sc_mutex_assert_may_lock(&outer)), SC_VIOLATION_ORDER);
    cr_assert(sc_mutex_try_lock(&inner), "the assertion must not take the mutex");
}
