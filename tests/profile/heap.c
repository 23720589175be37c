/* The sampler, and a heap profile's accounts against a model. */
#include "support/child.h"
#include "support/random.h"

#include <sancommon/heap_profile.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(sampler, .timeout = 120);
TestSuite(heap_profile, .timeout = 120);

static uint32_t offer(sc_sampler *sampler, size_t size, size_t period_bytes)
{
    return sc_sampler_skips(sampler, size) ? 0 : sc_sampler_weigh(sampler, size, period_bytes);
}

static void assert_within_4_percent(double estimate, double truth)
{
    cr_assert(estimate > 0.96 * truth && estimate < 1.04 * truth, "%f", estimate);
}

/* The sizes add up to the period, so each would get all or nothing from a fixed stride. */
Test(sampler, counts_blocks_of_each_size_without_bias)
{
    enum { ROUNDS = 200000, PERIOD = 1000 };
    static const size_t sizes[] = {30, 300, 670};
    sc_sampler sampler = {.seed = 1};
    double counts[3] = {0};
    for (size_t i = 0; i < 3 * ROUNDS; i++)
        counts[i % 3] += offer(&sampler, sizes[i % 3], PERIOD);
    for (size_t i = 0; i < 3; i++)
        assert_within_4_percent(counts[i], ROUNDS);
}

Test(sampler, has_no_bias_for_threads_that_allocate_less_than_a_period)
{
    double count = 0;
    for (uint64_t seed = 1; seed <= 100000; seed++)
        count += offer(&(sc_sampler){.seed = seed}, 100, 1000);
    assert_within_4_percent(count, 100000);
}

Test(sampler, keeps_each_block_of_a_period_or_more_as_itself)
{
    sc_sampler sampler = {0};
    size_t kept_count = 0;
    for (size_t i = 0; i < 10000; i++) {
        offer(&sampler, i % 999, 1000);
        kept_count += offer(&sampler, i % 2 ? 1000 : SIZE_MAX, 1000) == 1;
    }
    cr_assert_eq(kept_count, 10000);
}

Test(sampler, keeps_each_large_block_whatever_the_period)
{
    sc_sampler sampler = {.seed = 1};
    size_t kept_count = 0, smaller_count = 0;
    for (size_t i = 0; i < 1000; i++) {
        smaller_count += offer(&sampler, SC_SAMPLER_LARGE_BLOCK_BYTES - 1, 1 << 20) > 0;
        kept_count += offer(&sampler, SC_SAMPLER_LARGE_BLOCK_BYTES, 1 << 20) == 1;
    }
    cr_assert(kept_count == 1000 && smaller_count < 40);
}

static sc_heap_profile heap = SC_HEAP_PROFILE;

static void *address_of(uintptr_t number)
{
    return (void *)(16 * (number + 1));
}

static sc_stack_id site_of(uintptr_t number)
{
    return sc_depot_put(&heap.sites, &number, 1);
}

enum { SITES = 20, BLOCKS = 300, STEPS = 50000, THREADS = 4 };

/* It copies every site at each peak. */
static struct {
    uint64_t held[BLOCKS], live[SITES], at_peak[SITES], total, peak, seed;
    unsigned step, mismatch_count;
} model = {.seed = 3};

static bool heap_agrees_with_model(void)
{
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(&heap, totals);
    bool agrees =
        totals[SC_HEAP_PEAK_BYTES] == model.peak && totals[SC_HEAP_LIVE_BYTES] == model.total;
    for (uint32_t i = 0; i < SITES; i++)
        agrees &= sc_heap_get(&heap, site_of(i), SC_HEAP_PEAK_BYTES) == model.at_peak[i] &&
                  sc_heap_get(&heap, site_of(i), SC_HEAP_LIVE_BYTES) == model.live[i];
    return agrees;
}

static void take_model_step(void)
{
    unsigned step = model.step++;
    uint32_t number = random_below(&model.seed, BLOCKS), site = number % SITES;
    uint64_t *held = &model.held[number];
    sc_heap_block block = {1 + random_below(&model.seed, 100 + step / 50), site_of(site),
                           1 + step % 3, 0};
    model.total -= *held, model.live[site] -= *held;
    if (!*held) {
        sc_heap_add(&heap, address_of(number), &block);
        *held = block.size * block.weight;
    } else if (sc_heap_remove(&heap, address_of(number), &block) && step % 7 == 0) {
        sc_heap_restore(&heap, address_of(number), &block);
    } else {
        *held = 0;
    }
    model.total += *held, model.live[site] += *held;
    if (model.total > model.peak)
        model.peak = model.total, memcpy(model.at_peak, model.live, sizeof model.live);
    model.mismatch_count += sc_heap_may_hold(address_of(number)) != (*held != 0);
    if (step <= 500 || step % 997 == 0)
        model.mismatch_count += !heap_agrees_with_model();
}

Test(heap_profile, agrees_with_a_model_that_copies_every_site_at_each_peak)
{
    while (model.step < STEPS)
        take_model_step();
    cr_assert_eq(model.mismatch_count, 0);
}

static sem_t turns[THREADS];

static void *take_model_turns(void *own_turn)
{
    sem_t *next = &turns[((sem_t *)own_turn - turns + 1) % THREADS];
    for (bool goes_on = true; goes_on; sem_post(next)) {
        sem_wait(own_turn);
        for (uint32_t left = random_below(&model.seed, 200); left > 0; left--)
            take_model_step();
        goes_on = model.step < STEPS;
    }
    return NULL;
}

