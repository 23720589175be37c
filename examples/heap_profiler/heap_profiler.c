/* A heap profiler and leak finder. It records the exact stack of every allocation.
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

/* What is counted for each stack. */
enum { LIVE_BLOCKS, LIVE_BYTES, ALLOCATIONS, ALLOCATED_BYTES, COUNTER_COUNT };

/* Options */

enum { MAX_SHOWN = 100000 };

static uint64_t top = 10, leaks = 100;
static char suppressions_path[SC_PATH_BYTES];
static sc_profile_file profile_file = {.folded_counter = ALLOCATED_BYTES};
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("top", &top, 0, MAX_SHOWN, "How many allocation sites to print."),
    SC_OPTION_NUMBER("leaks", &leaks, 0, MAX_SHOWN, "How many groups of unfreed blocks to print."),
    SC_OPTION_PATH("suppressions", suppressions_path, "A file of leak:PATTERN lines."),
    SC_OPTION_PROFILE_FILE(&profile_file),
    SC_OPTION_CHOICE("counter", &profile_file.folded_counter,
                     "inuse_objects|inuse_space|alloc_objects|alloc_space",
                     "What a folded profile counts. A pprof profile holds all four."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("HEAP_PROFILER_OPTIONS", option_list);

/* Recording */

static const sc_counter_type counter_types[] = {
    [LIVE_BLOCKS] = {"inuse_objects", "count"},
    [LIVE_BYTES] = {"inuse_space", "bytes"},
    [ALLOCATIONS] = {"alloc_objects", "count"},
    [ALLOCATED_BYTES] = {"alloc_space", "bytes"},
};

struct block {
    size_t size;
    sc_stack_id stack;
    int32_t thread_number;
};

static sc_depot sites = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static sc_address_map blocks = {.record_bytes = sizeof(struct block)};
static sc_registry threads;
static atomic_size_t lost_records;
static _Atomic(const char *) bypass;

static void note_block(void *address, size_t size)
{
    struct block block = {size, sc_hook_capture(&sites),
                          (int32_t)sc_thread_number(sc_registry_self(&threads))};
    sc_profile_add(&sites, block.stack, ALLOCATIONS, 1);
    sc_profile_add(&sites, block.stack, ALLOCATED_BYTES, size);
    if (!block.stack || sc_address_map_add(&blocks, (uintptr_t)address, &block) != SC_OK)
        lost_records++;
}

static bool forget_block(void *address, void *note)
{
    return sc_address_map_remove(&blocks, (uintptr_t)address, note) == SC_OK;
}

static void remember_block(void *address, const void *note)
{
    sc_address_map_add(&blocks, (uintptr_t)address, note);
}

static void note_bypass(const char *cause)
{
    bypass = cause;
}

static const sc_allocation_hooks hooks = {.allocated = note_block,
                                          .freeing = forget_block,
                                          .not_freed = remember_block,
                                          .bypassed = note_bypass};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, NULL)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

/* Reporting */

static sc_suppressions suppressions = {.kinds = "leak"};
static sc_stack_id shown[MAX_SHOWN];

/* A depot stores any words. This one counts unfreed blocks by their stack and thread. */
enum { STACK, THREAD, PAIR };
/* A third counter orders the groups. It takes an empty block as one byte, so that it is shown. */
enum { WEIGHT = LIVE_BYTES + 1 };
static sc_depot leak_groups = {.payload_bytes = (WEIGHT + 1) * sizeof(uint64_t)};

static uint64_t total(sc_depot *depot, size_t counter)
{
    uint64_t sum = 0;
    for (sc_stack_id stack = SC_STACK_NONE; (stack = sc_depot_next(depot, stack));)
        sum += sc_profile_get(depot, stack, counter);
    return sum;
}

