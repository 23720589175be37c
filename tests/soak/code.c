/* Steps that capture stacks in code that comes and goes, and print them. */
#include "soak.h"

#include "jit/code_memory.h"
#include "modules/records.h"

#include <dlfcn.h>
#include <stdio.h>

static _Thread_local sc_stack_id captured;
static atomic_bool module_history_is_full;

bool named_all_it_could(sc_status status)
{
    return status == SC_OK || (status == SC_NO_MEMORY && module_history_is_full);
}

static void capture(void)
{
    captured = sc_depot_capture(&stacks, 1);
    sc_profile_add(&stacks, captured, 0, 1);
}

static const char *print(struct worker *worker, sc_stack_id stack)
{
    sc_writer writer = sc_writer_to_buffer(worker->report, REPORT_BYTES);
    sc_status status = sc_print_stack(&writer, &stacks, stack);
    require_of(worker->report, named_all_it_could(status));
    return worker->report;
}

static bool top_frame_has(const char *report, const char *part)
{
    return memmem(report, strcspn(report, "\n"), part, strlen(part)) != NULL;
}

/* Other workers may have pushed the code out of the bounded history. */
static void require_old_name(const char *report, const char *name, const char *caller,
                             bool expects_loss)
{
    bool is_lost = top_frame_has(report, "unloaded code") ||
                   (expects_loss && top_frame_has(report, "out of memory"));
    require_of(report, is_lost || top_frame_has(report, name));
    require_of(report, strstr(report, caller));
    if (!expects_loss)
        ++*(is_lost ? &old_names.marked : &old_names.whole);
}

static void announce(struct worker *worker, const char *name)
{
    struct unwind_data data = unwind_data_for(worker->code);
    require(sc_jit_announce(&(sc_jit_code){.start = worker->code,
                                           .size_bytes = sizeof machine_code,
                                           .name = name,
                                           .eh_frame = &data,
                                           .eh_frame_bytes = sizeof data}) == SC_OK);
}

/* UBSan would look for a signature in front of the generated function. */
__attribute__((no_sanitize("undefined"))) void run_generated_code(struct worker *worker)
{
    char name[32];
    snprintf(name, sizeof name, "trace_%08x", (unsigned)random_next(&worker->seed));
    announce(worker, name);
    if (random_below(&worker->seed, 4) == 0)
        require(sc_jit_publish(worker->code) == SC_OK);
    CALL_THROUGH(worker->code, capture);
    require(sc_jit_withdraw(worker->code) == SC_OK);

    announce(worker, "successor");
    require_old_name(print(worker, captured), name, " in run_generated_code ", false);
    require(sc_jit_withdraw(worker->code) == SC_OK);
}

size_t measure_module_history(void)
{
    size_t bytes = 0;
    for (const struct sci_module_record *it = sci_newest_record(); it; it = it->older) {
        const struct sci_module *module = it->module;
        bytes += sizeof *it + sizeof *module + module->segment_count * sizeof *module->segments +
                 sci_align_up(strlen(module->path) + 1, sizeof(uint64_t));
        for (const struct sci_load_interval *past = it->past; past; past = past->earlier)
            bytes += sizeof *past;
        if (it->lost_interval)
            module_history_is_full = true;
    }
    require(bytes <= SCI_RECORD_LIMIT_BYTES);
    require(!module_history_is_full || bytes > SCI_INTERVAL_LIMIT_BYTES / 2);
    return bytes;
}

/* The plugins have one size, so each tends to land where another was. */
void run_plugin(struct worker *worker)
{
    static const char *const names[] = {"first", "other", "third"};
    const char *name = names[random_below(&worker->seed, 3)];
    char path[sizeof BUILD_DIR + 64];
    snprintf(path, sizeof path, BUILD_DIR "/tests/programs/report_plugin-%s.so", name);
    void *plugin = dlopen(path, RTLD_NOW);
    require_of(path, plugin);
    CALL_THROUGH(dlsym(plugin, name), capture);
    require(dlclose(plugin) == 0);

    char frame[32];
    snprintf(frame, sizeof frame, " in %s ", name);
    require_old_name(print(worker, captured), frame, " in run_plugin ", module_history_is_full);
}

void print_own_stack(struct worker *worker)
{
    const char *report = print(worker, sc_depot_capture(&stacks, 0));
    require_of(report, top_frame_has(report, " in print_own_stack "));
    require_of(report, top_frame_has(report, "tests/soak/code.c:"));
    require_of(report, strstr(report, " in run_worker "));
}

static sc_status count_lines(void *count, const char *bytes, size_t size)
{
    for (size_t i = 0; i < size; i++)
        *(size_t *)count += bytes[i] == '\n';
    return SC_OK;
}

void export_profile(struct worker *worker)
{
    (void)worker;
    capture();
    size_t line_count = 0;
    sc_writer writer = sc_writer_to_callback(count_lines, &line_count);
    require(named_all_it_could(sc_print_folded(&writer, &stacks, 0)));
    require(line_count > 0);
}

void drop_symbols(struct worker *worker)
{
    (void)worker;
    sc_symbols_release();
}
