/* Reports the blocks that nothing points to, when an unmodified program exits.
 *
 *     LD_PRELOAD=build/examples/leak_checker.so LEAK_CHECKER_OPTIONS=help=1 PROGRAM
 *
 * It keeps a record of each live block. At the end it stops the world, has the library find the
 * blocks that cannot be reached, and prints them in groups, as LeakSanitizer does. */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static uint64_t exit_code = 23, max_leaks = 1000;
static bool scan_mappings = true;
static char suppressions_path[SC_PATH_BYTES];
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("exitcode", &exit_code, 0, 255, "The status after a leak. 0 leaves it alone."),
    SC_OPTION_NUMBER("max_leaks", &max_leaks, 1, 1000000, "How many leaks to print."),
    SC_OPTION_FLAG("scan_mappings", &scan_mappings, "Follow pointers in the program's own mmaps."),
    SC_OPTION_PATH("suppressions", suppressions_path, "A file of leak:PATTERN lines."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("LEAK_CHECKER_OPTIONS", option_list);

/* Recording */

struct record {
    sc_block block; /* Its tag is the epoch. */
    sc_thread_id thread;
};

static sc_depot stacks;
static sc_registry threads;
static sc_address_map blocks = {.record_bytes = sizeof(struct record), .max_bytes = SIZE_MAX};
static uint16_t epoch;              /* Counts the forks that left threads behind. */
static _Atomic(const char *) doubt; /* Why a reachable block might be taken for a leak. */

static void note_doubt(const char *cause)
{
    doubt = cause;
}

static void keep_record(void *address, const void *record)
{
    sc_status status = sc_address_map_add(&blocks, (uintptr_t)address, record);
    if (status != SC_OK)
        note_doubt(status == SC_ALREADY_EXISTS ? "a block was freed by a call that went unseen"
                                               : "a block could not be recorded");
}

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

/* It leaves out the pages that are not in memory, since the program may never touch them. */
static void wipe(char *start, char *end)
{
    enum { MOST_BYTES_WIPED_UNASKED = 16 << 10, PAGES_AT_ONCE = 256 };
    if (end - start <= MOST_BYTES_WIPED_UNASKED) {
        memset(start, 0, (size_t)(end - start));
        return;
    }
    size_t page = (size_t)getpagesize();
    unsigned char is_resident[PAGES_AT_ONCE];
    for (size_t i = 0; start < end; i = (i + 1) % PAGES_AT_ONCE) {
        char *first = start - (uintptr_t)start % page;
        size_t left = (size_t)(end - first);
        if (i == 0 && mincore(first, least(left, PAGES_AT_ONCE * page), is_resident) != 0)
            return;
        char *next = first + least(left, page);
        if (is_resident[i] & 1)
            memset(start, 0, (size_t)(next - start));
        start = next;
    }
}

/* What the realloc in progress carries over. The other models of TLS call malloc. */
static _Thread_local size_t kept_bytes __attribute__((tls_model("initial-exec")));

/* A new block is wiped, or the pointers that its memory once held would hide leaks. */
static void note_block(void *address, size_t size)
{
    sc_allocator allocator = sc_hook_allocator();
    size_t kept = allocator == SC_BY_REALLOC ? kept_bytes : allocator == SC_BY_CALLOC ? size : 0;
    kept_bytes = 0;
    /* Once a call has gone unseen, a record may have the wrong size. */
    if (kept < size && !doubt)
        wipe((char *)address + kept, (char *)address + size);
    sc_block block = {size, sc_hook_capture(&stacks), epoch, .allocator = (uint8_t)allocator};
    keep_record(address, &(struct record){block, sc_registry_self(&threads)});
}

static bool forget_block(void *address, void *note)
{
    const struct record *record = note;
    bool is_known = sc_address_map_remove(&blocks, (uintptr_t)address, note) == SC_OK;
    if (record)
        kept_bytes = is_known ? record->block.size : SIZE_MAX;
    return is_known;
}

/* A program that was told of more room might keep pointers there. */
static bool size_of_block(void *address, size_t *size)
{
    struct record record = {0};
    bool is_known = sc_address_map_get(&blocks, (uintptr_t)address, &record) == SC_OK;
    *size = record.block.size;
    return is_known;
}

static const sc_allocation_hooks hooks = {.allocated = note_block,
                                          .freeing = forget_block,
                                          .not_freed = keep_record,
                                          .size_of = size_of_block,
                                          .bypassed = note_doubt,
                                          .rivalled = note_doubt,
                                          .padding_bytes = 8};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_MAPPING_HOOKS
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

/* Checking. A depot stores any words, so one of them groups the leaks by stack and kind. */

enum { DIRECT_BYTES, INDIRECT_BYTES, BLOCKS, THREAD, COUNTER_COUNT };
static sc_depot leaks = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static uint64_t leaked_bytes, leaked_blocks;
static sc_suppressions suppressions = {.kinds = "leak"};

static void count_leak(void *unused, uintptr_t address, const sc_block *block, bool is_direct)
{
    (void)unused, (void)address;
    uint64_t size = block->size ? block->size : 1; /* As LeakSanitizer counts it. */
    uint64_t *counters =
        sc_depot_payload(&leaks, sc_depot_put(&leaks, (uintptr_t[]){block->stack, is_direct}, 2));
    if (counters) {
        counters[is_direct ? DIRECT_BYTES : INDIRECT_BYTES] += size;
        counters[BLOCKS]++;
        counters[THREAD] = ((const struct record *)block)->thread;
    }
    leaked_bytes += size;
    leaked_blocks++;
}

/* No root is left for what the other threads held at a fork. */
static bool is_inherited(void *unused, const sc_block *block)
{
    (void)unused;
    return block->tag != epoch;
}

static void find_leaks(void *unused, const sc_world *world)
{
    sc_leak_search search = {.blocks = &blocks,
                             .stacks = &stacks,
                             .visit = count_leak,
                             .context = unused,
                             .suppressions = &suppressions,
                             .is_excused = is_inherited,
                             .ignores_mappings = !scan_mappings};
    sc_status status = doubt ? SC_OK : sc_find_leaks(world, &search);
    if (world->unsettled_count > 0)
        note_doubt("a thread could not be stopped");
    else if (status == SC_TRUNCATED)
        note_doubt("a module or a mapping could not be found");
    else if (status != SC_OK)
        note_doubt(status == SC_REENTERED ? "it ended inside the allocator" : "memory ran out");
}

static size_t print_leaks(sc_writer *out, size_t counter, size_t most)
{
    sc_array order = {0};
    sc_stack_id *groups = sc_array_add(&order, sizeof *groups, most);
    size_t count = groups ? sc_profile_top(&leaks, counter, groups, most) : 0;
    for (size_t i = 0; i < count; i++) {
        const uint64_t *counters = sc_depot_payload(&leaks, groups[i]);
        uintptr_t stack;
        sc_depot_get(&leaks, groups[i], &stack, 1);
        sc_printf(out, "%s leak of %" PRIu64 " byte(s) in %" PRIu64 " object(s) allocated from:\n",
                  counter == DIRECT_BYTES ? "Direct" : "Indirect", counters[counter],
                  counters[BLOCKS]);
        sc_print_stack(out, &stacks, (sc_stack_id)stack);
        if (sc_thread_number(counters[THREAD]) > 0) {
            sc_printf(out, "%s allocated by this thread:\n",
                      counters[BLOCKS] > 1 ? "One was" : "It was");
            sc_print_thread_ancestry(out, &threads, &stacks, counters[THREAD]);
        }
        sc_printf(out, "\n");
    }
    sc_array_destroy(&order);
    return count;
}

static void print_report(sc_writer *out)
{
    sc_printf(out, "==%d==ERROR: leak_checker: detected memory leaks\n\n", getpid());
    size_t shown = print_leaks(out, DIRECT_BYTES, max_leaks);
    shown += print_leaks(out, INDIRECT_BYTES, max_leaks - shown);
    if (shown < sc_depot_get_stats(&leaks).stack_count)
        sc_printf(out, "incomplete: only %zu leaks are shown; see max_leaks\n", shown);
    sc_print_suppressions(out, &suppressions);
    sc_printf(out,
              "SUMMARY: leak_checker: %" PRIu64 " byte(s) leaked in %" PRIu64 " allocation(s).\n",
              leaked_bytes, leaked_blocks);
}

static pid_t first_process;

/* A child that leaves by _exit, as a subshell does, is not meant to have cleaned up. */
static void check(sc_end *end)
{
    if (end->kind != SC_END_EXIT && !(end->kind == SC_END_QUICK_EXIT && getpid() == first_process))
        return;
    sc_stop_options how = {.registry = &threads, .context = end->context};
    sc_status stop = sc_stop_world(&how, find_leaks, NULL);
    sc_report_begin();
    if (stop != SC_OK) {
        sc_printf(sc_log_writer(&output),
                  "incomplete: leak_checker made no check, since the threads could not be "
                  "stopped: %s\n",
                  sc_status_text(stop));
    } else if (doubt) {
        sc_printf(sc_log_writer(&output), "incomplete: leak_checker made no check, since %s\n",
                  doubt);
    } else if (leaked_blocks > 0) {
        print_report(sc_log_fatal_writer(&output));
        end->new_status = exit_code ? (int)exit_code : -1;
    }
    sc_report_end();
}

static atomic_bool forks_among_threads;

static void note_fork(void)
{
    sc_thread_counts counts = sc_registry_counts(&threads);
    forks_among_threads = counts.created + counts.running > 1;
}

static void follow_fork(void)
{
    epoch += forks_among_threads;
}

__attribute__((constructor)) static void start(void)
{
    if (sc_options_load(&options) != SC_OK ||
        sc_suppressions_load(&suppressions, suppressions_path, NULL) != SC_OK)
        _Exit(1);
    first_process = getpid();
    pthread_atfork(note_fork, NULL, follow_fork);
    sc_at_end(check);
}
