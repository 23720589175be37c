/* A program with no libc. It makes threads with clone, and the last of them breaks the lock order.
 * The handler prints the violation and where every thread came from, and exits with 0. */
#include "system.h"

#include <sancommon/mutex.h>
#include <sancommon/process.h>
#include <sancommon/report.h>
#include <sancommon/unwind.h>

enum { QUEUE, TOTALS };

static const sc_lock_type types[] = {
    [QUEUE] = {.name = "queue", .may_lock = SC_BIT(TOTALS)},
    [TOTALS] = {.name = "totals"},
};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex queue = SC_MUTEX(&table, QUEUE), totals = SC_MUTEX(&table, TOTALS);

static sc_registry threads;
static sc_depot depot;
static unsigned job_count;

struct thread {
    struct task task;
    sc_thread_id id;
    void (*body)(void);
};

static void run_thread(void *argument)
{
    struct thread *thread = argument;
    sc_registry_start(&threads, thread->id, (uint64_t)own_os_id());
    thread->body();
    sc_thread_ending(); /* No libc will notice. */
}

static void spawn(struct thread *thread, const char *name, void (*body)(void))
{
    sc_thread_spec spec = {
        .parent = sc_registry_self(&threads), .stack = sc_depot_capture(&depot, 0), .name = name};
    thread->body = body;
    if (sc_registry_add(&threads, &spec, &thread->id) != SC_OK ||
        !start_task(&thread->task, run_thread, thread))
        exit_process(1);
}

static void join(struct thread *thread)
{
    wait_for_task(&thread->task);
    sc_registry_join(&threads, thread->id);
}

static void work(void)
{
    for (unsigned job = 0; job < 100000; job++) {
        sc_mutex_lock(&queue);
        sc_mutex_lock(&totals);
        job_count++;
        sc_mutex_unlock(&totals);
        sc_mutex_unlock(&queue);
    }
}

static void audit(void)
{
    sc_mutex_lock(&totals);
    sc_mutex_lock(&queue); /* Against the table. */
    sc_mutex_unlock(&queue);
    sc_mutex_unlock(&totals);
}

static void supervise(void)
{
    static struct thread auditor;
    spawn(&auditor, "auditor", audit);
    join(&auditor);
}

static void report_and_exit(const sc_lock_violation *violation)
{
    sc_writer output = sc_writer_to_fd(1);
    sc_printf(&output, "%u jobs done\n\n", job_count);
    sc_print_lock_violation(&output, violation);
    sc_printf(&output, "\n");
    exit_process(sc_print_thread_history(&output, &threads, &depot) != SC_OK);
}

_Noreturn void run(void)
{
    static struct thread workers[2], supervisor;
    sc_set_lock_handler(report_and_exit);
    sc_registry_set_name(&threads, sc_registry_self(&threads), "main");
    for (volatile size_t i = 0; i < 2; i++) /* Not unrolled, so that they share a stack. */
        spawn(&workers[i], "worker", work);
    for (size_t i = 0; i < 2; i++)
        join(&workers[i]);
    spawn(&supervisor, "supervisor", supervise);
    join(&supervisor);
    exit_process(1); /* The violation was missed. */
}