static bool count_live_block(void *context, uintptr_t address, const void *record)
{
    (void)context, (void)address;
    const struct block *block = record;
    sc_profile_add(&sites, block->stack, LIVE_BLOCKS, 1);
    sc_profile_add(&sites, block->stack, LIVE_BYTES, block->size);

    uintptr_t pair[PAIR] = {[STACK] = block->stack, [THREAD] = (uintptr_t)block->thread_number};
    sc_stack_id group = sc_depot_put(&leak_groups, pair, PAIR);
    sc_profile_add(&leak_groups, group, LIVE_BLOCKS, 1);
    sc_profile_add(&leak_groups, group, LIVE_BYTES, block->size);
    sc_profile_add(&leak_groups, group, WEIGHT, block->size ? block->size : 1);
    return true;
}

static void print_top_sites(sc_writer *out)
{
    size_t count = sc_profile_top(&sites, ALLOCATED_BYTES, shown, top);
    for (size_t i = 0; i < count; i++) {
        sc_printf(out, "\n%" PRIu64 " bytes in %" PRIu64 " calls from:\n",
                  sc_profile_get(&sites, shown[i], ALLOCATED_BYTES),
                  sc_profile_get(&sites, shown[i], ALLOCATIONS));
        sc_print_stack(out, &sites, shown[i]);
    }
}

static void print_leaks(sc_writer *out)
{
    size_t count = sc_profile_top(&leak_groups, WEIGHT, shown, MAX_SHOWN), next = 0;
    for (uint64_t printed = 0; next < count && printed < leaks; next++) {
        uintptr_t pair[PAIR];
        sc_depot_get(&leak_groups, shown[next], pair, PAIR);
        if (sc_suppressions_match_stack(&suppressions, "leak", &sites, (sc_stack_id)pair[STACK]))
            continue;
        sc_printf(out, "\n%" PRIu64 " bytes in %" PRIu64 " blocks never freed, from thread T%d:\n",
                  sc_profile_get(&leak_groups, shown[next], LIVE_BYTES),
                  sc_profile_get(&leak_groups, shown[next], LIVE_BLOCKS), (int)pair[THREAD]);
        sc_print_stack(out, &sites, (sc_stack_id)pair[STACK]);
        printed++;
    }
    size_t rest = sc_depot_get_stats(&leak_groups).stack_count - next;
    if (rest > 0)
        sc_printf(out, "\n%zu smaller groups of unfreed blocks are not shown; see leaks=N\n", rest);
    sc_print_suppressions(out, &suppressions);
}

/* There is a second report after an exec that fails. */
static void clear_live_counts(void)
{
    sc_depot_destroy(&leak_groups);
    for (sc_stack_id site = SC_STACK_NONE; (site = sc_depot_next(&sites, site));)
        for (size_t counter = LIVE_BLOCKS; counter <= LIVE_BYTES; counter++)
            sc_profile_add(&sites, site, counter, -sc_profile_get(&sites, site, counter));
}

static void report(sc_end *end)
{
    (void)end;
    clear_live_counts();
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    sc_status status = sc_address_map_for_each(&blocks, count_live_block, NULL);
    sc_printf(out, "heap_profiler: process %d\n", getpid());
    sc_printf(out, "allocations: %" PRIu64 "\n", total(&sites, ALLOCATIONS));
    sc_printf(out, "allocated bytes: %" PRIu64 "\n", total(&sites, ALLOCATED_BYTES));
    sc_printf(out, "unfreed blocks: %" PRIu64 "\n", total(&leak_groups, LIVE_BLOCKS));
    sc_printf(out, "unfreed bytes: %" PRIu64 "\n", total(&leak_groups, LIVE_BYTES));
    if (bypass)
        sc_printf(out, "incomplete: %s\n", bypass);
    if (lost_records > 0)
        sc_printf(out, "incomplete: there was no room to follow %zu blocks\n", lost_records);
    if (status != SC_OK)
        sc_printf(out, "incomplete: some unfreed blocks are missing: %s\n", sc_status_text(status));
    sc_profile_save(&profile_file, &sites, counter_types, COUNTER_COUNT, out);
    print_top_sites(out);
    print_leaks(out);
    sc_report_end();
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK ||
        sc_suppressions_load(&suppressions, suppressions_path, NULL) != SC_OK)
        _Exit(1);
    sc_at_end(report);
}
