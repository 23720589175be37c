/* Steps that start threads and processes, and the handler that interrupts every step. */
#include "soak.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

_Thread_local sc_thread_id own_id;
_Thread_local volatile sig_atomic_t is_in_step;

static void check_registry(sc_thread_id self)
{
    sc_thread_counts counts = sc_registry_counts(&threads);
    require(counts.total == counts.created + counts.running + counts.ended + counts.dropped);
    if (self == SC_THREAD_NONE)
        return;
    sc_thread_info info;
    require(sc_registry_self(&threads) == self);
    require(sc_registry_get(&threads, self, &info) == SC_OK);
    require(info.id == self && info.state == SC_THREAD_RUNNING);
    require(info.stack_low < (uintptr_t)&info && (uintptr_t)&info < info.stack_high);
}

static void *run_guest(void *parent)
{
    sc_thread_id self = own_id = sc_registry_self(&threads);
    sc_thread_info info;
    require(sc_registry_get(&threads, self, &info) == SC_OK);
    require(info.parent == (parent ? ((struct worker *)parent)->id : SC_THREAD_NONE));
    require(sc_registry_find_os_id(&threads, (uint64_t)gettid()) == self);
    require(sc_registry_set_name(&threads, self, "guest") == SC_OK);
    sc_thread_id *payload = sc_registry_payload(&threads, self);
    require(*payload == SC_THREAD_NONE);
    *payload = self;
    require(sc_depot_capture(&stacks, 0) != SC_STACK_NONE);
    try_audit();
    own_id = SC_THREAD_NONE;
    return (void *)(uintptr_t)self;
}

/* Half of the threads are announced, and the others are adopted. */
void run_thread(struct worker *worker)
{
    pthread_t thread;
    sc_thread_spec spec = {.stack = sc_depot_capture(&creation_stacks, 0)};
    if (random_below(&worker->seed, 2))
        require(pthread_create(&thread, NULL, run_guest, NULL) == 0);
    else
        require(sc_registry_create_thread(&threads, &spec, pthread_create, &thread, NULL, run_guest,
                                          worker) == 0);
    void *guest;
    require(pthread_join(thread, &guest) == 0);
    sc_status status = sc_registry_join(&threads, (uintptr_t)guest);
    require_of(sc_status_text(status), status == SC_OK || status == SC_STALE_THREAD);
}

void print_history(struct worker *worker)
{
    bool freezes = random_below(&worker->seed, 2);
    if (freezes)
        require(sc_registry_freeze(&threads) == SC_OK);
    sc_thread_counts counts = sc_registry_counts(&threads);
    sc_writer writer = sc_writer_to_buffer(worker->report, REPORT_BYTES);
    require(sc_print_thread_history(&writer, &threads, &creation_stacks) == SC_OK);
    if (freezes)
        require(sc_registry_thaw(&threads) == SC_OK);

    char line[64];
    snprintf(line, sizeof line, "Thread T%lld/", (long long)sc_thread_number(worker->id));
    require_of(worker->report, strstr(worker->report, line));
    require_of(worker->report, strstr(worker->report, " in start_workers "));
    uint64_t listed = 0;
    for (const char *rest = worker->report; (rest = strstr(rest, " was created by ")); rest++)
        listed++;
    require_of(worker->report, !freezes || listed == counts.total - counts.dropped);
}

/* The child leaves out only dlopen, as another thread may have been inside the loader. */
void run_child(struct worker *worker)
{
    static step *const steps[] = {store_stacks, move_money,      keep_records, run_generated_code,
                                  run_thread,   print_own_stack, print_history};
    enum { STEP_COUNT = sizeof steps / sizeof *steps };
    uint32_t first = random_below(&worker->seed, STEP_COUNT);
    pid_t child = fork();
    require(child >= 0);
    if (child == 0) {
        alarm(100);
        require(sc_registry_counts(&threads).running == 1);
        require(sc_registry_find_os_id(&threads, (uint64_t)gettid()) == worker->id);
        for (size_t i = 0; i < STEP_COUNT; i++)
            steps[(first + i) % STEP_COUNT](worker);
        _exit(0);
    }
    int status;
    require(waitpid(child, &status, 0) == child && status == 0);
}

static void print_sample(sc_stack_id stack)
{
    char report[8192];
    sc_writer writer = sc_writer_to_buffer(report, sizeof report);
    sc_status status = sc_print_stack(&writer, &stacks, stack);
    require_of(report, named_all_it_could(status) || status == SC_TRUNCATED);
    ++*(strstr(report, " in run_worker ") ? &samples.whole : &samples.marked);
}

void handle_sample(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    static atomic_uint count;
    int interrupted_errno = errno;
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES], stored[SC_CAPTURE_MAX_FRAMES];
    size_t depth = sc_unwind_context(context, pcs, SC_CAPTURE_MAX_FRAMES);
    require(depth > 0);
    check_registry(own_id);
    try_audit();
    if (is_in_step) {
        sc_stack_id stack = sc_depot_capture_context(&stacks, context);
        require(sc_depot_get(&stacks, stack, stored, SC_CAPTURE_MAX_FRAMES) == depth);
        require(memcmp(pcs, stored, depth * sizeof *pcs) == 0);
        require(sc_depot_is_exact(&stacks, stack, 0));
        if (count++ % 32 == 0)
            print_sample(stack);
    }
    require(errno == interrupted_errno);
}
