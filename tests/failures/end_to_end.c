/* A runtime's whole job, from a cold start to each kind of report, with each call to the OS failing
 * in turn. The report is whole, or marked, or comes with an error. A second try is whole, what was
 * stored earlier is intact, and no memory or descriptor is lost. */
#include "jit/code_memory.h"
#include "support/child.h"
#include "support/failures.h"

#include <sancommon/sancommon.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <unistd.h>

TestSuite(end_to_end, .timeout = 120);

struct attempt {
    sc_status status;
    size_t size;
    char report[8192];
};

/* What a child process leaves for the test. */
struct trial {
    struct attempt failing, retried;
    bool has_failed, is_earlier_data_intact;
    size_t mapped_bytes;
    unsigned descriptor_count;
};

static sc_depot depot = {.payload_bytes = sizeof(uint64_t)};
static sc_registry threads;
static sc_stack_id stack;
static sc_thread_id thread;
static char *code;
static void *plugin_entry;

static sc_status (*print_report)(sc_writer *writer);
static void (*start_failing)(enum os_call, unsigned);
static enum os_call failing_call;
static unsigned successes;
static struct trial *trial;

static void capture(void)
{
    stack = sc_depot_capture(&depot, 0);
}

static void enter_plugin(void)
{
    CALL_THROUGH(plugin_entry, capture);
}

/* The generated code claims to be the outermost frame, which keeps libc's files out of the count.
 * UBSan would look for a signature in front of it. */
__attribute__((no_sanitize("undefined"))) static sc_status capture_through_code_and_plugin(void)
{
    enum { CFA_UNDEFINED = 7 };
    struct unwind_data data = unwind_data_for(code);
    memcpy(data.fde.rules, (uint8_t[sizeof data.fde.rules]){CFA_UNDEFINED, RETURN_REGISTER},
           sizeof data.fde.rules);
    sc_status status = sc_jit_announce(
        &(sc_jit_code){code, sizeof machine_code, "generated", NULL, 0, &data, sizeof data});
    if (status != SC_OK)
        return status;
    CALL_THROUGH(code, enter_plugin);
    status = sc_jit_withdraw(code);
    return stack ? status : SC_NO_MEMORY;
}

static sc_status do_the_job(sc_writer *writer)
{
    sc_status status = capture_through_code_and_plugin();
    if (status != SC_OK)
        return status;
    sc_profile_add(&depot, stack, 0, 1);
    status = sc_registry_add(&threads, &(sc_thread_spec){.stack = stack, .user_id = 1}, &thread);
    return status == SC_OK ? print_report(writer) : status;
}

static void attempt_the_job(struct attempt *attempt)
{
    int fd = memfd_create("report", 0);
    sc_writer writer = sc_writer_to_fd(fd);
    attempt->status = do_the_job(&writer);
    attempt->size = (size_t)pread(fd, attempt->report, sizeof attempt->report - 1, 0);
    attempt->report[attempt->size] = '\0';
    close(fd);
    sc_profile_clear(&depot);
    sc_registry_destroy(&threads);
}

static void run_trial(void)
{
    uintptr_t pc = 0x1234;
    sc_stack_id earlier = sc_depot_put(&depot, &pc, 1);
    if (start_failing)
        start_failing(failing_call, successes);
    attempt_the_job(&trial->failing);
    trial->has_failed = stop_failing(failing_call);
    attempt_the_job(&trial->retried);
    trial->is_earlier_data_intact = sc_depot_get(&depot, earlier, &pc, 1) == 1 && pc == 0x1234;
    sc_depot_destroy(&depot);
    sc_symbols_release();
    trial->mapped_bytes = sc_mapped_bytes();
    trial->descriptor_count = count_open_descriptors();
}

static bool is_same(const struct attempt *left, const struct attempt *right)
{
    return left->status == right->status && left->size == right->size &&
           memcmp(left->report, right->report, left->size) == 0;
}

