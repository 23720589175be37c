/* Per-thread blocks and the library's own lock. */
#include "process/lock.h"
#include "process/thread.h"
#include "support/child.h"

#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

TestSuite(threads, .timeout = 120);

static void run_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, body, argument), 0);
    pthread_join(thread, NULL);
}

struct sighting {
    struct sci_thread *block;
    sci_thread_serial serial;
    bool was_clean;
};

static void *use_block(void *result)
{
    struct sci_thread *self = sci_thread_self();
    *(struct sighting *)result = (struct sighting){self, self->serial, !self->locals.is_guarded};
    self->locals.is_guarded = true;
    return NULL;
}

Test(threads, reuses_the_blocks_of_ended_threads_and_cleans_them)
{
    struct sighting own, other;
    use_block(&own);
    size_t before = sc_mapped_bytes();
    for (unsigned round = 0; round < 1000; round++) {
        run_thread(use_block, &other);
        cr_assert(other.was_clean && other.block != own.block);
    }
    cr_assert_lt(sc_mapped_bytes() - before, 200 * sizeof(struct sci_thread));
    while (!sci_thread_is_gone(other.block, other.serial))
        usleep(100);
    cr_assert_not(sci_thread_is_gone(own.block, own.serial));
    cr_assert_eq(sci_thread_self(), own.block);
}

static void *end_by_hand(void *same_block)
{
    struct sci_thread *self = sci_thread_self();
    sc_thread_ending();
    *(bool *)same_block = sci_thread_self() == self;
    return NULL;
}

Test(threads, keeps_a_block_for_calls_after_the_end)
{
    bool same_block = false;
    run_thread(end_by_hand, &same_block);
    cr_assert(same_block);
}

static struct sci_lock lock;
static uint64_t counter;

static void *count_under_lock(void *unused)
{
    for (unsigned round = 0; round < 50000; round++) {
        enum sci_lock_result result = sci_lock_acquire(&lock);
        if (counter++ % 5000 == 0)
            usleep(100);
        sci_lock_release(&lock, result);
    }
    return unused;
}

Test(threads, lock_excludes_other_threads)
{
    pthread_t threads[4];
    for (size_t index = 0; index < 4; index++)
        pthread_create(&threads[index], NULL, count_under_lock, NULL);
    for (size_t index = 0; index < 4; index++)
        pthread_join(threads[index], NULL);
    cr_assert_eq(counter, 200000);
}

static void *give_up_on_lock(void *result)
{
    *(enum sci_lock_result *)result = sci_lock_acquire_within(&lock, 5);
    return NULL;
}

Test(threads, lock_never_waits_for_its_own_thread_and_is_lent_across_fork)
{
    sci_lock_before_fork(&lock);
    cr_assert_eq(sci_lock_acquire(&lock), SCI_LOCK_BORROWED);
    cr_assert_eq(sci_lock_acquire(&lock), SCI_LOCK_REENTERED);
    sci_lock_release(&lock, SCI_LOCK_BORROWED);
    enum sci_lock_result others;
    run_thread(give_up_on_lock, &others);
    cr_assert_eq(others, SCI_LOCK_TIMED_OUT);
    sci_lock_after_fork(&lock);
    run_thread(give_up_on_lock, &others);
    cr_assert_eq(others, SCI_LOCK_TAKEN);
}

static void *hold_lock_for_ever(void *holding)
{
    sci_lock_acquire(&lock);
    *(atomic_bool *)holding = true;
    for (;;)
        pause();
    return NULL;
}

static void take_over_lock(void)
{
    if (sci_lock_acquire(&lock) != SCI_LOCK_ORPHANED)
        abort();
}

Test(threads, lock_passes_from_a_thread_that_a_fork_left_behind)
{
    static atomic_bool holding;
    pthread_t holder;
    pthread_create(&holder, NULL, hold_lock_for_ever, &holding);
    pthread_detach(holder);
    while (!holding)
        usleep(100);
    cr_assert(succeeded(run_in_child(take_over_lock)));
    cr_assert_eq(sci_lock_acquire_within(&lock, 0), SCI_LOCK_TIMED_OUT);
}
