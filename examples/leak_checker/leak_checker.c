/* Reports the blocks that nothing points to, when an unmodified program exits.
 *
 *     LD_PRELOAD=build/examples/leak_checker.so LEAK_CHECKER_OPTIONS=help=1 PROGRAM
 *
 * It stops the world, and marks each block that a root or a marked block points into. The rest have
 * leaked: indirectly if another leaked block points to them, and otherwise directly. */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static uint64_t exit_code = 23, max_leaks = 1000;
static char suppressions_path[SC_PATH_BYTES];
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("exitcode", &exit_code, 0, 255, "The status after a leak. 0 leaves it alone."),
    SC_OPTION_NUMBER("max_leaks", &max_leaks, 1, 1000000, "How many leaks to print."),
    SC_OPTION_PATH("suppressions", suppressions_path, "A file of leak:PATTERN lines."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("LEAK_CHECKER_OPTIONS", option_list);

/* Recording */

enum mark { DIRECT_LEAK, INDIRECT_LEAK, REACHABLE };
enum { PAGE_BYTES = 4096 };

struct block {
    size_t size;
    sc_thread_id thread;
    sc_stack_id stack;
    uint16_t epoch;
    uint8_t mark;
};

static sc_depot stacks;
static sc_registry threads;
static sc_address_map blocks = {.record_bytes = sizeof(struct block), .max_bytes = SIZE_MAX};
static uint16_t epoch;              /* Counts the forks that left threads behind. */
static _Atomic(const char *) doubt; /* Why a reachable block might be taken for a leak. */

static void note_doubt(const char *cause)
{
    doubt = cause;
}

static void note_block(void *address, size_t size)
{
    struct block block = {size, sc_registry_self(&threads), sc_hook_capture(&stacks), epoch,
                          DIRECT_LEAK};
    sc_status status = sc_address_map_add(&blocks, (uintptr_t)address, &block);
    if (status != SC_OK)
        note_doubt(status == SC_ALREADY_EXISTS ? "a block was freed by a call that went unseen"
                                               : "a block could not be recorded");
}

static bool forget_block(void *address, void *note)
{
    struct block block;
    if (sc_address_map_remove(&blocks, (uintptr_t)address, &block) != SC_OK)
        return false;
    if (note)
        memcpy(note, &block, sizeof block);
    else if (block.size <
             PAGE_BYTES) /* Or its stale pointers would hide leaks from its next life. */
        memset(address, 0, block.size);
    return true;
}

static void remember_block(void *address, const void *note)
{
    sc_address_map_add(&blocks, (uintptr_t)address, note);
}

/* A program that was told of more room might keep pointers there. */
static bool size_of_block(void *address, size_t *size)
{
    struct block block = {0};
    bool is_known = sc_address_map_get(&blocks, (uintptr_t)address, &block) == SC_OK;
    *size = block.size;
    return is_known;
}

/* glibc points to a free chunk at the last 8 bytes of the block before it, hence the padding. */
static const sc_allocation_hooks hooks = {.allocated = note_block,
                                          .freeing = forget_block,
                                          .not_freed = remember_block,
                                          .size_of = size_of_block,
                                          .bypassed = note_doubt,
                                          .padding_bytes = 8};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

/* Marking */

static sc_suppressions suppressions = {.kinds = "leak"};
static sc_array unscanned; /* The ranges of marked blocks. */
/* This variable is a root itself, so its bounds lie just outside the blocks. */
static sc_range heap = {UINTPTR_MAX, 0};
static sc_range loader;

static void mark_block(uintptr_t start, enum mark mark)
{
    struct block *block;
    if (sc_address_map_find_or_add(&blocks, start, (void **)&block) != SC_OK)
        return;
    block->mark = (uint8_t)mark;
    sc_range *range = mark == REACHABLE ? sc_array_add(&unscanned, sizeof *range, 1) : NULL;
    if (range)
        *range = (sc_range){start, start + block->size};
    else if (mark == REACHABLE)
        note_doubt("memory ran out");
}

/* `owner` points to the address of the leaked block that `range` is in. It is NULL for the rest. */
static void scan(void *owner, sc_range range)
{
    enum mark mark = owner ? INDIRECT_LEAK : REACHABLE;
    for (uintptr_t at = range.start; at + sizeof at <= range.end; at += sizeof at) {
        uintptr_t word = *(const uintptr_t *)at, start;
        struct block block;
        if (word <= heap.start || word >= heap.end ||
            sc_address_map_find_at_or_below(&blocks, word, &start, &block) != SC_OK)
            continue;
        /* An empty block, or an empty array after C++'s count, is known by its end. */
        bool is_empty =
            block.size == 0 || (block.size == sizeof(size_t) && !*(const size_t *)start);
        if (word - start < block.size + is_empty && block.mark < mark &&
            !(owner && start == *(uintptr_t *)owner))
            mark_block(start, mark);
    }
}

/* The program may have protected whole pages of a block. */
static void scan_block(void *owner, sc_range range)
{
    if (range.end - range.start < PAGE_BYTES)
        scan(owner, range);
    else
        sc_visit_readable(range, scan, owner);
}

static void scan_marked_blocks(void)
{
    while (unscanned.count > 0)
        scan_block(NULL, ((sc_range *)unscanned.items)[--unscanned.count]);
}

static void scan_root(void *unused, sc_root_kind kind, sc_range range,
                      const sc_stopped_thread *thread)
{
    (void)unused, (void)kind, (void)thread;
    scan(NULL, range);
    scan_marked_blocks();
}

static bool find_loader(void *unused, const sc_segment *segment)
{
    (void)unused;
    if (segment->module_range.start == getauxval(AT_BASE))
        loader = segment->module_range;
    return true;
}

static bool widen_heap(void *unused, uintptr_t start, const void *record)
{
    (void)unused;
    uintptr_t below = start - 1, above = start + ((const struct block *)record)->size + 1;
    heap = (sc_range){below < heap.start ? below : heap.start, above > heap.end ? above : heap.end};
    return true;
}

/* No root is left for what other threads held at a fork, nor for what the loader keeps for an ended
 * thread. Those blocks count as roots, and so do suppressed ones. */
static bool excuse_block(void *unused, uintptr_t start, const void *record)
{
    (void)unused, (void)record;
    struct block block;
    uintptr_t caller = 0;
    if (sc_address_map_get(&blocks, start, &block) != SC_OK || block.mark == REACHABLE)
        return true;
    sc_depot_get(&stacks, block.stack, &caller, 1);
    if (block.epoch != epoch || (caller >= loader.start && caller < loader.end) ||
        sc_suppressions_match_stack(&suppressions, "leak", &stacks, block.stack))
        mark_block(start, REACHABLE);
    scan_marked_blocks();
    return true;
}

static bool scan_leak(void *unused, uintptr_t start, const void *record)
{
    (void)unused;
    const struct block *block = record;
    if (block->mark != REACHABLE)
        scan_block(&start, (sc_range){start, start + block->size});
    return true;
}

/* A depot stores any words. This one groups leaks by their stack and their mark. */
enum { DIRECT_BYTES, INDIRECT_BYTES, BLOCKS, THREAD, COUNTER_COUNT };
static sc_depot leaks = {.payload_bytes = COUNTER_COUNT * sizeof(uint64_t)};
static uint64_t leaked_bytes, leaked_blocks;

static bool count_leak(void *unused, uintptr_t start, const void *record)
{
    (void)unused, (void)start;
    const struct block *block = record;
    if (block->mark == REACHABLE)
        return true;
    uint64_t size = block->size ? block->size : 1; /* As LeakSanitizer counts it. */
    uint64_t *counters =
        sc_depot_payload(&leaks, sc_depot_put(&leaks, (uintptr_t[]){block->stack, block->mark}, 2));
    if (counters) {
        counters[block->mark == DIRECT_LEAK ? DIRECT_BYTES : INDIRECT_BYTES] += size;
        counters[BLOCKS]++;
        counters[THREAD] = block->thread;
    }
    leaked_bytes += size;
    leaked_blocks++;
    return true;
}

static void visit_blocks(sc_address_visitor *visit)
{
    if (!doubt && sc_address_map_for_each(&blocks, visit, NULL) != SC_OK)
        note_doubt("the blocks could not be listed");
}

static void find_leaks(void *unused, const sc_world *world)
{
    (void)unused;
    if (world->unsettled_count > 0)
        note_doubt("a thread could not be stopped");
    sc_visit_modules(find_loader, NULL);
    visit_blocks(widen_heap);
    if (!doubt && sc_visit_roots(world, scan_root, NULL) != SC_OK)
        note_doubt("the modules could not be listed");
    visit_blocks(excuse_block);
    visit_blocks(scan_leak);
    visit_blocks(count_leak);
}

/* Reporting */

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

static pid_t first_process;

/* A child that leaves by _exit, as a subshell does, is not meant to have cleaned up. */
static void check(sc_end *end)
{
    if (end->kind != SC_END_EXIT && !(end->kind == SC_END_QUICK_EXIT && getpid() == first_process))
        return;
    if (sc_stop_world(&(sc_stop_options){.registry = &threads, .context = end->context}, find_leaks,
                      NULL) != SC_OK)
        note_doubt("the threads could not be stopped");
    sc_report_begin();
    if (doubt) {
        sc_printf(sc_log_writer(&output), "incomplete: leak_checker made no check, since %s\n",
                  doubt);
    } else if (leaked_blocks > 0) {
        sc_writer *out = sc_log_fatal_writer(&output);
        sc_printf(out, "==%d==ERROR: leak_checker: detected memory leaks\n\n", getpid());
        size_t shown = print_leaks(out, DIRECT_BYTES, max_leaks);
        shown += print_leaks(out, INDIRECT_BYTES, max_leaks - shown);
        if (shown < sc_depot_get_stats(&leaks).stack_count)
            sc_printf(out, "incomplete: only %zu leaks are shown; see max_leaks\n", shown);
        sc_print_suppressions(out, &suppressions);
        sc_printf(out,
                  "SUMMARY: leak_checker: %" PRIu64 " byte(s) leaked in %" PRIu64
                  " allocation(s).\n",
                  leaked_bytes, leaked_blocks);
        end->new_status = exit_code ? (int)exit_code : -1;
    }
    sc_report_end();
}

static atomic_bool forks_among_threads;

static void note_fork(void)
{
    forks_among_threads = sc_registry_counts(&threads).running > 1;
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
