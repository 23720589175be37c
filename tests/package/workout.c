/* Uses every component from several threads, and checks the names that come back. It is linked in
 * each way that is promised to work. With an argument it also races, for ThreadSanitizer to see. */
#include <sancommon/sancommon.h>

#include <stdlib.h>
#include <string.h>

#define OWN_FRAME __attribute__((noinline))

enum { THREAD_COUNT = 4, WAVE_COUNT = 3, ROUND_COUNT = 300, REPORT_PERIOD = 100 };

struct tally {
    uint64_t count;
    char text[56];
};

static const sc_lock_type types[] = {{.name = "tallies"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);
static sc_depot depot = {.payload_bytes = sizeof(struct tally)};
/* Keeps so few that later threads reuse the records and payloads of earlier ones. */
static sc_registry registry = {.max_ended = 2, .payload_bytes = sizeof(struct tally)};
static bool should_race;
static volatile uint64_t unguarded_count;

/* An optimizer may add a suffix to the name of a function's copy. */
static bool is_in_function(uintptr_t return_address, const char *function)
{
    sc_place place = {0};
    SC_CHECK_EQ(sc_symbolize(&place, return_address, SC_RETURN_ADDRESS, 0), SC_OK);
    const char *name = place.frame_count ? place.frames[0].function : NULL;
    bool is_in = name && strncmp(name, function, strlen(function)) == 0;
    sc_place_release(&place);
    return is_in;
}

static void count_stack(sc_stack_id stack)
{
    struct tally *tally = sc_depot_payload(&depot, stack);
    SC_CHECK(tally);
    sc_mutex_lock(&mutex);
    tally->count++;
    sc_snprintf(tally->text, sizeof tally->text, "stack %u", stack);
    sc_mutex_unlock(&mutex);

    sc_mutex_read_lock(&mutex);
    SC_CHECK_EQ(strncmp(tally->text, "stack ", 6), 0);
    sc_mutex_read_unlock(&mutex);
}

/* Every thread puts the same stacks, so each reads what others stored. */
static void count_made_up_stack(size_t round)
{
    uintptr_t pcs[40], stored[40];
    size_t depth = 1 + round % 40;
    for (size_t i = 0; i < depth; i++)
        pcs[i] = round * 64 + i;
    sc_stack_id stack = sc_depot_put(&depot, pcs, depth);
    SC_CHECK_EQ(sc_depot_get(&depot, stack, stored, 40), depth);
    SC_CHECK_EQ(memcmp(pcs, stored, depth * sizeof *pcs), 0);
    count_stack(stack);
}

static OWN_FRAME void check_own_stack(void)
{
    uintptr_t pcs[2];
    SC_CHECK_EQ(sc_unwind(pcs, 2), (size_t)2);
    SC_CHECK(is_in_function(pcs[0], "check_own_stack") && is_in_function(pcs[1], "work"));
    sc_stack_id stack = sc_depot_capture(&depot, 0);
    SC_CHECK_GE(sc_depot_get(&depot, stack, pcs, 2), (size_t)2);
    SC_CHECK(is_in_function(pcs[0], "check_own_stack") && is_in_function(pcs[1], "work"));
    count_stack(stack);
}

static void check_history(void)
{
    char text[8192];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    SC_CHECK_EQ(sc_print_thread_history(&writer, &registry, &depot), SC_OK);
    SC_CHECK(strstr(text, "(worker) was created by T0/") && strstr(text, " in run_wave"));
}

static void *work(void *unused)
{
    sc_thread_id self = sc_registry_self(&registry);
    struct tally *own = sc_registry_payload(&registry, self);
    SC_CHECK(own && own->count == 0);
    for (size_t round = 0; round < ROUND_COUNT; round++) {
        if (should_race)
            unguarded_count++;
        own->count++;
        SC_CHECK_EQ(sc_registry_set_name(&registry, self, "worker"), SC_OK);
        count_made_up_stack(round);
        check_own_stack();
        if (round % REPORT_PERIOD == 0)
            check_history();
    }
    return unused;
}

static OWN_FRAME void run_wave(void)
{
    pthread_t threads[THREAD_COUNT];
    sc_thread_spec spec = {.stack = sc_depot_capture(&depot, 0)};
    for (pthread_t *at = threads; at < threads + THREAD_COUNT; at++)
        SC_CHECK_EQ(sc_registry_create_thread(&registry, &spec, pthread_create, at, NULL, work, 0),
                    0);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(threads[i], NULL);
}

static uint64_t sum_tallies(void)
{
    uint64_t sum = 0;
    for (sc_stack_id stack = SC_STACK_NONE; (stack = sc_depot_next(&depot, stack));)
        sum += ((struct tally *)sc_depot_payload(&depot, stack))->count;
    return sum;
}

static void check_announced_name(void)
{
    static char code[16];
    sc_jit_code announced = {.start = code, .size_bytes = sizeof code, .name = "generated"};
    SC_CHECK_EQ(sc_jit_announce(&announced), SC_OK);
    SC_CHECK(is_in_function((uintptr_t)code + 4, "generated"));
}

/* The only way to exit with success. The report has a stack only if its optional hook is linked. */
static void check_violation_and_exit(const sc_lock_violation *violation)
{
    char text[8192];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    sc_print_lock_violation(&writer, violation);
    SC_CHECK_EQ(violation->kind, SC_VIOLATION_RELOCK);
    SC_CHECK(is_in_function(violation->wanted.place, "lock_twice"));
    SC_CHECK(is_in_function(violation->conflict.place, "lock_twice"));
    SC_CHECK(strstr(text, " in lock_twice"));
    exit(EXIT_SUCCESS);
}

static OWN_FRAME void lock_twice(void)
{
    sc_set_lock_handler(check_violation_and_exit);
    sc_mutex_lock(&mutex);
    sc_mutex_lock(&mutex);
}

int main(int argument_count, char **arguments)
{
    (void)arguments;
    should_race = argument_count > 1;
    for (size_t wave = 0; wave < WAVE_COUNT; wave++)
        run_wave();
    SC_CHECK_EQ(sum_tallies(), (uint64_t)2 * WAVE_COUNT * THREAD_COUNT * ROUND_COUNT);
    SC_CHECK_EQ(sc_registry_counts(&registry).running, (uint64_t)1);
    check_announced_name();
    lock_twice();
    return EXIT_FAILURE;
}
