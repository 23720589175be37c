/* Every way to wait, together: the mutex, the condition variable, the report gate, a freeze,
 * sc_once and fork. In most cases the first thread stops at any one of its steps. */
#include "models/model.h"
#include "mutex/state.h"
#include "process/lock.h"

#include <sancommon/process.h>
#include <sancommon/thread_registry.h>

static const sc_lock_type types[] = {{.name = "state"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);
static sc_cond cond;
static sc_registry registry;
static sc_thread_id fiber;
static sc_once_flag flag;
static bool is_ready; /* Under the mutex. */

static void prepare_waits(void)
{
    EXPECT(sc_mutex_enrol_for_fork(&mutex) == SC_OK);
    EXPECT(sc_registry_add(&registry, &(sc_thread_spec){.kind = SC_THREAD_FIBER}, &fiber) == SC_OK);
}

static sc_status discard(void *context, const char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return SC_OK;
}

static void print(void)
{
    sc_writer writer = sc_writer_to_callback(discard, NULL);
    sc_printf(&writer, "text");
}

static void change_registry(void)
{
    EXPECT(sc_registry_set_name(&registry, fiber, "name") == SC_OK);
}

static void use_mutex(void)
{
    sc_mutex_lock(&mutex);
    sc_mutex_unlock(&mutex);
}

static void read_mutex(void)
{
    sc_mutex_read_lock(&mutex);
    sc_mutex_read_unlock(&mutex);
}

/* Keeps the mutex until the waiters have run out of patience, and one has claimed it. */
static void hold_long(void)
{
    sc_mutex_lock(&mutex);
    model_sleep(60000);
    sc_mutex_unlock(&mutex);
    use_mutex();
}

static void read_long(void)
{
    sc_mutex_read_lock(&mutex);
    model_sleep(30000);
    sc_mutex_read_unlock(&mutex);
}

/* A writer that is stopped, and does not hold the mutex, delays a reader only for a moment. */
static void read_a_little_later(void)
{
    model_sleep(5000);
    bool is_open = model_is_stopped() && !(sci_mutex_state(&mutex) & SCI_WRITER);
    uint64_t start_ns = model_slept_ns();
    read_mutex();
    EXPECT(!is_open || model_slept_ns() - start_ns < 5000000);
}

static void await_ready(void)
{
    sc_mutex_lock(&mutex);
    while (!is_ready)
        sc_cond_wait(&cond, &mutex);
    sc_mutex_unlock(&mutex);
}

static void make_ready(void)
{
    sc_mutex_lock(&mutex);
    is_ready = true;
    sc_mutex_unlock(&mutex);
    sc_cond_broadcast(&cond);
}

static void in_report(void (*body)(void))
{
    sc_report_begin();
    body();
    sc_report_end();
}

static void in_freeze(void (*body)(void))
{
    EXPECT(sc_registry_freeze(&registry) == SC_OK);
    body();
    EXPECT(sc_registry_thaw(&registry) == SC_OK);
}

static void in_mutex(void (*body)(void))
{
    sc_mutex_lock(&mutex);
    body();
    sc_mutex_unlock(&mutex);
}

static void change_and_lock(void)
{
    change_registry();
    use_mutex();
}

static void print_and_make_ready(void)
{
    print();
    make_ready();
}

/* These two take the gate and the freeze in opposite orders, which is allowed. */
static void report(void)
{
    in_report(change_and_lock);
}

static void collect(void)
{
    in_freeze(print_and_make_ready);
}

static void fork_and_use_all(void)
{
    if (model_fork()) {
        report();
        collect();
        await_ready();
    }
}

static bool really_holds_something(const struct sci_thread *stopped)
{
    for (uint32_t index = 0; stopped && index < stopped->locks.count; index++) {
        const struct sci_lock *lock = stopped->locks.records[index].lock;
        if (lock && lock->owner == stopped->serial)
            return true;
    }
    /* Only the stopped thread keeps the mutex while every other waits. */
    return sci_mutex_state(&mutex) & (SCI_WRITER | SCI_READERS);
}

#define STOPPED_CASE(name, ...)                                                             \
    MODEL_CASE(name, .prepare = prepare_waits, .may_stop_for_ever = true, .naps_end = true, \
               .excuses_stopped_thread = really_holds_something, __VA_ARGS__)

STOPPED_CASE(stopped_writer, .threads = {use_mutex, hold_long, read_mutex});
STOPPED_CASE(stopped_reader, .threads = {read_mutex, hold_long, use_mutex});
STOPPED_CASE(stopped_writer_behind_readers, .threads = {use_mutex, read_long, read_a_little_later});
STOPPED_CASE(stopped_in_cond, .threads = {await_ready, make_ready, await_ready});
STOPPED_CASE(stopped_in_all_as_waiter, .threads = {await_ready, collect, report, fork_and_use_all});
STOPPED_CASE(stopped_in_all_as_reporter,
             .threads = {report, collect, await_ready, fork_and_use_all});
STOPPED_CASE(stopped_in_all_as_forking_thread,
             .threads = {fork_and_use_all, collect, await_ready, report});
STOPPED_CASE(stopped_in_all_as_collector,
             .threads = {collect, make_ready, report, fork_and_use_all});

MODEL_CASE(waits_all_together, .prepare = prepare_waits, .naps_end = true, .preemptions = 1,
           .threads = {collect, report, fork_and_use_all});
MODEL_CASE(gate_against_freeze, .prepare = prepare_waits, .naps_end = true, .preemptions = 2,
           .threads = {report, collect});

/* ---- No signal is lost ---- */

static unsigned tickets;

static void take_ticket(void)
{
    sc_mutex_lock(&mutex);
    while (tickets == 0)
        sc_cond_wait(&cond, &mutex);
    tickets--;
    sc_mutex_unlock(&mutex);
}

static void add_ticket(void)
{
    tickets++;
    sc_cond_signal(&cond);
}

static void issue_two_tickets(void)
{
    in_mutex(add_ticket);
    in_mutex(add_ticket);
}

static void signal_then_issue(void)
{
    sc_cond_signal(&cond);
    in_mutex(add_ticket);
}

MODEL_CASE(cond_two_waiters, .prepare = prepare_waits, .preemptions = 1,
           .threads = {take_ticket, take_ticket, issue_two_tickets});
MODEL_CASE(cond_signal_without_mutex, .prepare = prepare_waits, .preemptions = 3,
           .threads = {take_ticket, signal_then_issue});

/* ---- Nobody starves ---- */

static void hog_until_ready(void)
{
    bool is_done = false;
    for (unsigned turn = 0; !is_done; turn++) {
        EXPECT(turn < 20);
        sc_mutex_lock(&mutex);
        model_sleep(300);
        is_done = is_ready;
        sc_mutex_unlock(&mutex);
    }
}

static void become_ready_as_reader(void)
{
    sc_mutex_read_lock(&mutex);
    is_ready = true;
    sc_mutex_read_unlock(&mutex);
}

MODEL_CASE(reader_against_hog, .prepare = prepare_waits, .naps_end = true,
           .threads = {hog_until_ready, become_ready_as_reader});

/* Ends as a release does whose look at the word came just before a waiter's first claim. */
static void hog_until_claim_is_wiped(void)
{
    for (bool is_done = false; !is_done;) {
        sc_mutex_lock(&mutex);
        model_sleep(50);
        uint32_t claimed = SCI_WRITER | SCI_CLAIM_STEP;
        is_done = is_ready || sci_change_mutex_state(&mutex, &claimed, SCI_WRITER);
        sc_mutex_unlock(&mutex);
    }
}

MODEL_CASE(claim_wiped_by_release, .prepare = prepare_waits,
           .threads = {hog_until_claim_is_wiped, become_ready_as_reader});

/* ---- What never waits for another thread's report, or for a fork ---- */

static void print_in_report(void)
{
    in_report(print);
}

static void print_to_buffer(void)
{
    char text[8];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    EXPECT(sc_printf(&writer, "text") == SC_OK);
}

static void report_crash(void)
{
    sc_report_begin_fatal();
    print();
    sc_report_end();
}

MODEL_CASE(past_a_stopped_report, .threads = {print_in_report, print_to_buffer, report_crash},
           .may_stop_for_ever = true, .naps_end = true);

static _Atomic uint32_t has_used_library;

static void use_library(void)
{
    print();
    change_registry();
    has_used_library = true;
}

static void fork_with_handler_that_waits(void)
{
    sc_fork_before();
    while (!has_used_library)
        model_sleep(100000);
    (model_fork_without_hooks() ? sc_fork_after_in_child : sc_fork_after_in_parent)();
}

MODEL_CASE(fork_holds_only_enrolled, .prepare = prepare_waits, .naps_end = true,
           .threads = {fork_with_handler_that_waits, use_library});

/* ---- Time limits ---- */

static struct sci_lock kept_lock;

static void keep_lock(void)
{
    prepare_waits();
    sci_lock_acquire(&kept_lock, SCI_RANK_SYMBOLS);
}

static void wait_out_limit(void)
{
    uint64_t start_ns = sci_os_monotonic_ns();
    EXPECT(sci_lock_acquire_within(&kept_lock, SCI_RANK_SYMBOLS, 2) == SCI_LOCK_TIMED_OUT);
    EXPECT(sci_os_monotonic_ns() - start_ns >= 2000000);
}

static void wake_for_nothing(void)
{
    sci_os_wake(&kept_lock.contended, true);
}

MODEL_CASE(limit_with_early_wakes, .prepare = keep_lock, .naps_end = true, .preemptions = 1,
           .threads = {wait_out_limit, wake_for_nothing});

/* ---- Orders that could deadlock are violations, in every schedule ---- */

static void end_at_violation(const sc_lock_violation *violation)
{
    (void)violation;
    model_exit();
}

static void expect_violations(void)
{
    prepare_waits();
    sc_set_lock_handler(end_at_violation);
}

static void fail_for_no_violation(void)
{
    model_fail("no violation was reported");
}

static void print_under_mutex(void)
{
    in_mutex(print);
}

static void change_under_mutex(void)
{
    in_mutex(change_registry);
}

static void lock_in_report(void)
{
    in_report(use_mutex);
}

static void lock_in_freeze(void)
{
    in_freeze(use_mutex);
}

static void fork_and_return(void)
{
    if (model_fork())
        model_exit();
}

static void fork_in_report(void)
{
    in_report(fork_and_return);
}

static void initialize_under_mutex(void *unused)
{
    (void)unused;
    use_mutex();
}

static void call_once(void)
{
    sc_once(&flag, initialize_under_mutex, NULL);
}

static void call_once_under_mutex(void)
{
    in_mutex(call_once);
}

static void fork_under_foreign_leaf(void)
{
    static const sc_lock_type leaf_types[] = {{.name = "leaf", .flags = SC_LOCK_LEAF}};
    static sc_lock_table leaf_table = SC_LOCK_TABLE(leaf_types);
    static sc_mutex leaf = SC_MUTEX(&leaf_table, 0);
    sc_mutex_lock(&leaf);
    fork_and_return();
    sc_mutex_unlock(&leaf);
}

#define VIOLATION_CASE(name, ...)                                                     \
    MODEL_CASE(name, .prepare = expect_violations, .conclude = fail_for_no_violation, \
               .naps_end = true, .preemptions = 1, __VA_ARGS__)

VIOLATION_CASE(gate_against_mutex, .threads = {print_under_mutex, lock_in_report});
VIOLATION_CASE(freeze_against_mutex, .threads = {change_under_mutex, lock_in_freeze});
VIOLATION_CASE(gate_against_fork, .threads = {print_under_mutex, fork_in_report});
VIOLATION_CASE(fork_against_leaf, .threads = {fork_under_foreign_leaf});

/* If the initializer is done first, there is nothing to report. */
MODEL_CASE(once_against_mutex, .prepare = expect_violations, .naps_end = true, .preemptions = 2,
           .threads = {call_once, call_once_under_mutex});
