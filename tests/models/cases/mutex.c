/* Exclusion and progress of the mutex, alone and across fork. No long nap ends here unless a case
 * says so, which makes a lost wake-up a deadlock. */
#include "models/model.h"
#include "process/thread.h"

#include <sancommon/mutex.h>
#include <sancommon/process.h>

enum { OUTER, INNER, LEAF };
static const sc_lock_type types[] = {
    [OUTER] = {.name = "outer", .may_lock = SC_BIT(INNER)},
    [INNER] = {.name = "inner"},
    [LEAF] = {.name = "leaf", .flags = SC_LOCK_LEAF},
};
static sc_lock_table table = SC_LOCK_TABLE(types);

/* The counts differ only while a writer is inside. Any overlap with one is also a data race. */
struct guarded {
    sc_mutex mutex;
    unsigned begun, ended;
};

static struct guarded outer = {.mutex = SC_MUTEX(&table, OUTER)};
static struct guarded inner = {.mutex = SC_MUTEX(&table, INNER)};
static struct guarded leaf = {.mutex = SC_MUTEX(&table, LEAF)};

static void change(struct guarded *data)
{
    EXPECT(data->begun++ == data->ended);
    model_pause();
    data->ended++;
}

static void write_to(struct guarded *data)
{
    sc_mutex_lock(&data->mutex);
    change(data);
    sc_mutex_unlock(&data->mutex);
}

static void try_writing_to(struct guarded *data)
{
    if (!sc_mutex_try_lock(&data->mutex))
        return;
    change(data);
    sc_mutex_unlock(&data->mutex);
}

static void write_once(void)
{
    write_to(&outer);
}

static void write_twice(void)
{
    write_to(&outer);
    write_to(&outer);
}

static void try_once(void)
{
    try_writing_to(&outer);
}

static void read_once(void)
{
    sc_mutex_read_lock(&outer.mutex);
    model_pause();
    EXPECT(outer.begun == outer.ended);
    sc_mutex_read_unlock(&outer.mutex);
}

static void close_table(void)
{
    write_to(&leaf);
}

static void expect_all_free(void)
{
    EXPECT(sc_mutex_try_lock(&outer.mutex) && sc_mutex_try_lock(&inner.mutex) &&
           sc_mutex_try_lock(&leaf.mutex));
}

#define MUTEX_CASE(name, ...) \
    MODEL_CASE(name, .prepare = close_table, .conclude = expect_all_free, __VA_ARGS__)

MODEL_CASE(mutex_first_use, .threads = {write_once, write_once}, .preemptions = 3);
MUTEX_CASE(mutex_two_writers, .threads = {write_twice, write_twice}, .preemptions = 3);
MUTEX_CASE(mutex_release_interrupted, .threads = {write_twice, write_once}, .preemptions = 3,
           .naps_end = true);
MUTEX_CASE(mutex_three_writers, .threads = {write_once, write_once, write_once}, .preemptions = 2);
MUTEX_CASE(mutex_two_readers, .threads = {write_once, read_once, read_once}, .preemptions = 2);
MUTEX_CASE(mutex_one_reader, .threads = {write_once, write_once, read_once}, .preemptions = 2);
MUTEX_CASE(mutex_try_lock, .threads = {write_once, read_once, try_once}, .preemptions = 2);
MUTEX_CASE(mutex_four_threads, .threads = {write_once, write_once, read_once, read_once},
           .preemptions = 1);

static unsigned users_done;

static void free_if_last(void)
{
    sc_mutex_lock(&outer.mutex);
    bool is_last = ++users_done == 2;
    sc_mutex_unlock(&outer.mutex);
    if (is_last)
        model_free(&outer.mutex, sizeof outer.mutex);
}

MODEL_CASE(mutex_freed_after_unlock, .prepare = close_table,
           .threads = {free_if_last, free_if_last}, .preemptions = 3);

/* Each record must belong to its own thread: a shared state is a race or a violation. */
static void write_as_two_threads(void)
{
    write_to(&inner);
    model_become_new_thread();
    write_to(&inner);
}

MUTEX_CASE(thread_state_reused, .threads = {write_as_two_threads, write_once}, .preemptions = 3);
MUTEX_CASE(thread_state_reused_without_tls, .threads = {write_as_two_threads, write_once},
           .preemptions = 3, .has_no_tls = true);

/* Signals */

static bool holds_inner;

static void write_hand_over_hand(void)
{
    sc_mutex_lock(&outer.mutex);
    sc_mutex_lock(&inner.mutex);
    holds_inner = true;
    change(&outer);
    sc_mutex_unlock(&outer.mutex);
    change(&inner);
    holds_inner = false;
    sc_mutex_unlock(&inner.mutex);
    sc_assert_no_locks_held();
}

