/* A heap profiler and leak finder. It records the exact stack of every allocation.
 *
 *     LD_PRELOAD=build/examples/heap_profiler.so HEAP_PROFILER_OPTIONS=help=1 PROGRAM
 *
 * malloc is called long before any constructor runs. That needs no care here, because every
 * object below works from its initializer. */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <malloc.h>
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

/* Always inlined, so that skipping one frame starts each stack at the interposer's caller. */
static inline __attribute__((always_inline)) void *record(void *address, size_t size)
{
    if (!address || !sc_guard_enter())
        return address;
    struct block block = {size, sc_depot_capture(&sites, 1),
                          (int32_t)sc_thread_number(sc_registry_self(&threads))};
    sc_profile_add(&sites, block.stack, ALLOCATIONS, 1);
    sc_profile_add(&sites, block.stack, ALLOCATED_BYTES, size);
    if (!block.stack || sc_address_map_add(&blocks, (uintptr_t)address, &block) != SC_OK)
        lost_records++;
    sc_guard_leave();
    return address;
}

void *malloc(size_t size)
{
    return record(SC_REAL(malloc)(size), size);
}

void *calloc(size_t count, size_t size)
{
    return record(SC_REAL(calloc)(count, size), count * size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return record(SC_REAL(aligned_alloc)(alignment, size), size);
}

void *memalign(size_t alignment, size_t size)
{
    return record(SC_REAL(memalign)(alignment, size), size);
}

void *valloc(size_t size)
{
    return record(SC_REAL(valloc)(size), size);
}

void *pvalloc(size_t size);
void *pvalloc(size_t size)
{
    return record(SC_REAL(pvalloc)(size), size);
}

int posix_memalign(void **address, size_t alignment, size_t size)
{
    int error = SC_REAL(posix_memalign)(address, alignment, size);
    if (!error)
        record(*address, size);
    return error;
}

/* A block is forgotten before it is freed, since another thread may get its address at once. */
void free(void *address)
{
    sc_address_map_remove(&blocks, (uintptr_t)address, NULL);
    SC_REAL(free)(address);
}

/* libc's reallocarray and operator new come through here and through malloc. */
void *realloc(void *address, size_t size)
{
    struct block old;
    bool was_known = sc_address_map_remove(&blocks, (uintptr_t)address, &old) == SC_OK;
    void *moved = SC_REAL(realloc)(address, size);
    if (!moved && size > 0 && was_known)
        sc_address_map_add(&blocks, (uintptr_t)address, &old);
    return record(moved, size);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*routine)(void *),
                   void *argument)
{
    return sc_registry_create_thread(&threads, NULL, SC_REAL(pthread_create), thread, attributes,
                                     routine, argument);
}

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

static void report(void *unused)
{
    (void)unused;
    static atomic_flag reported = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&reported))
        return;
    sc_report_begin();
    sc_writer *out = sc_log_writer(&output);
    sc_status status = sc_address_map_for_each(&blocks, count_live_block, NULL);
    sc_printf(out, "heap_profiler: process %d\n", getpid());
    sc_printf(out, "allocations: %" PRIu64 "\n", total(&sites, ALLOCATIONS));
    sc_printf(out, "allocated bytes: %" PRIu64 "\n", total(&sites, ALLOCATED_BYTES));
    sc_printf(out, "unfreed blocks: %" PRIu64 "\n", total(&leak_groups, LIVE_BLOCKS));
    sc_printf(out, "unfreed bytes: %" PRIu64 "\n", total(&leak_groups, LIVE_BYTES));
    if (lost_records > 0)
        sc_printf(out, "incomplete: there was no room to follow %zu blocks\n", lost_records);
    if (status != SC_OK)
        sc_printf(out, "incomplete: some unfreed blocks are missing: %s\n", sc_status_text(status));
    sc_profile_save(&profile_file, &sites, counter_types, COUNTER_COUNT, out);
    print_top_sites(out);
    print_leaks(out);
    sc_report_end();
}

/* Shells and forked children end here. A vfork child, which only borrows its parent's memory, is
 * no thread that the registry knows. */
void _exit(int status)
{
    if (sc_registry_find_os_id(&threads, (uint64_t)gettid()))
        report(NULL);
    _Exit(status);
}

/* Unlike atexit, this can leave the owner out, and so run after every library's destructors. */
int __cxa_atexit(void (*function)(void *), void *argument, void *owner);

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK ||
        sc_suppressions_load(&suppressions, suppressions_path, NULL) != SC_OK)
        _Exit(1);
    sc_registry_self(&threads);
    __cxa_atexit(report, NULL, NULL);
}