/* Each frees blocks that the others have allocated, and may not have applied yet. */
Test(heap_profile, agrees_with_the_model_when_threads_take_turns)
{
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++)
        sem_init(&turns[i], 0, i == 0);
    for (size_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, take_model_turns, &turns[i]), 0);
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    cr_assert(model.mismatch_count == 0 && heap_agrees_with_model());
}

/* More than a log holds, so that a fork often finds one half applied. */
enum { CHURNED_SITES = 200 };
static atomic_bool must_stop;
static atomic_ullong churned_count;

/* Holds at most one block, of 1000 bytes. */
static void *churn(void *address)
{
    for (uint32_t i = 0; !must_stop; i++, churned_count++) {
        sc_heap_add(&heap, address, &(sc_heap_block){1000, site_of(i % CHURNED_SITES), 1, 0});
        sc_heap_remove(&heap, address, NULL);
    }
    return NULL;
}

/* A fork may cut short the counting of one block. */
static bool sites_add_up(uint64_t allowed_blocks)
{
    uint64_t totals[SC_HEAP_COUNTER_COUNT], allocations = 0, live_blocks = 0;
    sc_heap_totals(&heap, totals);
    for (uint32_t i = 0; i < CHURNED_SITES; i++) {
        allocations += sc_heap_get(&heap, site_of(i), SC_HEAP_ALLOCATIONS);
        live_blocks += sc_heap_get(&heap, site_of(i), SC_HEAP_LIVE_BLOCKS);
    }
    return allocations - totals[SC_HEAP_ALLOCATIONS] + allowed_blocks <= 2 * allowed_blocks &&
           live_blocks <= THREADS * allowed_blocks;
}

Test(heap_profile, stays_balanced_while_threads_race_and_in_each_forked_child)
{
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        cr_assert_eq(pthread_create(&threads[i], NULL, churn, address_of(i << 20)), 0);
    for (unsigned i = 0; i < 150; i++) {
        for (uint64_t start = churned_count; churned_count < start + 1000;)
            usleep(100);
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(!sites_add_up(1));
        cr_assert(waitpid(child, &status, 0) == child && status == 0);
    }
    must_stop = true;
    for (size_t i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(&heap, totals);
    cr_assert(sites_add_up(0) && totals[SC_HEAP_ALLOCATIONS] == churned_count);
    cr_assert(totals[SC_HEAP_LIVE_BYTES] == 0 && totals[SC_HEAP_PEAK_BYTES] <= THREADS * 1000);
}

static const char *gaps(void)
{
    static char text[500];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    cr_assert_eq(sc_print_heap_gaps(&writer, &heap), SC_OK);
    return text;
}

Test(heap_profile, replaces_a_block_whose_free_went_unseen_and_says_so)
{
    sc_heap_add(&heap, address_of(0), &(sc_heap_block){100, site_of(0), 1, 0});
    assert_lacks(gaps(), "unseen");
    sc_heap_add(&heap, address_of(0), &(sc_heap_block){7, site_of(1), 1, 0});
    assert_contains(gaps(), "incomplete: 1 blocks were freed by calls that went unseen\n");
    assert_lacks(gaps(), "no room");
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), 0);
    cr_assert_eq(sc_heap_get(&heap, site_of(1), SC_HEAP_LIVE_BYTES), 7);
}

Test(heap_profile, calls_no_block_live_that_it_had_no_room_to_follow)
{
    heap.blocks.max_bytes = 1;
    sc_heap_add(&heap, address_of(0), &(sc_heap_block){100, site_of(0), 1, 0});
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(&heap, totals);
    cr_assert(totals[SC_HEAP_ALLOCATED_BYTES] == 100 && totals[SC_HEAP_LIVE_BYTES] == 0);
    assert_contains(gaps(), "incomplete: there was no room to follow 1 blocks\n");
}

Test(heap_profile, keeps_its_counts_when_a_site_has_no_room_to_grow)
{
    heap.wide_sites.max_bytes = 1;
    sc_heap_add(&heap, address_of(0), &(sc_heap_block){100, site_of(0), 1, 0});
    sc_heap_add(&heap, address_of(1), &(sc_heap_block){5000, site_of(0), 1, 0});
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), 100);
    sc_heap_remove(&heap, address_of(1), NULL);
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), 100);
    assert_contains(gaps(), "incomplete: there was no room to follow 1 blocks\n");
}

Test(heap_profile, may_hold_any_block_once_it_expects_all)
{
    cr_assert_not(sc_heap_may_hold(address_of(5)));
    sc_heap_expect_every_block();
    sc_heap_add(&heap, address_of(5), &(sc_heap_block){1, site_of(0), 1, 0});
    cr_assert(sc_heap_remove(&heap, address_of(5), NULL) && sc_heap_may_hold(address_of(5)));
}

Test(heap_profile, may_hold_each_of_many_blocks_that_share_a_slot)
{
    enum { COUNT = 300 };
    for (uintptr_t i = 0; i < COUNT; i++)
        sc_heap_add(&heap, address_of(i << 24), &(sc_heap_block){1, site_of(0), 1, 0});
    for (uintptr_t i = 0; i < COUNT; i++)
        cr_assert(sc_heap_may_hold(address_of(i << 24)) &&
                  sc_heap_remove(&heap, address_of(i << 24), NULL));
}
