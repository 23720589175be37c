/* The four core components together, on the test board. */
#include "board.h"
#include "platform/os.h"
#include "support/child.h"

#include <sancommon/mutex.h>
#include <sancommon/process.h>
#include <sancommon/report.h>

#include <criterion/criterion.h>
#include <pthread.h>
#include <setjmp.h>

TestSuite(core, .timeout = 120);

enum { OUTER, INNER, TASK_COUNT = 2, ROUND_COUNT = 2000 };

static const sc_lock_type types[] = {
    [OUTER] = {.name = "outer", .may_lock = SC_BIT(INNER)}, [INNER] = {.name = "inner"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex outer = SC_MUTEX(&table, OUTER), inner = SC_MUTEX(&table, INNER);
static sc_registry threads;
static sc_depot depot;
static unsigned total;

static sc_thread_id ids[TASK_COUNT];

static void *run_task(void *id)
{
    cr_assert_eq(sc_registry_start(&threads, *(sc_thread_id *)id, sci_os_thread_id()), SC_OK);
    for (uintptr_t round = 1; round <= ROUND_COUNT; round++) {
        cr_assert_neq(sc_depot_put(&depot, &round, 1), SC_STACK_NONE);
        sc_mutex_lock(&outer);
        sc_mutex_lock(&inner);
        total++;
        sc_mutex_unlock(&inner);
        sc_mutex_unlock(&outer);
    }
    sc_thread_ending();
    return NULL;
}

Test(core, runs_tasks_and_prints_their_history)
{
    sc_thread_spec spec = {.parent = sc_registry_self(&threads),
                           .stack = sc_depot_put(&depot, (uintptr_t[]){0x8001, 0x9001}, 2),
                           .name = "task"};
    pthread_t tasks[TASK_COUNT];
    for (size_t i = 0; i < TASK_COUNT; i++) {
        cr_assert_eq(sc_registry_add(&threads, &spec, &ids[i]), SC_OK);
        cr_assert_eq(pthread_create(&tasks[i], NULL, run_task, &ids[i]), 0);
    }
    for (size_t i = 0; i < TASK_COUNT; i++) {
        pthread_join(tasks[i], NULL);
        cr_assert_eq(sc_registry_join(&threads, ids[i]), SC_OK);
    }
    cr_assert_eq(total, TASK_COUNT * ROUND_COUNT);
    cr_assert_eq(sc_print_thread_history(&(sc_writer){0}, &threads, &depot), SC_OK);
    cr_assert_eq(count_of(board_console, "(task) was created by T0/1 [joined]\n"), TASK_COUNT, "%s",
                 board_console);
    assert_contains(board_console, "    #0 0x8000\n");
    assert_contains(board_console, "    #1 0x9000\n");
}

static jmp_buf escape;

static void print_and_escape(const sc_lock_violation *violation)
{
    sc_print_lock_violation(&(sc_writer){0}, violation);
    longjmp(escape, 1);
}

Test(core, reports_a_violation_on_the_console)
{
    sc_set_lock_handler(print_and_escape);
    sc_mutex_lock(&inner);
    if (!setjmp(escape))
        sc_mutex_lock(&outer);
    assert_contains(board_console, "wants: outer");
    assert_contains(board_console, "holds: inner");
}

Test(core, refuses_when_the_block_is_full_and_goes_on_once_it_is_not)
{
    static sc_registry large = {.payload_bytes = 64 << 10};
    sc_stack_id early = sc_depot_put(&depot, &(uintptr_t){7}, 1);
    sc_status status;
    while ((status = sc_registry_add(&large, NULL, NULL)) == SC_OK)
        continue;
    cr_assert_eq(status, SC_NO_MEMORY);
    cr_assert_gt(sc_mapped_bytes(), BOARD_MEMORY_BYTES / 2);
    cr_assert_leq(sc_mapped_bytes(), BOARD_MEMORY_BYTES);
    cr_assert_eq(sc_depot_put(&depot, &(uintptr_t){7}, 1), early);
    sc_registry_destroy(&large);
    cr_assert_eq(sc_registry_add(&large, NULL, NULL), SC_OK);
}

Test(core, prints_no_double_without_floating_point_registers)
{
    char text[32];
    sc_snprintf(text, sizeof text, "%d and %f", 7, 0.5);
    cr_assert_str_eq(text, "7 and %f");
}
