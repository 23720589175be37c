/* The sampler, and a heap profile's accounts against a model. */
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"

#include <sancommon/heap_profile.h>
#include <sancommon/process.h>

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

Test(sampler, counts_empty_blocks_without_bias)
{
    sc_sampler sampler = {.seed = 1};
    double count = 0;
    for (size_t i = 0; i < 1000000; i++)
        count += offer(&sampler, 0, 100), offer(&sampler, 7, 100);
    assert_within_4_percent(count, 1000000);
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

static uintptr_t number_at(uintptr_t address)
{
    return address / 16 - 1;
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
    bool expects_all;
} model = {.seed = 3};

static bool add_up_if_held(void *total, uintptr_t address, const void *record)
{
    const sc_heap_block *block = record;
    uint64_t bytes = block->size * block->weight;
    uintptr_t number = number_at(address);
    *(uint64_t *)total += bytes;
    return bytes == model.held[number] && block->site == site_of(number % SITES) &&
           block->tag == number * number * number;
}

static bool heap_agrees_with_model(void)
{
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(&heap, totals);
    bool agrees =
        totals[SC_HEAP_PEAK_BYTES] == model.peak && totals[SC_HEAP_LIVE_BYTES] == model.total;
    uint64_t walked = 0;
    agrees &= sc_heap_for_each(&heap, add_up_if_held, &walked) == SC_OK && walked == model.total;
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
    sc_heap_block block = {1 + random_below(&model.seed, 100 + step / 10), site_of(site),
                           1 + step % 3, (uint64_t)number * number * number};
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
    model.mismatch_count += sc_heap_may_hold(address_of(number)) != (*held || model.expects_all);
    if (step <= 500 || step % 997 == 0)
        model.mismatch_count += !heap_agrees_with_model();
}

Test(heap_profile, agrees_with_a_model_that_copies_every_site_at_each_peak)
{
    while (model.step < STEPS)
        take_model_step();
    cr_assert_eq(model.mismatch_count, 0);
}

/* Two blocks share each word of the table, and some are too large for it in one way or another. */
Test(heap_profile, agrees_with_the_model_once_it_expects_every_block)
{
    while (model.step < STEPS) {
        if (model.step == 200)
            sc_heap_expect_every_block(&heap), model.expects_all = true;
        take_model_step();
    }
    cr_assert_eq(model.mismatch_count, 0);
}

/* Two sites are stamped with the first peak's number, which comes round again. */
Test(heap_profile, knows_what_each_site_held_at_the_peak_after_a_million_peaks)
{
    static const size_t sizes[] = {100, 100000};
    for (uintptr_t i = 0; i < 2; i++) {
        sc_heap_add(&heap, address_of(i), &(sc_heap_block){sizes[i], site_of(i), 1, 0});
        sc_heap_add(&heap, address_of(2), &(sc_heap_block){1, site_of(i), 1, 0});
        sc_heap_remove(&heap, address_of(2), NULL);
    }
    size_t wrong_count = 0;
    for (size_t size = 2; size < 1100000; size++) {
        sc_heap_add(&heap, address_of(2), &(sc_heap_block){size, site_of(2), 1, 0});
        sc_heap_remove(&heap, address_of(2), NULL);
        for (uintptr_t i = 0; i < 2 && (size + 8) % 1024 < 32; i++)
            wrong_count += sc_heap_get(&heap, site_of(i), SC_HEAP_PEAK_BYTES) != sizes[i];
    }
    cr_assert_eq(wrong_count, 0);
    cr_assert_eq(sc_heap_get(&heap, site_of(2), SC_HEAP_PEAK_BYTES), 1100000 - 1);
}

Test(heap_profile, keeps_two_profiles_on_one_thread_apart)
{
    static sc_heap_profile other = SC_HEAP_PROFILE;
    sc_heap_profile *both[] = {&heap, &other};
    for (uintptr_t i = 0; i < 2000; i++) {
        sc_stack_id site = sc_depot_put(&both[i % 2]->sites, &(uintptr_t){1}, 1);
        sc_heap_add(both[i % 2], address_of(0), &(sc_heap_block){1 + i % 2, site, 1, 0});
        sc_heap_remove(both[i % 2], address_of(0), NULL);
    }
    for (size_t i = 0; i < 2; i++) {
        sc_stack_id site = sc_depot_next(&both[i]->sites, SC_STACK_NONE);
        cr_assert_eq(sc_heap_get(both[i], site, SC_HEAP_ALLOCATED_BYTES), 1000 * (1 + i));
    }
}

Test(heap_profile, ranks_small_sites_among_large_ones)
{
    static const size_t sizes[] = {5000, 4094, 7, 4096, 0, 9000, 4095};
    for (uintptr_t i = 0; i < 7; i++)
        sc_heap_add(&heap, address_of(i), &(sc_heap_block){sizes[i], site_of(i), 1, 0});
    const sc_stack_id best[] = {site_of(5), site_of(0), site_of(3),
                                site_of(6), site_of(1), site_of(2)};
    for (size_t capacity = 0; capacity <= 7; capacity++) {
        sc_stack_id found[7];
        size_t count = sc_heap_top(&heap, SC_HEAP_LIVE_BYTES, found, capacity);
        cr_assert_eq(count, capacity < 6 ? capacity : 6);
        cr_assert(memcmp(found, best, count * sizeof *best) == 0, "with room for %zu", capacity);
    }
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
    sc_heap_expect_every_block(&heap), model.expects_all = true;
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

Test(heap_profile, replaces_such_a_block_whether_either_is_small_or_large)
{
    static const size_t sizes[] = {10, 20, 50000, 60000, 30};
    sc_heap_expect_every_block(&heap);
    for (size_t i = 0; i < 5; i++) {
        sc_heap_add(&heap, address_of(0), &(sc_heap_block){sizes[i], site_of(0), 1, 0});
        cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), sizes[i]);
    }
    assert_contains(gaps(), "incomplete: 4 blocks were freed by calls that went unseen\n");
    cr_assert(sc_heap_remove(&heap, address_of(0), NULL));
    cr_assert_not(sc_heap_remove(&heap, address_of(0), NULL));
}

