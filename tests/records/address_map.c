/* The address map, against a model, and from threads, handlers and children. */
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"
#include "support/setting.h"

#include <sancommon/address_map.h>
#include <sancommon/process.h>
#include <sancommon/world.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(address_map, .timeout = 120);

/* Every word follows from the address, so a torn or misplaced record shows. */
struct record {
    uint64_t words[31];
};

static sc_address_map map = {.record_bytes = sizeof(struct record)};
static atomic_bool stop;

static struct record record_for(uint64_t address)
{
    struct record record;
    for (size_t i = 0; i < 31; i++)
        record.words[i] = address + i;
    return record;
}

static sc_status add(uintptr_t address)
{
    struct record record = record_for(address);
    return sc_address_map_add(&map, address, &record);
}

static bool is_record_for(uintptr_t address, const void *record)
{
    return memcmp(record, record_for(address).words, sizeof(struct record)) == 0;
}

static bool holds(uintptr_t address)
{
    struct record record;
    return sc_address_map_get(&map, address, &record) == SC_OK && is_record_for(address, &record);
}

Test(address_map, agrees_with_a_model_on_random_calls)
{
    enum { KEYS = 6000 };
    static uint32_t model[KEYS];
    sc_address_map small = {.record_bytes = 3};
    uint64_t seed = 5;
    size_t count = 0;
    for (unsigned step = 0; step < 400000; step++) {
        uint32_t key = random_below(&seed, KEYS), call = random_below(&seed, 4), found = 0;
        uintptr_t address = key < KEYS / 2 ? UINTPTR_MAX - key : key * (uintptr_t)1400;
        sc_status status, expected = model[key] ? SC_OK : SC_NOT_FOUND;
        if (call < 2) {
            uint32_t value = step % 0xffffff + 1;
            status = sc_address_map_add(&small, address, &value);
            expected = model[key] ? SC_ALREADY_EXISTS : SC_OK;
            count += !model[key];
            found = model[key] = model[key] ? model[key] : value;
        } else {
            status =
                (call == 2 ? sc_address_map_get : sc_address_map_remove)(&small, address, &found);
        }
        if (status != expected || found != model[key])
            cr_assert(false, "step %u: %s", step, sc_status_text(status));
        if (call == 3 && model[key])
            model[key] = 0, count--;
    }
    cr_assert_eq(sc_address_map_count(&small), count);
}

static uintptr_t scattered_address(uint32_t key)
{
    enum { CLUSTER = 200 };
    uint64_t seed = key / CLUSTER;
    uintptr_t start = seed == 0 ? 1 : seed == 1 ? UINTPTR_MAX - CLUSTER + 1 : random_next(&seed);
    static const uintptr_t strides[] = {1, 1, 48, 3000, 1 << 17, 1 << 30};
    return start + key % CLUSTER * strides[key / CLUSTER % 6];
}

Test(address_map, finds_the_address_at_or_below_and_keeps_records_in_place)
{
    enum { KEYS = 2000 };
    static uintptr_t addresses[KEYS];
    static uint32_t model[KEYS], *in_place[KEYS];
    sc_address_map small = {.record_bytes = sizeof(uint32_t)};
    for (uint32_t key = 0; key < KEYS; key++)
        addresses[key] = scattered_address(key);
    uint64_t seed = 6;
    for (uint32_t step = 1; step < 60000; step++) {
        uint32_t key = random_below(&seed, KEYS), found_value = 0;
        bool is_emptying = step / 10000 % 2;
        if (is_emptying ? random_below(&seed, 50) : !random_below(&seed, 4)) {
            sc_address_map_remove(&small, addresses[key], &found_value);
            if (found_value != model[key])
                cr_assert(false, "step %u: a wrong record was removed", step);
            model[key] = 0, in_place[key] = NULL;
        } else if (step % 8 && !model[key]) {
            model[key] = step;
            sc_address_map_add(&small, addresses[key], &step);
        } else {
            void *record;
            sc_address_map_find_or_add(&small, addresses[key], &record);
            if (*(uint32_t *)record != model[key] || (in_place[key] && in_place[key] != record))
                cr_assert(false, "step %u: a record changed or moved", step);
            in_place[key] = record;
            *in_place[key] = model[key] = step;
        }
        if (step < 3000 || step % 8)
            continue;

        uintptr_t distance = random_next(&seed) >> random_below(&seed, 64);
        uintptr_t address = addresses[key] + (step % 16 ? distance : -distance);
        uintptr_t found = 0, expected = 0;
        uint32_t expected_value = found_value = 0;
        for (uint32_t i = 0; i < KEYS; i++)
            if (model[i] && addresses[i] <= address && addresses[i] > expected)
                expected = addresses[i], expected_value = model[i];
        sc_status status = sc_address_map_find_at_or_below(&small, address, &found, &found_value);
        if (status != (expected ? SC_OK : SC_NOT_FOUND) || found != expected ||
            found_value != expected_value)
            cr_assert(false, "step %u: %s", step, sc_status_text(status));
    }
}

