/* Each thread's state. */
#include "process/thread.h"
#include "support/child.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <unistd.h>

TestSuite(threads, .timeout = 120);

static void run_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, body, argument), 0);
    pthread_join(thread, NULL);
}

struct thread_view {
    struct sci_thread *state;
    sci_thread_serial serial;
    bool was_clean;
};

static void *use_state(void *result)
{
    struct sci_thread *self = sci_thread_self();
    *(struct thread_view *)result = (struct thread_view){self, self->serial, !self->parts.guard[0]};
    self->parts.guard[0] = 1;
    return NULL;
}

Test(threads, reuses_the_states_of_ended_threads_and_cleans_them)
{
    struct thread_view own, other;
    use_state(&own);
    size_t before = sc_mapped_bytes();
    for (unsigned round = 0; round < 1000; round++) {
        run_thread(use_state, &other);
        cr_assert(other.was_clean && other.state != own.state);
    }
    cr_assert_lt(sc_mapped_bytes() - before, 200 * sizeof(struct sci_thread));
    while (!sci_thread_is_gone(other.state, other.serial))
        usleep(100);
    cr_assert_not(sci_thread_is_gone(own.state, own.serial));
    cr_assert_eq(sci_thread_self(), own.state);
}

static void *end_by_hand(void *same_state)
{
    struct sci_thread *self = sci_thread_self();
    sc_thread_ending();
    *(bool *)same_state = sci_thread_self() == self;
    return NULL;
}

Test(threads, keeps_a_state_for_calls_after_the_end)
{
    bool same_state = false;
    run_thread(end_by_hand, &same_state);
    cr_assert(same_state);
}

Test(threads, keeps_a_state_within_two_pages)
{
    cr_assert_leq(sizeof(struct sci_thread), 2 * SCI_PAGE_BYTES);
}