static bool follows_only(uintptr_t address)
{
    sc_heap_block block = {address % 100, site_of(0), 1, 7}, found = {0};
    sc_heap_add(&heap, (void *)address, &block);
    for (unsigned bit = 0; bit < 64; bit++)
        if (sc_heap_remove(&heap, (void *)(address ^ (uintptr_t)1 << bit), NULL))
            return false;
    return sc_heap_remove(&heap, (void *)address, &found) && found.size == block.size &&
           found.site == block.site && found.weight == 1 && found.tag == block.tag;
}

Test(heap_profile, tells_an_address_from_each_that_differs_in_one_bit)
{
    sc_heap_expect_every_block(&heap);
    for (unsigned bit = 0; bit < 64; bit++)
        cr_assert(follows_only(0x10000 ^ (uintptr_t)3 << bit), "bit %u", bit);
}

Test(heap_profile, takes_little_room_for_small_blocks_that_lie_far_apart)
{
    enum { COUNT = 20000, SPACING = 64 << 10 };
    sc_heap_expect_every_block(&heap);
    cr_assert(follows_only(64));
    size_t mapped_before = sc_mapped_bytes();
    for (uintptr_t i = 1; i <= COUNT; i++)
        sc_heap_add(&heap, (void *)(i * SPACING), &(sc_heap_block){16, site_of(0), 1, 0});
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BLOCKS), COUNT);
    cr_assert_lt(sc_mapped_bytes() - mapped_before, COUNT * (SPACING / 50));
}

Test(heap_profile, follows_small_blocks_in_the_map_if_the_table_cannot_grow)
{
    cr_assert(follows_only(64));
    sc_heap_expect_every_block(&heap);
    fail_from(OS_MAP, 0);
    bool follows = follows_only(64);
    cr_assert(stop_failing(OS_MAP) && follows);
    assert_lacks(gaps(), "incomplete");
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
    sc_heap_add(&heap, address_of(0), &(sc_heap_block){100, site_of(0), 1, 0});
    fail_from(OS_MAP, 0);
    sc_heap_add(&heap, address_of(1), &(sc_heap_block){5000, site_of(0), 1, 0});
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), 100);
    sc_heap_remove(&heap, address_of(1), NULL);
    cr_assert_eq(sc_heap_get(&heap, site_of(0), SC_HEAP_LIVE_BYTES), 100);
    cr_assert(stop_failing(OS_MAP));
    assert_contains(gaps(), "incomplete: there was no room to follow 1 blocks\n");
}

Test(heap_profile, may_hold_any_block_once_it_expects_all)
{
    cr_assert_not(sc_heap_may_hold(address_of(5)));
    sc_heap_expect_every_block(&heap);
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

#ifdef __x86_64__
Test(heap_profile, stays_exact_through_a_signal_or_a_fork_at_any_instruction)
{
    struct outcome outcome = run_command(BUILD_DIR "/tests/programs/stepped_heap");
    cr_assert(succeeded(outcome), "%s%s", outcome.output, outcome.errors);
    cr_assert_eq(count_of(outcome.output, "instructions"), 3, "%s", outcome.output);
}
#endif