static void lock_in_handler(void)
{
    try_writing_to(&outer);
    write_to(&leaf);
    if (holds_inner)
        sc_mutex_assert_held(&inner.mutex);
}

static void write_outer_and_leaf(void)
{
    write_to(&outer);
    write_to(&leaf);
}

MUTEX_CASE(mutex_in_handler, .threads = {write_hand_over_hand, write_outer_and_leaf},
           .signal_handler = lock_in_handler, .preemptions = 1);
MUTEX_CASE(mutex_in_handler_without_tls, .threads = {write_hand_over_hand, write_outer_and_leaf},
           .signal_handler = lock_in_handler, .preemptions = 1, .has_no_tls = true);

static void release_from_the_middle(void)
{
    sc_mutex_lock(&outer.mutex);
    sc_mutex_lock(&leaf.mutex);
    EXPECT(sc_mutex_try_lock(&inner.mutex));
    holds_inner = true;
    sc_mutex_unlock(&leaf.mutex);
    sc_mutex_unlock(&outer.mutex);
    holds_inner = false;
    sc_mutex_unlock(&inner.mutex);
    sc_assert_no_locks_held();
}

static void look_in_handler(void)
{
    try_writing_to(&leaf);
    if (holds_inner)
        sc_mutex_assert_held(&inner.mutex);
}

MUTEX_CASE(mutex_records_in_handler, .threads = {release_from_the_middle},
           .signal_handler = look_in_handler);

/* Fork */

static void enrol_both(void)
{
    EXPECT(sc_mutex_enrol_for_fork(&inner.mutex) == SC_OK);
    EXPECT(sc_mutex_enrol_for_fork(&outer.mutex) == SC_OK);
}

/* A state with a stale id would pass to another thread while this one still uses it. */
static void expect_own_state(const struct sci_thread *before)
{
    EXPECT(sci_thread_self() == before && before->os_id == sci_os_thread_id());
}

static void fork_and_write(void)
{
    const struct sci_thread *state = sci_thread_self();
    model_fork();
    expect_own_state(state);
    write_to(&outer);
    write_to(&inner);
}

static void fork_while_reading(void)
{
    sc_mutex_read_lock(&outer.mutex);
    model_fork();
    sc_mutex_read_unlock(&outer.mutex);
    write_to(&outer);
}

static void fork_with_host_handlers(void)
{
    sc_fork_before();
    sc_mutex_lock(&outer.mutex);
    bool is_child = model_fork_without_hooks();
    change(&outer);
    sc_mutex_unlock(&outer.mutex);
    (is_child ? sc_fork_after_in_child : sc_fork_after_in_parent)();
    write_to(&outer);
}

#define FORK_CASE(name, ...) \
    MODEL_CASE(name, .prepare = enrol_both, .conclude = expect_all_free, __VA_ARGS__)

FORK_CASE(fork_at_each_store, .threads = {fork_and_write, write_hand_over_hand}, .preemptions = 2,
          .splits_plain_stores = true);
FORK_CASE(fork_among_waiters, .threads = {fork_and_write, write_once, read_once}, .preemptions = 1);
FORK_CASE(fork_in_two_threads, .threads = {fork_and_write, fork_and_write}, .preemptions = 2,
          .has_no_tls = true);
FORK_CASE(fork_as_reader, .threads = {fork_while_reading, read_once, write_once}, .preemptions = 1);
FORK_CASE(fork_in_host_handlers, .threads = {fork_with_host_handlers, write_twice},
          .preemptions = 2);

/* A mutex that is not enrolled is of use in the child only if no thread left behind holds it. */
static void fork_if_free(void)
{
    if (!sc_mutex_try_lock(&outer.mutex))
        return;
    model_fork();
    sc_mutex_unlock(&outer.mutex);
}

MUTEX_CASE(fork_in_handler_of_waiter, .threads = {write_once, write_once},
           .signal_handler = fork_if_free, .preemptions = 2);

static void fork_once(void)
{
    const struct sci_thread *state = sci_thread_self();
    model_fork();
    expect_own_state(state);
}

MODEL_CASE(fork_in_handler_of_fork, .threads = {fork_once, fork_once}, .signal_handler = fork_once,
           .preemptions = 1, .naps_end = true);
MODEL_CASE(fork_in_handler_of_fork_without_tls, .threads = {fork_once, fork_once},
           .signal_handler = fork_once, .preemptions = 1, .naps_end = true, .has_no_tls = true);

/* The thread itself never locks the mutex, so its handler may. */
FORK_CASE(lock_in_handler_of_fork, .threads = {fork_once, write_once}, .signal_handler = write_once,
          .preemptions = 2);