/* The others need a larger bucket than the pinned one, and that goes with the last of them. */
Test(address_map, takes_no_record_for_a_key_once_a_pinned_one_is_left_alone)
{
    enum { START = 1 << 20, SPAN = 2048, WORDS = 32 };
    sc_address_map wide = {.record_bytes = WORDS * sizeof(uint16_t)};
    uint16_t *pinned, other[WORDS] = {0};
    cr_assert_eq(sc_address_map_find_or_add(&wide, START, (void **)&pinned), SC_OK);
    for (uintptr_t offset = 64; offset < SPAN; offset += 64)
        cr_assert_eq(sc_address_map_add(&wide, START + offset, other), SC_OK);
    for (uintptr_t offset = 64; offset < SPAN; offset += 64)
        cr_assert_eq(sc_address_map_remove(&wide, START + offset, NULL), SC_OK);
    for (uintptr_t offset = 1; offset < SPAN; offset++) {
        for (size_t i = 0; i < WORDS; i++)
            pinned[i] = (uint16_t)(offset + 1);
        cr_assert_eq(sc_address_map_get(&wide, START + offset, NULL), SC_NOT_FOUND);
    }
    sc_address_map_destroy(&wide);
}

Test(address_map, reuses_the_room_of_its_order_as_addresses_come_and_go)
{
    sc_address_map set = {.max_bytes = 256 << 10};
    cr_assert_eq(sc_address_map_add(&set, 1, NULL), SC_OK);
    uint64_t seed = 7;
    size_t wrong_count = 0;
    for (unsigned i = 0; i < 20000; i++) {
        uintptr_t address = random_next(&seed) | 2, found = 0;
        wrong_count += sc_address_map_add(&set, address, NULL) != SC_OK;
        sc_address_map_find_at_or_below(&set, UINTPTR_MAX, &found, NULL);
        wrong_count += found != address;
        sc_address_map_remove(&set, address, NULL);
    }
    cr_assert_eq(wrong_count, 0);
}

Test(address_map, does_not_grow_with_the_empty_buckets_that_it_keeps)
{
    enum { HELD = 500 };
    sc_address_map set = {0};
    size_t wrong_count = 0, start_bytes = sc_mapped_bytes();
    for (uintptr_t i = 1; i <= 200000; i++) {
        wrong_count += sc_address_map_add(&set, i << 11, NULL) != SC_OK;
        /* Each address comes back once, so that its bucket is worth keeping. */
        sc_address_map_remove(&set, i << 11, NULL);
        wrong_count += sc_address_map_add(&set, i << 11, NULL) != SC_OK;
        if (i > HELD)
            wrong_count += sc_address_map_remove(&set, (i - HELD) << 11, NULL) != SC_OK;
    }
    cr_assert(wrong_count == 0 && sc_address_map_count(&set) == HELD);
    cr_assert_lt(sc_mapped_bytes() - start_bytes, 2 << 20);
    cr_assert_eq(sc_address_map_find_at_or_below(&set, (200000 - HELD) << 11, NULL, NULL),
                 SC_NOT_FOUND);
}

