/* The address map, against a model, and from threads, handlers and children. */
#include "support/child.h"
#include "support/failures.h"
#include "support/random.h"
#include "support/setting.h"

#include <sancommon/address_map.h>
#include <sancommon/process.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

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
    if (!is_record_for(address, record) || sc_address_map_remove(&map, address, NULL) != SC_OK)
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
