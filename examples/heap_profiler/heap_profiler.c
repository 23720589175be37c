/* A heap profiler. It records the exact stack of every allocation, or of a sample of them.
 *
 *     LD_PRELOAD=build/examples/heap_profiler.so HEAP_PROFILER_OPTIONS=help=1 PROGRAM
 *
 * malloc is called long before any constructor runs. That needs no care here, because every
 * object below works from its initializer. */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* Options */

enum { DEFAULT_TOP = 10, DEFAULT_LEAKS = 100, MAX_SHOWN = 100000 };

static uint64_t top = DEFAULT_TOP, leaks = DEFAULT_LEAKS, sample_bytes;
static char suppressions_path[SC_PATH_BYTES];
static sc_profile_file profile_file = {.folded_counter = SC_HEAP_ALLOCATED_BYTES,
                                       .period_type = {"space", "bytes"}};
static sc_dumps dumps;
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("top", &top, 0, MAX_SHOWN,
                     "How many sites to print in each ranking. Over 10 lifts the limit on size."),
    SC_OPTION_NUMBER(
        "leaks", &leaks, 0, MAX_SHOWN,
        "How many groups of unfreed blocks to print. Over 100 lifts the limit on size."),
    SC_OPTION_NUMBER("sample_bytes", &sample_bytes, 0, SC_SAMPLER_MAX_PERIOD_BYTES,
                     "Follow one block for each so many bytes, such as 512K. 0 follows all."),
    SC_OPTION_PATH("suppressions", suppressions_path, "A file of leak:PATTERN lines."),
    SC_OPTION_PROFILE_FILE(&profile_file),
    SC_OPTION_CHOICE("counter", &profile_file.folded_counter,
                     "inuse_objects|inuse_space|peak_space|alloc_objects|alloc_space",
                     "What a folded profile counts. A pprof profile holds all five."),
    SC_OPTION_DUMPS(&dumps),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("HEAP_PROFILER_OPTIONS", option_list);

/* Recording */

static sc_heap_profile heap = SC_HEAP_PROFILE;
static sc_registry threads;
static _Atomic(const char *) bypass;
/* The other models of TLS call malloc. */
static _Thread_local sc_sampler sampler __attribute__((tls_model("initial-exec")));
static _Thread_local int64_t thread_number __attribute__((tls_model("initial-exec"))) = -1;

static bool wants_block(size_t size)
{
    return !sc_sampler_skips(&sampler, size);
}

static bool may_know_block(void *address)
{
    return sc_heap_may_hold(address);
}

static void note_block(void *address, size_t size)
{
    uint32_t weight = sample_bytes ? sc_sampler_weigh(&sampler, size, sample_bytes) : 1;
    if (weight == 0)
        return;
    if (thread_number < 0)
        thread_number = sc_thread_number(sc_registry_self(&threads));
    sc_heap_block block = {size, sc_hook_capture(&heap.sites), weight, (uint64_t)thread_number};
    sc_heap_add(&heap, address, &block);
}

static bool forget_block(void *address, void *note)
{
    return sc_heap_remove(&heap, address, note);
}

static void remember_block(void *address, const void *note)
{
    sc_heap_restore(&heap, address, note);
}

static void note_bypass(const char *cause)
{
    bypass = cause;
}

static const sc_allocation_hooks hooks = {.wants = wants_block,
                                          .may_know = may_know_block,
                                          .allocated = note_block,
                                          .freeing = forget_block,
                                          .not_freed = remember_block,
                                          .bypassed = note_bypass,
                                          .rivalled = note_bypass};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, NULL)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

/* Reporting */

/* A parent may wait for its child before it reads the child's pipe, which holds 64 KB. So unless
 * the user has asked for more, the stacks share less room than that. */
enum { REPORT_BYTES = 48 << 10, LEAST_STACK_BYTES = 1500 };

struct report {
    sc_writer *out;
    size_t end;         /* The writer's length at which there is no more room. */
    size_t stacks_left; /* An estimate. */
    sc_depot groups;    /* Counts unfreed blocks by their site and thread. It stores any words. */
};

enum { SITE, THREAD, PAIR };
/* The last counter orders the groups. It takes an empty block as one byte, so that it is shown. */
enum { GROUP_BLOCKS, GROUP_BYTES, GROUP_RANK, GROUP_COUNTER_COUNT };

static sc_suppressions suppressions = {.kinds = "leak"};
static sc_stack_id shown[MAX_SHOWN];

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static bool has_room(const struct report *report)
{
    return report->out->length < report->end;
}

static void print_site(struct report *report, sc_stack_id site)
{
    size_t share = has_room(report) ? (report->end - report->out->length) / report->stacks_left : 0;
    sc_print_stack_within(report->out, &heap.sites, site,
                          share > LEAST_STACK_BYTES ? share : LEAST_STACK_BYTES);
    report->stacks_left -= report->stacks_left > 1;
}

