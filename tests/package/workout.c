/* Uses every component from several threads, and checks the names that come back. It is linked in
 * each way that is promised to work. With an argument it also races, for ThreadSanitizer to see. */
#include <sancommon/sancommon.h>

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#define OWN_FRAME __attribute__((noinline))

enum { THREAD_COUNT = 4, ROUND_COUNT = 100, MAX_DEPTH = 200 };

typedef void activity(size_t round);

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
static pthread_barrier_t barrier;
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

/* Every thread puts the same stacks, so each reads what others stored. */
static sc_stack_id put_made_up_stack(size_t round)
{
    uintptr_t pcs[MAX_DEPTH], stored[MAX_DEPTH];
    size_t depth = 1 + round * 7 % MAX_DEPTH;
    for (size_t i = 0; i < depth; i++)
        pcs[i] = round * MAX_DEPTH + i;
    sc_stack_id stack = sc_depot_put(&depot, pcs, depth);
    SC_CHECK_EQ(sc_depot_get(&depot, stack, stored, MAX_DEPTH), depth);
    SC_CHECK_EQ(memcmp(pcs, stored, depth * sizeof *pcs), 0);
    return stack;
}

static void share_stacks(size_t round)
{
    put_made_up_stack(ROUND_COUNT + round);
}

static void share_payloads(size_t round)
{
    struct tally *tally = sc_depot_payload(&depot, put_made_up_stack(round));
    sc_mutex_lock(&mutex);
    tally->count++;
    sc_snprintf(tally->text, sizeof tally->text, "round %zu", round);
    sc_mutex_unlock(&mutex);

    sc_mutex_read_lock(&mutex);
    SC_CHECK_EQ(strncmp(tally->text, "round ", 6), 0);
    sc_mutex_read_unlock(&mutex);
    if (should_race)
        unguarded_count++;
}

static OWN_FRAME void capture_stacks(size_t round)
{
    uintptr_t pcs[2], stored[2];
    SC_CHECK_EQ(sc_unwind(pcs, 2), (size_t)2);
    SC_CHECK_GE(sc_depot_get(&depot, sc_depot_capture(&depot, 0), stored, 2), (size_t)2);
    SC_CHECK_EQ(pcs[1], stored[1]);
    if (round == ROUND_COUNT - 1)
        SC_CHECK(is_in_function(pcs[0], __func__) && is_in_function(stored[0], __func__) &&
                 is_in_function(pcs[1], "work"));
}

static void read_and_rename_threads(size_t round)
{
    sc_thread_info info;
    for (size_t cursor = 0; sc_registry_next(&registry, &cursor, &info);)
        SC_CHECK(!info.name[0] || strcmp(info.name, "worker") == 0);
    if (round % 10 == 0)
        SC_CHECK_EQ(sc_registry_set_name(&registry, sc_registry_self(&registry), "worker"), SC_OK);
}

static void print_history(size_t round)
{
    char text[8192];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    if (round % 10 == 0)
        sc_registry_set_name(&registry, sc_registry_self(&registry), "worker");
    SC_CHECK_EQ(sc_print_thread_history(&writer, &registry, &depot), SC_OK);
    SC_CHECK(strstr(text, "(worker) was created by T0/") && strstr(text, " in run_wave"));
}

static void name_announced_code(size_t round)
{
    static char code[ROUND_COUNT][16];
    sc_jit_code announced = {.start = code[round], .size_bytes = 16, .name = "generated"};
    sc_status status = sc_jit_announce(&announced);
    SC_CHECK(status == SC_OK || status == SC_ALREADY_EXISTS);
    SC_CHECK(is_in_function((uintptr_t)code[round] + 4, "generated"));
}

/* A wave of threads does only one of these, so that one's locks hide no report about another. */
static activity *const activities[] = {share_stacks,  share_payloads,      capture_stacks,
                                       print_history, name_announced_code, read_and_rename_threads};

static void *work(void *chosen)
{
    activity *act = *(activity **)chosen;
    struct tally *own = sc_registry_payload(&registry, sc_registry_self(&registry));
    SC_CHECK(own && own->count == 0);
    pthread_barrier_wait(&barrier);
    for (; own->count < ROUND_COUNT; own->count++) {
        act(own->count);
        if (own->count % 16 == 0)
            sched_yield();
    }
    pthread_barrier_wait(&barrier);
    return NULL;
}

static OWN_FRAME void run_wave(activity *act)
{
    pthread_t threads[THREAD_COUNT];
    sc_thread_spec spec = {.stack = sc_depot_capture(&depot, 0)};
    for (pthread_t *at = threads; at < threads + THREAD_COUNT; at++)
        SC_CHECK(
            !sc_registry_create_thread(&registry, &spec, pthread_create, at, NULL, work, &act));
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
    pthread_barrier_init(&barrier, NULL, THREAD_COUNT);
    for (size_t i = 0; i < sizeof activities / sizeof activities[0]; i++)
        run_wave(activities[i]);
    SC_CHECK_EQ(sum_tallies(), (uint64_t)THREAD_COUNT * ROUND_COUNT);
    SC_CHECK_EQ(sc_registry_counts(&registry).running, (uint64_t)1);
    lock_twice();
    return EXIT_FAILURE;
}