Test(address_map, searches_even_when_it_is_too_full_to_be_ordered)
{
    sc_address_map set = {.max_bytes = 64 << 10};
    uintptr_t count = 0, found = 0;
    while (sc_address_map_add(&set, (count + 1) << 30, NULL) == SC_OK)
        count++;
    for (uintptr_t i = 1; i <= count; i++) {
        cr_assert_eq(sc_address_map_find_at_or_below(&set, (i << 30) + 99999, &found, NULL), SC_OK);
        cr_assert_eq(found, i << 30);
    }
    cr_assert_eq(sc_address_map_find_at_or_below(&set, 1 << 29, NULL, NULL), SC_NOT_FOUND);
}

static void *count_in_place(void *counters)
{
    for (uintptr_t step = 0; step < 100000; step++) {
        void *counter;
        if (sc_address_map_find_or_add(counters, 8 + step % 5000 * 8, &counter) != SC_OK)
            abort();
        atomic_fetch_add_explicit((_Atomic uint64_t *)counter, 1, memory_order_relaxed);
    }
    return NULL;
}

static bool has_count(void *count, uintptr_t address, const void *record)
{
    cr_assert_eq(*(const uint64_t *)record, *(uint64_t *)count, "at %zu", (size_t)address);
    return true;
}

Test(address_map, loses_no_update_that_threads_make_in_place)
{
    sc_address_map counters = {.record_bytes = sizeof(uint64_t)};
    pthread_t other;
    pthread_create(&other, NULL, count_in_place, &counters);
    count_in_place(&counters);
    pthread_join(other, NULL);
    cr_assert_eq(sc_address_map_count(&counters), 5000);
    sc_address_map_for_each(&counters, has_count, &(uint64_t){40});
}

