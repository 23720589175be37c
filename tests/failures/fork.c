/* A child can use the whole library, whichever component other threads were inside. */

#include <sancommon/sancommon.h>

#include <criterion/criterion.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(busy_fork, .timeout = 120);

static const sc_lock_type types[] = {{.name = "only"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);
static sc_depot depot = {.payload_bytes = sizeof(uint64_t)};
static sc_registry threads = {.max_ended = 10};
static atomic_uintptr_t last_number;

/* Each returns whether the answers were right. */
typedef bool activity(void);

static bool lock(void)
{
    sc_mutex_lock(&mutex);
    sc_mutex_unlock(&mutex);
    sc_mutex_read_lock(&mutex);
    sc_mutex_read_unlock(&mutex);
    return true;
}

static bool store_a_stack_and_run_a_thread(void)
{
    uintptr_t pc = ++last_number % 50000, stored;
    sc_thread_spec spec = {.stack = sc_depot_put(&depot, &pc, 1)};
    sc_thread_id id;
    return sc_depot_get(&depot, spec.stack, &stored, 1) == 1 && stored == pc &&
           sc_registry_add(&threads, &spec, &id) == SC_OK &&
           sc_registry_start(&threads, id, 0) == SC_OK && sc_registry_finish(&threads, id) == SC_OK;
}

static bool freeze(void)
{
    return sc_registry_freeze(&threads) == SC_OK && sc_registry_thaw(&threads) == SC_OK;
}

/* The addresses are never mapped, and no two calls share one. */
static bool announce(void)
{
    const char *start = (const char *)(0x10000 + ++last_number);
    return sc_jit_announce(&(sc_jit_code){.start = start, .size_bytes = 1, .name = "a"}) == SC_OK &&
           sc_jit_publish(start) == SC_OK && sc_jit_withdraw(start) == SC_OK;
}

static bool capture(void)
{
    return sc_depot_capture(&depot, 0) != SC_STACK_NONE;
}

__attribute__((noinline)) static bool report(void)
{
    char text[1024];
    uintptr_t pc = 0;
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    return sc_print_pcs(&writer, &pc, sc_unwind(&pc, 1), false) == SC_OK &&
           strstr(text, " in report ");
}

static bool symbolize_from_nothing(void)
{
    sc_place place = {0};
    sc_symbols_release();
    bool is_right = sc_symbolize(&place, (uintptr_t)report, SC_EXACT_PC, 0) == SC_OK &&
                    strcmp(place.frames[place.frame_count - 1].function, "report") == 0;
    sc_place_release(&place);
    return is_right;
}

static bool keep_a_record(void)
{
    static sc_pool pool;
    static sc_address_map map;
    void *record = sc_pool_allocate(&pool, 32);
    return sc_address_map_add(&map, (uintptr_t)record, NULL) == SC_OK &&
           sc_address_map_remove(&map, (uintptr_t)record, NULL) == SC_OK &&
           sc_pool_free(&pool, record) == SC_OK;
}

static bool find_the_log(void)
{
    static sc_log log;
    return sc_printf(sc_log_writer(&log), "%s", "") == SC_OK;
}

static activity *const activities[] = {
    lock,   store_a_stack_and_run_a_thread, freeze,        announce,    capture,
    report, symbolize_from_nothing,         keep_a_record, find_the_log};
enum { ACTIVITY_COUNT = sizeof activities / sizeof *activities };

static bool do_everything(void)
{
    bool is_right = true;
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        is_right &= activities[i]();
    return is_right;
}

static activity *busy_with;
static atomic_bool is_done, was_wrong;
static atomic_uint started_count;

static void *keep_busy(void *unused)
{
    for (started_count++; !is_done;)
        if (!busy_with())
            was_wrong = true;
    return unused;
}

static void fork_beside(activity *others, unsigned thread_count, activity *child_does, int count)
{
    pthread_t busy[4];
    busy_with = others;
    is_done = false;
    started_count = 0;
    for (size_t i = 0; i < thread_count; i++)
        pthread_create(&busy[i], NULL, keep_busy, NULL);
    while (started_count < thread_count)
        sched_yield();
    /* Children are awaited at the end, since each wait would cost a turn among the busy threads. */
    for (int i = 0; i < count; i++) {
        if (fork() == 0) {
            alarm(100);
            _exit(!child_does());
        }
    }
    is_done = true;
    for (size_t i = 0; i < thread_count; i++)
        pthread_join(busy[i], NULL);
    for (int status; count > 0; count--)
        cr_assert(wait(&status) > 0 && status == 0, "a child's status is %#x", status);
    cr_assert_not(was_wrong);
}

Test(busy_fork, overlooks_no_component)
{
    cr_assert_eq(sc_mutex_enrol_for_fork(&mutex), SC_OK);
    for (size_t i = 0; i < ACTIVITY_COUNT; i++)
        fork_beside(activities[i], 1, do_everything, 20);
}

Test(busy_fork, serves_a_thousand_children_while_four_threads_store_stacks_and_run_threads)
{
    fork_beside(store_a_stack_and_run_a_thread, 4, store_a_stack_and_run_a_thread, 1000);
}