/* A frame that lost its name or its line gives its module and offset, or says what is unknown. */
static bool is_marked(const struct attempt *attempt)
{
    static const char *const marks[] = {"+0x", "\"offset\"", "unknown", "unloaded code"};
    for (size_t i = 0; i < sizeof marks / sizeof *marks; i++)
        if (memmem(attempt->report, attempt->size, marks[i], strlen(marks[i])))
            return true;
    return false;
}

static bool check_trial(const struct trial *whole)
{
    struct outcome child = run_in_child(run_trial);
#define assert_in_trial(claim, attempt)                                                   \
    cr_assert(claim, "%s: OS call %d after %u successes: %s\n%s%s", #claim, failing_call, \
              successes, sc_status_text((attempt).status), (attempt).report, child.errors)
    assert_in_trial(succeeded(child), trial->failing);
    if (trial->failing.status != SC_OK)
        assert_in_trial(trial->has_failed, trial->failing);
    else if (!is_same(&trial->failing, &whole->failing))
        assert_in_trial(failing_call != OS_WRITE && is_marked(&trial->failing), trial->failing);
    assert_in_trial(is_same(&trial->retried, &whole->retried), trial->retried);
    assert_in_trial(trial->is_earlier_data_intact, trial->failing);
    assert_in_trial(trial->mapped_bytes <= whole->mapped_bytes, trial->failing);
    assert_in_trial(trial->descriptor_count == whole->descriptor_count, trial->failing);
    return trial->has_failed;
}

static void fail_each_call_in_turn(sc_status (*print)(sc_writer *), const char *expected)
{
    static struct trial whole;
    print_report = print;
    code = generate(1);
    plugin_entry =
        dlsym(dlopen(BUILD_DIR "/tests/programs/report_plugin-alpha.so", RTLD_NOW), "alpha_entry");
    trial = mmap(NULL, sizeof *trial, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    cr_assert(succeeded(run_in_child(run_trial)));
    whole = *trial;
    cr_assert(whole.failing.status == SC_OK && is_same(&whole.failing, &whole.retried));
    cr_assert_not_null(memmem(whole.failing.report, whole.failing.size, expected, strlen(expected)),
                       "%s", whole.failing.report);

    for (failing_call = 0; failing_call < OS_CALL_COUNT; failing_call++) {
        for (successes = 0; start_failing = fail_once, check_trial(&whole); successes++) {
            start_failing = fail_from;
            check_trial(&whole);
        }
        cr_assert_gt(successes, 0);
    }
}

static sc_status print_history(sc_writer *writer)
{
    return sc_print_thread_history(writer, &threads, &depot);
}

Test(end_to_end, prints_a_history)
{
    fail_each_call_in_turn(print_history, " in alpha_entry ");
}

static sc_status print_ancestry_as_json(sc_writer *writer)
{
    static const sc_report_options as_json = {.json = true};
    writer->options = &as_json;
    return sc_print_thread_ancestry(writer, &threads, &depot, thread);
}

Test(end_to_end, prints_an_ancestry_as_json)
{
    fail_each_call_in_turn(print_ancestry_as_json, "\"alpha_entry\"");
}

static sc_status print_folded(sc_writer *writer)
{
    return sc_print_folded(writer, &depot, 0);
}

Test(end_to_end, exports_folded_stacks)
{
    fail_each_call_in_turn(print_folded, "generated;enter_plugin;alpha_entry;capture 1\n");
}

static sc_status print_top_functions(sc_writer *writer)
{
    return sc_print_top_functions(writer, &depot, 0, 5);
}

Test(end_to_end, ranks_functions)
{
    fail_each_call_in_turn(print_top_functions, " capture");
}

static sc_status print_pprof(sc_writer *writer)
{
    return sc_print_pprof(writer, &depot, &(sc_counter_type){"calls", "count"}, 1);
}

Test(end_to_end, exports_pprof)
{
    fail_each_call_in_turn(print_pprof, "alpha_entry");
}