Test(address_map, works_zeroed_as_a_set_and_refuses_bad_arguments)
{
    sc_address_map set = {0}, wide = {.record_bytes = SC_ADDRESS_MAP_MAX_RECORD_BYTES + 1};
    cr_assert_eq(sc_address_map_get(&set, 8, NULL), SC_NOT_FOUND);
    cr_assert_eq(sc_address_map_for_each(&set, NULL, NULL), SC_OK);
    cr_assert_eq(sc_address_map_add(&set, 8, NULL), SC_OK);
    cr_assert_eq(sc_address_map_get(&set, 8, NULL), SC_OK);
    cr_assert_eq(sc_address_map_add(&set, 0, NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_address_map_remove(&set, 0, NULL), SC_NOT_FOUND);
    cr_assert_eq(sc_address_map_add(&wide, 8, &set), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_address_map_add(&map, 8, NULL), SC_INVALID_ARGUMENT);
    cr_assert_eq(sc_address_map_add(&(sc_address_map){.max_bytes = 9}, 8, NULL), SC_LIMIT_REACHED);
}

Test(address_map, refuses_when_full_and_keeps_what_it_has)
{
    size_t before = baseline_bytes();
    map.max_bytes = 2 << 20;
    uintptr_t count = 0;
    while (add((count + 1) * 32) == SC_OK)
        count++;
    cr_assert_eq(add((count + 1) * 32), SC_LIMIT_REACHED);
    cr_assert_leq(sc_mapped_bytes() - before, map.max_bytes);
    cr_assert_gt(count * sizeof(struct record), map.max_bytes / 4);
    for (uintptr_t address = 1; address <= count; address++)
        cr_assert(holds(address * 32));
    sc_address_map_destroy(&map);
    cr_assert_eq(sc_mapped_bytes(), before);
    cr_assert_eq(add(1), SC_OK);
}

static bool remove_visited(void *visits_left, uintptr_t address, const void *record)
{
    cr_assert(is_record_for(address, record));
    cr_assert_eq(sc_address_map_remove(&map, address, NULL), SC_OK);
    return --*(size_t *)visits_left > 0;
}

Test(address_map, lets_a_visitor_change_it_and_stop)
{
    map.max_bytes = 2 << 20; /* Too little to spare, so each walk maps room for its copies. */
    for (uintptr_t address = 1; address <= 500; address++)
        add(address);
    size_t visits_left = 200;
    cr_assert_eq(sc_address_map_for_each(&map, remove_visited, &visits_left), SC_OK);
    cr_assert_eq(sc_address_map_count(&map), 300);
    fail_once(OS_MAP, 0);
    cr_assert_eq(sc_address_map_for_each(&map, remove_visited, &visits_left), SC_NO_MEMORY);
    visits_left = 1000;
    cr_assert_eq(sc_address_map_for_each(&map, remove_visited, &visits_left), SC_OK);
    cr_assert_eq(visits_left, 700);
}

Test(address_map, recovers_from_each_failed_mapping)
{
    size_t before = baseline_bytes();
    for (unsigned successes = 0;; successes++) {
        fail_once(OS_MAP, successes);
        size_t missing = 0;
        for (uintptr_t address = 1; address <= 600; address++)
            if (add(address) == SC_NO_MEMORY)
                add(address);
        for (uintptr_t address = 1; address <= 600; address++)
            missing += !holds(address);
        cr_assert_eq(missing, 0);
        sc_address_map_destroy(&map);
        cr_assert_eq(sc_mapped_bytes(), before);
        if (!stop_failing(OS_MAP))
            break;
    }
}

enum { KEYS_PER_THREAD = 1000, THREAD_COUNT = 3 };

/* Most are far enough apart that each change also changes a shard's table. */
static uintptr_t spread(uintptr_t number)
{
    return number * 1500;
}

/* Removes and adds its addresses in turn, so at most one of them is ever missing. */
static void *cycle_own_addresses(void *first)
{
    for (uintptr_t step = 0; !stop; step++) {
        uintptr_t address = spread((uintptr_t)first + step % KEYS_PER_THREAD);
        if (sc_address_map_remove(&map, address, NULL) != SC_OK || add(address) != SC_OK)
            abort();
    }
    return NULL;
}

static bool count_whole_record(void *count, uintptr_t address, const void *record)
{
    ++*(size_t *)count;
    uintptr_t found = 0;
    sc_address_map_find_at_or_below(&map, address + spread(1) - 1, &found, NULL);
    if (found != address || !is_record_for(address, record) ||
        sc_address_map_remove(&map, address, NULL) != SC_OK)
        abort();
    return true;
}

static void check_whole_map(void)
{
    size_t count = 0;
    sc_address_map_for_each(&map, count_whole_record, &count);
    if (count < THREAD_COUNT * (KEYS_PER_THREAD - 1) || sc_address_map_count(&map) != 0)
        abort();
}

Test(address_map, is_whole_in_a_child_forked_while_threads_change_it)
{
    for (uintptr_t number = 1; number <= THREAD_COUNT * KEYS_PER_THREAD; number++)
        add(spread(number));
    cr_assert_eq(sc_address_map_find_at_or_below(&map, UINTPTR_MAX, NULL, NULL), SC_OK);
    pthread_t threads[THREAD_COUNT];
    for (uintptr_t i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, cycle_own_addresses, (void *)(1 + i * KEYS_PER_THREAD));
    for (unsigned i = 0; i < 60; i++)
        cr_assert(succeeded(run_in_child(check_whole_map)));
    stop = true;
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(sc_address_map_count(&map), THREAD_COUNT * KEYS_PER_THREAD);
}

static bool count_record(void *count, uintptr_t address, const void *record)
{
    uintptr_t found = 0;
    *(size_t *)count += sc_address_map_find_at_or_below(&map, address + 1, &found, NULL) == SC_OK &&
                        found == address && is_record_for(address, record) &&
                        add(address + 1) == SC_OK &&
                        sc_address_map_remove(&map, address + 1, NULL) == SC_OK;
    return true;
}

static void use_map_in_stopped_world(void *whole_count, const sc_world *world)
{
    size_t count = 0;
    *(size_t *)whole_count += sc_address_map_for_each(&map, count_record, &count) == SC_OK &&
                              count == sc_address_map_count(&map) &&
                              count >= THREAD_COUNT * (KEYS_PER_THREAD - 1) &&
                              world->thread_count > THREAD_COUNT;
}

Test(address_map, serves_every_call_while_the_threads_that_change_it_are_stopped)
{
    enum { STOPS = 30 };
    for (uintptr_t number = 1; number <= THREAD_COUNT * KEYS_PER_THREAD; number++)
        add(spread(number));
    pthread_t threads[THREAD_COUNT];
    for (uintptr_t i = 0; i < THREAD_COUNT; i++)
        pthread_create(&threads[i], NULL, cycle_own_addresses, (void *)(1 + i * KEYS_PER_THREAD));
    size_t whole_count = 0;
    for (unsigned i = 0; i < STOPS; i++, usleep(500))
        cr_assert_eq(sc_stop_world(NULL, use_map_in_stopped_world, &whole_count), SC_OK);
    stop = true;
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
    cr_assert_eq(whole_count, STOPS);
}

Test(address_map, holds_every_address_of_a_range)
{
    sc_address_map set = {0};
    size_t right_count = 0;
    for (uintptr_t i = 0; i < 5000; i++)
        right_count += sc_address_map_add(&set, 1 + i * 7 % 5000, NULL) == SC_OK;
    for (uintptr_t address = 1; address <= 5000; address++)
        right_count += sc_address_map_remove(&set, address, NULL) == SC_OK;
    cr_assert_eq(right_count, 10000);
    cr_assert_eq(sc_address_map_count(&set), 0);
}

static atomic_uint interruptions, wrong_answers;

static void look_up_in_handler(int signal)
{
    (void)signal;
    sc_status status = sc_address_map_get(&map, 1, NULL);
    wrong_answers += status != SC_OK && status != SC_REENTERED;
    interruptions++;
}

Test(address_map, never_makes_a_handler_wait_for_its_own_thread)
{
    add(1);
    interrupt_every(200, look_up_in_handler);
    while (interruptions < 500)
        wrong_answers += !holds(1);
    interrupt_every(0, SIG_IGN);
    cr_assert_eq(wrong_answers, 0);
}

Test(address_map, loses_no_record_or_count_to_a_handler)
{
    struct outcome outcome = run_command(BUILD_DIR "/tests/programs/interrupted_changes");
    cr_assert(succeeded(outcome), "signal %d: %s", outcome.signal, outcome.errors);
}

static void *closed_page;
static size_t visits_in_handler;
static sc_status status_in_handler;

static bool count_visit_in_handler(void *context, uintptr_t address, const void *record)
{
    (void)context;
    visits_in_handler += is_record_for(address, record);
    return true;
}

static void visit_then_open_page(int signal)
{
    (void)signal;
    visits_in_handler = 0;
    status_in_handler = sc_address_map_for_each(&map, count_visit_in_handler, NULL);
    mprotect(closed_page, sizeof(struct record), PROT_READ | PROT_WRITE);
}

Test(address_map, shows_a_handler_all_but_the_shard_that_it_interrupted)
{
    enum { ADDRESS_COUNT = 1000, ADDRESS_STEP = 1 << 20 };
    for (uintptr_t i = 1; i <= ADDRESS_COUNT; i++)
        add(i * ADDRESS_STEP);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = visit_then_open_page}, NULL);
    for (uintptr_t i = 1; i <= 10; i++) {
        /* The fault comes as the record is copied out, under the shard's lock. */
        closed_page =
            mmap(NULL, sizeof(struct record), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        cr_assert_eq(sc_address_map_get(&map, i * ADDRESS_STEP, closed_page), SC_OK);
        cr_assert_eq(status_in_handler, SC_REENTERED);
        cr_assert_gt(visits_in_handler, ADDRESS_COUNT * 9 / 10);
    }
}