static void print_top_sites(struct report *report, size_t counter)
{
    size_t count = sc_heap_top(&heap, counter, shown, top);
    for (size_t i = 0; i < count; i++) {
        sc_printf(report->out, "\n%" PRIu64 " bytes ", sc_heap_get(&heap, shown[i], counter));
        if (counter == SC_HEAP_PEAK_BYTES)
            sc_printf(report->out, "at the peak from:\n");
        else
            sc_printf(report->out, "in %" PRIu64 " calls from:\n",
                      sc_heap_get(&heap, shown[i], SC_HEAP_ALLOCATIONS));
        print_site(report, shown[i]);
    }
}

static bool group_block(void *groups, uintptr_t address, const void *record)
{
    (void)address;
    const sc_heap_block *block = record;
    uintptr_t pair[PAIR] = {[SITE] = block->site, [THREAD] = (uintptr_t)block->tag};
    sc_stack_id group = sc_depot_put(groups, pair, PAIR);
    uint64_t bytes = (uint64_t)block->weight * block->size;
    sc_profile_add(groups, group, GROUP_BLOCKS, block->weight);
    sc_profile_add(groups, group, GROUP_BYTES, bytes);
    sc_profile_add(groups, group, GROUP_RANK, bytes ? bytes : 1);
    return true;
}

static void print_leaks(struct report *report)
{
    sc_depot *groups = &report->groups;
    size_t count = sc_profile_top(groups, GROUP_RANK, shown, MAX_SHOWN), next = 0;
    for (uint64_t printed = 0; next < count && printed < leaks && has_room(report); next++) {
        uintptr_t pair[PAIR];
        sc_depot_get(groups, shown[next], pair, PAIR);
        sc_stack_id site = (sc_stack_id)pair[SITE];
        if (sc_suppressions_match_stack(&suppressions, "leak", &heap.sites, site))
            continue;
        sc_printf(report->out,
                  "\n%" PRIu64 " bytes in %" PRIu64 " blocks never freed, from thread T%d:\n",
                  sc_profile_get(groups, shown[next], GROUP_BYTES),
                  sc_profile_get(groups, shown[next], GROUP_BLOCKS), (int)pair[THREAD]);
        print_site(report, site);
        printed++;
    }
    size_t rest = sc_depot_get_stats(groups).stack_count - next;
    if (rest > 0)
        sc_printf(report->out,
                  "\n%zu smaller groups of unfreed blocks are not shown; see leaks=N\n", rest);
    sc_print_suppressions(report->out, &suppressions);
}

static void print_totals(sc_writer *out)
{
    enum { PERIODS_FOR_10_PERCENT = 400 }; /* That makes 10% two standard errors. */
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(&heap, totals);
    sc_printf(out, "heap_profiler: process %d\n", getpid());
    if (sample_bytes)
        sc_printf(out,
                  "estimates from one sample in %" PRIu64 " bytes; those under %" PRIu64
                  " bytes may be off by over 10%%\n",
                  sample_bytes, PERIODS_FOR_10_PERCENT * sample_bytes);
    sc_printf(out, "allocations: %" PRIu64 "\n", totals[SC_HEAP_ALLOCATIONS]);
    sc_printf(out, "allocated bytes: %" PRIu64 "\n", totals[SC_HEAP_ALLOCATED_BYTES]);
    sc_printf(out, "peak bytes: %" PRIu64 "\n", totals[SC_HEAP_PEAK_BYTES]);
    sc_printf(out, "unfreed blocks: %" PRIu64 "\n", totals[SC_HEAP_LIVE_BLOCKS]);
    sc_printf(out, "unfreed bytes: %" PRIu64 "\n", totals[SC_HEAP_LIVE_BYTES]);
    if (bypass)
        sc_printf(out, "incomplete: %s\n", bypass);
    sc_print_heap_gaps(out, &heap);
}

static void print_report(void)
{
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    bool is_bounded = top <= DEFAULT_TOP && leaks <= DEFAULT_LEAKS;
    struct report report = {.out = out,
                            .end = is_bounded ? out->length + REPORT_BYTES : SIZE_MAX,
                            .groups.payload_bytes = GROUP_COUNTER_COUNT * sizeof(uint64_t)};
    print_totals(out);
    sc_status status = sc_heap_for_each(&heap, group_block, &report.groups);
    sc_depot_stats groups = sc_depot_get_stats(&report.groups);
    if (status != SC_OK || groups.refused_count > 0)
        sc_printf(out, "incomplete: some unfreed blocks are in no group: %s\n",
                  sc_status_text(status != SC_OK ? status : SC_NO_MEMORY));
    sc_heap_save(&profile_file, &heap, out);
    report.stacks_left = 1 + 2 * least(top, sc_depot_get_stats(&heap.sites).stack_count) +
                         least(leaks, groups.stack_count);
    print_top_sites(&report, SC_HEAP_PEAK_BYTES);
    print_top_sites(&report, SC_HEAP_ALLOCATED_BYTES);
    print_leaks(&report);
    sc_depot_destroy(&report.groups);
    sc_report_end();
}

static void finish(sc_end *end)
{
    (void)end;
    print_report();
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK ||
        sc_suppressions_load(&suppressions, suppressions_path, NULL) != SC_OK ||
        sc_dumps_start(&dumps, print_report) == SC_INVALID_ARGUMENT)
        _Exit(1);
    profile_file.period = sample_bytes;
    if (!sample_bytes)
        sc_heap_expect_every_block(&heap);
    sc_at_end(finish);
}
