/* Finds uses after free, overflows and double frees in an unmodified program.
 *
 *     LD_PRELOAD=build/examples/guard_sanitizer.so GUARD_SANITIZER_OPTIONS=help=1 PROGRAM
 *
 * A guarded block has a mapping of its own, which stays unreadable for a while after its free:
 *
 *     | guard page | padding ... block, padding up to the alignment | guard page |
 */
#include <sancommon/sancommon.h>

#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A live block takes two of the 65,530 mappings that Linux allows a process by default. */
static uint64_t one_in = 1, max_live = 20000, max_freed = 8192;
static bool underflow, warn;
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("one_in", &one_in, 1, UINT32_MAX, "Guard one in this many allocations."),
    SC_OPTION_NUMBER("max_live", &max_live, 0, UINT32_MAX, "Guard at most this many at a time."),
    SC_OPTION_NUMBER("max_freed", &max_freed, 1, UINT32_MAX, "Watch this many freed blocks."),
    SC_OPTION_FLAG("underflow", &underflow, "Put each block against the guard page before it."),
    SC_OPTION_FLAG("warn", &warn, "Say when max_live first leaves a block unguarded."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("GUARD_SANITIZER_OPTIONS", option_list);

enum { QUARANTINE, BLOCKS };
static const sc_lock_type lock_types[] = {
    [QUARANTINE] = {.name = "quarantine", .may_lock = SC_BIT(BLOCKS)}, /* Guards the queue. */
    [BLOCKS] = {.name = "blocks"}, /* Guards each block's state, and keeps its record alive. */
};
static sc_lock_table lock_table = SC_LOCK_TABLE(lock_types);
static sc_mutex quarantine_lock = SC_MUTEX(&lock_table, QUARANTINE);
static sc_mutex blocks_lock = SC_MUTEX(&lock_table, BLOCKS);

struct event {
    const char *verb; /* NULL if it has not happened. */
    sc_stack_id stack;
    sc_thread_id thread;
};
#define EVENT(verb, stack) ((struct event){verb, stack, sc_registry_self(&threads)})

struct block {
    char *mapping, *start;
    size_t mapped_bytes, size;
    struct event allocated, freed;
    struct block *next_freed;
};

enum { PADDING = 0xab, MALLOC_ALIGNMENT = 16, LARGE_BYTES = 65536, LIVE_BLOCKS = 0 };
enum { FRESH_PAGES = MAP_PRIVATE | MAP_ANONYMOUS };

static sc_depot stacks = {.payload_bytes = sizeof(uint64_t)}; /* Counts live guarded blocks. */
static sc_registry threads;
static sc_pool records;
static sc_address_map blocks = {.record_bytes = sizeof(struct block *)};
static atomic_size_t live_count, page_bytes; /* Nothing is guarded until page_bytes is set. */

/* Reporting */

static void die(const char *error, const char *address, const struct block *block, struct event now)
{
    sc_report_begin(); /* Never ended, so only one thread reports. */
    sc_writer *out = sc_log_fatal_writer(&output);
    sc_printf(out, "==%d==ERROR: guard_sanitizer: %s at %p, offset %td in a %zu-byte block\n",
              getpid(), error, (const void *)address, address - block->start, block->size);
    const struct event events[] = {now, block->allocated, block->freed};
    for (size_t i = 0; i < 3 && events[i].verb; i++) {
        sc_printf(out, "\n%s by thread T%lld here:\n", events[i].verb,
                  (long long)sc_thread_number(events[i].thread));
        sc_print_stack(out, &stacks, events[i].stack);
    }
    for (size_t i = 0; i < 3 && events[i].verb; i++) {
        if (i > 0 && (events[i].thread == now.thread || events[i].thread == events[i - 1].thread))
            continue;
        sc_printf(out, "\n");
        sc_print_thread_ancestry(out, &threads, &stacks, events[i].thread);
    }
    _Exit(1);
}

/* A write that stays inside a block's pages cannot fault, but it shows in the padding. */
static void check_padding(const struct block *block, struct event now)
{
    for (char *after = block->start + block->size; (uintptr_t)after % page_bytes; after++)
        if (*after != (char)PADDING)
            die("heap-buffer-overflow", after, block, now);
    for (char *before = block->start; (uintptr_t)before % page_bytes;)
        if (*--before != (char)PADDING)
            die("heap-buffer-overflow", before, block, now);
}

static bool check_at_exit(void *now, uintptr_t start, const void *record)
{
    (void)start;
    const struct block *block = *(struct block *const *)record;
    if (!block->freed.verb)
        check_padding(block, *(struct event *)now);
    return true;
}

struct fault {
    char *address;
    void *context;
};

static bool die_if_inside(void *context, uintptr_t start, const void *record)
{
    (void)start;
    struct fault *fault = context;
    const struct block *block = *(struct block *const *)record;
    if ((uintptr_t)fault->address - (uintptr_t)block->mapping < block->mapped_bytes)
        die(block->freed.verb ? "heap-use-after-free" : "heap-buffer-overflow", fault->address,
            block, EVENT("accessed", sc_depot_capture_context(&stacks, fault->context)));
    return true;
}

static bool on_fault(void *info, void *context)
{
    struct fault fault = {((siginfo_t *)info)->si_addr, context};
    if (((siginfo_t *)info)->si_code != SEGV_ACCERR)
        return false;
    sc_mutex_read_lock(&blocks_lock);
    sc_address_map_for_each(&blocks, die_if_inside, &fault);
    sc_mutex_read_unlock(&blocks_lock);
    return false;
}

/* Guarded blocks */

static bool wants_guard(size_t size)
{
    static atomic_uint_least64_t calls;
    /* The product scatters the samples, so that they do not keep step with a loop. */
    return page_bytes && size < PTRDIFF_MAX / 2 &&
           (calls++ * UINT64_C(0x9e3779b97f4a7c15) >> 32) % one_in == 0;
}

/* Returns zeroed memory, or NULL to leave the request to the real allocator. */
static void *allocate(size_t size, size_t alignment, size_t old_size)
{
    /* Each move is a copy: moving a large block for every small step takes quadratic time. */
    bool creeps = size > LARGE_BYTES && labs((long)(size - old_size)) < (long)size / 8;
    if (creeps || alignment >= PTRDIFF_MAX / 2)
        return NULL;
    struct event now = EVENT("allocated", sc_hook_capture(&stacks));
    /* One stack may take only most of the room that is left, so a hoard leaves some for others. */
    if (live_count + sc_profile_get(&stacks, now.stack, LIVE_BLOCKS) / 4 >= max_live) {
        static atomic_flag warned = ATOMIC_FLAG_INIT;
        if (warn && !atomic_flag_test_and_set(&warned))
            sc_printf(sc_log_writer(&output), "guard_sanitizer: near max_live, may miss bugs\n");
        return NULL;
    }
    size_t page = page_bytes, step = alignment < MALLOC_ALIGNMENT ? MALLOC_ALIGNMENT : alignment;
    size_t usable = (size + page - 1) & -page, lead = step < page ? page : step;
    size_t mapped_bytes = lead + usable + page;
    char *mapping = mmap(NULL, mapped_bytes, PROT_NONE, FRESH_PAGES, -1, 0);
    if (mapping == MAP_FAILED)
        return NULL;
    char *first = mapping + lead - (uintptr_t)mapping % lead;
    char *start = first + (underflow ? 0 : (usable - size) & -step);
    struct block *block = sc_pool_allocate(&records, sizeof *block);
    if (block && mprotect(first, usable, PROT_READ | PROT_WRITE) == 0) {
        *block = (struct block){mapping, start, mapped_bytes, size, .allocated = now};
        memset(first, PADDING, (size_t)(start - first));
        memset(start + size, PADDING, usable - size - (size_t)(start - first));
        if (sc_address_map_add(&blocks, (uintptr_t)start, &block) == SC_OK) {
            live_count++;
            sc_profile_add(&stacks, now.stack, LIVE_BLOCKS, 1);
            return start;
        }
    }
    sc_pool_free(&records, block);
    munmap(mapping, mapped_bytes);
    return NULL;
}

static struct block *find(void *address)
{
    struct block *block = NULL;
    sc_address_map_get(&blocks, (uintptr_t)address, &block);
    return block;
}

static void quarantine(struct block *block)
{
    static struct block *oldest, **end = &oldest;
    static size_t count;
    sc_mutex_lock(&quarantine_lock);
    *end = block;
    end = &block->next_freed;
    for (count++; count > max_freed; count--) {
        struct block *leaving = oldest;
        oldest = leaving->next_freed;
        sc_mutex_lock(&blocks_lock);
        sc_address_map_remove(&blocks, (uintptr_t)leaving->start, NULL);
        sc_mutex_unlock(&blocks_lock);
        munmap(leaving->mapping, leaving->mapped_bytes);
        sc_pool_free(&records, leaving);
    }
    sc_mutex_unlock(&quarantine_lock);
}

static bool size_of_block(void *address, size_t *size)
{
    const struct block *block = find(address);
    *size = block && !block->freed.verb ? block->size : 0;
    return block;
}

static void release(void *address)
{
    struct event now = EVENT("freed", sc_hook_capture(&stacks));
    sc_mutex_lock(&blocks_lock);
    struct block *block = find(address);
    SC_CHECK(block);
    if (block->freed.verb)
        die("double-free", address, block, (struct event){"freed again", now.stack, now.thread});
    check_padding(block, (struct event){"found when freed", now.stack, now.thread});
    block->freed = now;
    sc_mutex_unlock(&blocks_lock);
    (void)mmap(block->mapping, block->mapped_bytes, PROT_NONE, FRESH_PAGES | MAP_FIXED, -1, 0);
    live_count--;
    sc_profile_add(&stacks, block->allocated.stack, LIVE_BLOCKS, (uint64_t)-1);
    quarantine(block);
}

static const sc_allocation_hooks hooks = {
    .wants = wants_guard, .supply = allocate, .size_of = size_of_block, .take_back = release};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();

static void finish(sc_end *end)
{
    /* The lock is taken if a report ends the process, or a handler that interrupts free does. */
    if (end->kind == SC_END_SIGNAL || end->kind == SC_END_EXEC || !sc_mutex_try_lock(&blocks_lock))
        return;
    sc_address_map_for_each(
        &blocks, check_at_exit,
        &EVENT("found at exit", sc_depot_capture_context(&stacks, end->context)));
    sc_mutex_unlock(&blocks_lock);
}

/* Linked with -z initfirst, so that a fork takes our locks last: another library's fork handler may
 * wait for a thread that is in free. That is before libc has set `environ`. */
__attribute__((constructor)) static void start(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments;
    environ = environ ? environ : environment;
    warn = isatty(STDERR_FILENO);
    if (sc_options_load(&options) != SC_OK)
        _Exit(1);
    sc_mutex_enrol_for_fork(&quarantine_lock);
    sc_mutex_enrol_for_fork(&blocks_lock);
    sc_at_end(finish);
    sc_signal_share(SIGSEGV, on_fault);
    page_bytes = (size_t)getpagesize();
}
