/* Finds uses after free, overflows and bad frees in an unmodified program.
 *
 *     LD_PRELOAD=build/examples/guard_sanitizer.so GUARD_SANITIZER_OPTIONS=help=1 PROGRAM
 *
 * It takes a random sample of the program's allocations from a guarded heap, where a wrong access
 * faults. The rest go to the real allocator.
 */
#include <sancommon/sancommon.h>

#include <inttypes.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

/* Options */

static uint64_t one_in = 1, seed, max_live = 20000, max_freed = 8192;
static bool warn = true;
static sc_guarded_heap heap;
static sc_log output;

static const sc_option option_list[] = {
    SC_OPTION_NUMBER("one_in", &one_in, 1, UINT32_MAX, "Guard one in this many allocations."),
    SC_OPTION_NUMBER("seed", &seed, 0, UINT64_MAX, "Repeat the sample of an earlier run."),
    SC_OPTION_NUMBER("max_live", &max_live, 0, UINT32_MAX, "Guard at most this many at a time."),
    SC_OPTION_NUMBER("max_freed", &max_freed, 1, UINT32_MAX, "Watch this many freed blocks."),
    SC_OPTION_FLAG("underflow", &heap.underflow, "Put each block against the page before it."),
    SC_OPTION_FLAG("warn", &warn, "Say when blocks go unguarded."),
    SC_OPTION_LOG_PATH(&output),
};
static const sc_options options = SC_OPTIONS("GUARD_SANITIZER_OPTIONS", option_list);

enum { LIVE_BLOCKS };
static sc_depot stacks = {.payload_bytes = sizeof(uint64_t)}; /* Counts live guarded blocks. */
static sc_registry threads;
static atomic_bool has_reported;

static sc_heap_event event_at(sc_stack_id stack)
{
    return (sc_heap_event){stack, sc_registry_self(&threads)};
}

/* Reporting */

/* A parent may wait for its child before it reads the child's pipe, which holds 64 KB. So a report
 * to stderr has this much room for each of its three stacks and three threads. */
enum { PART_BYTES = 10 << 10 };

static void print_ancestry(sc_writer *out, sc_thread_id thread)
{
    static char text[PART_BYTES];
    sc_writer bounded = sc_writer_to_buffer(text, sizeof text);
    sc_printf(out, "\n");
    if (*output.path ||
        sc_print_thread_ancestry(&bounded, &threads, &stacks, thread) != SC_TRUNCATED)
        sc_print_thread_ancestry(out, &threads, &stacks, thread);
    else
        sc_printf(out, "%s...\nincomplete: the rest would not fit a pipe; see log_path\n", text);
}

static void die(sc_heap_error error, const char *verb, sc_heap_event now)
{
    sc_report_begin(); /* Never ended, so only one thread reports. */
    has_reported = true;
    /* Names need a free descriptor. A limit of 0 is a sandbox, and stays. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0 && files.rlim_cur > 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});
    sc_writer *out = sc_log_fatal_writer(&output);
    sc_printf(out, "==%d==ERROR: guard_sanitizer: %s at %p, offset %td in a %zu-byte block\n",
              getpid(), error.kind, (const void *)error.address, error.address - error.block.start,
              error.block.size);
    const char *verbs[] = {verb, "allocated", "freed"};
    const sc_heap_event events[] = {now, error.block.allocated, error.block.freed};
    size_t count = error.block.is_freed ? 3 : 2;
    for (size_t i = 0; i < count; i++) {
        sc_printf(out, "\n%s by thread T%lld here:\n", verbs[i],
                  (long long)sc_thread_number(events[i].thread));
        sc_print_stack_within(out, &stacks, events[i].stack, *output.path ? SIZE_MAX : PART_BYTES);
    }
    for (size_t i = 0; i < count; i++)
        if (i == 0 || (events[i].thread != now.thread && events[i].thread != events[i - 1].thread))
            print_ancestry(out, events[i].thread);
    if (one_in > 1)
        sc_printf(out, "\nTo guard the same blocks again, add seed=%" PRIu64 "\n", seed);
    _Exit(1);
}

enum gap { NO_ROOM, REFUSED, CREEPING, BYPASSED, RIVALLED, GAP_COUNT };

/* It speaks at once, since the end of the process may never be seen. */
static void admit(enum gap gap, const char *cause)
{
    static atomic_bool was_said[GAP_COUNT];
    if (warn && !was_said[gap] && !atomic_exchange(&was_said[gap], true))
        sc_printf(sc_log_writer(&output),
                  "incomplete: guard_sanitizer leaves blocks of process %d unguarded: %s\n",
                  getpid(), cause);
}

static bool on_fault(void *info, void *context)
{
    const siginfo_t *fault = info;
    if (fault->si_code != SEGV_MAPERR && fault->si_code != SEGV_ACCERR)
        return false;
    sc_heap_error error = sc_guarded_explain_fault(&heap, fault->si_addr);
    if (error.kind)
        die(error, "accessed", event_at(sc_depot_capture_context(&stacks, context)));
    return false;
}

/* Sampling. Each thread draws an odd number for each allocation, from a multiplicative generator.
 * Its state is 0 until it is seeded, and a multiplication leaves that so. */

static _Thread_local uint64_t draw __attribute__((tls_model("initial-exec")));
static _Atomic uint64_t guard_below; /* The draws that are guarded. None, while it is 0. */
static _Atomic uint64_t last_stream; /* Each thread and each child gets a stream of its own. */

/* This is SplitMix64. */
__attribute__((cold, noinline)) static uint64_t start_stream(void)
{
    uint64_t bits = atomic_fetch_add(&last_stream, UINT64_C(0x9e3779b97f4a7c15));
    bits = (bits ^ bits >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bits = (bits ^ bits >> 27) * UINT64_C(0x94d049bb133111eb);
    return (bits ^ bits >> 31) | 1;
}

static void advance_streams_for_fork(void)
{
    start_stream();
}

static void start_streams_in_child(void)
{
    last_stream = start_stream();
    draw = 0;
}

static inline bool wants_guard(size_t size)
{
    draw *= UINT64_C(0xf1357aea2e62a9c5);
    if (__builtin_expect(draw >= guard_below, 1))
        return false;
    if (draw == 0)
        draw = start_stream();
    /* No allocator has 128 TiB to give, so there will be no block to guard. */
    return draw < guard_below && size < (size_t)1 << 47;
}

/* Another allocator would be handed our blocks, and would take them for a corrupt heap. */
static void stand_aside(const char *cause)
{
    guard_below = 0;
    admit(BYPASSED, cause);
}

static void note_second_heap(const char *cause)
{
    admit(RIVALLED, cause);
}

/* Guarded blocks */

/* Returns zeroed memory, or NULL to leave the request to the real allocator. */
static void *allocate(size_t size, size_t alignment, size_t old_size)
{
    /* Each move is a copy: moving a large block for every small step takes quadratic time. */
    enum { LARGE_BYTES = 65536 };
    if (size > LARGE_BYTES && labs((long)(size - old_size)) < (long)size / 8) {
        admit(CREEPING, "realloc resizes a large block in small steps");
        return NULL;
    }
    sc_heap_event now = event_at(sc_hook_capture(&stacks));
    /* One stack may take only most of the room that is left, so a hoard leaves some for others. */
    if (sc_profile_get(&stacks, now.stack, LIVE_BLOCKS) / 4 >= sc_guarded_room(&heap)) {
        admit(NO_ROOM, "too many are live, for max_live or for the process's limits");
        return NULL;
    }
    void *block = sc_guarded_allocate(&heap, size, alignment, now);
    if (block)
        sc_profile_add(&stacks, now.stack, LIVE_BLOCKS, 1);
    else
        admit(REFUSED, "one could not be mapped");
    return block;
}

static inline bool may_be_guarded(void *address)
{
    return sc_guarded_may_hold(&heap, address);
}

static bool size_of_block(void *address, size_t *size)
{
    sc_guarded_block block;
    if (!sc_guarded_find(&heap, address, &block))
        return false;
    *size = block.start == address && !block.is_freed ? block.size : 0;
    return true;
}

static void release(void *address)
{
    sc_heap_event now = event_at(sc_hook_capture(&stacks));
    sc_heap_error error = sc_guarded_free(&heap, address, now);
    if (error.kind)
        die(error, error.block.is_freed ? "freed again" : "found when freed", now);
    sc_profile_add(&stacks, error.block.allocated.stack, LIVE_BLOCKS, (uint64_t)-1);
}

static const sc_allocation_hooks hooks = {.wants = wants_guard,
                                          .may_know = may_be_guarded,
                                          .supply = allocate,
                                          .size_of = size_of_block,
                                          .take_back = release,
                                          .bypassed = stand_aside,
                                          .rivalled = note_second_heap};

/* Starting and ending */

/* A server's usual end is a signal, and its blocks are checked then too. */
static void finish(sc_end *end)
{
    if (has_reported)
        return;
    sc_heap_error error = sc_guarded_check(&heap);
    if (error.kind)
        die(error, "found at exit", event_at(sc_depot_capture_context(&stacks, end->context)));
}

/* Linked with -z initfirst, so that it guards the blocks of other libraries' constructors too. That
 * is before libc has set `environ`. The priority puts it before the hooks' own constructor, which
 * may call stand_aside. */
__attribute__((constructor(101))) static void start(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments;
    environ = environ ? environ : environment;
    if (sc_options_load(&options) != SC_OK)
        _Exit(1);
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    last_stream = seed = seed ? seed : (uint64_t)getpid() << 30 | (uint64_t)now.tv_nsec;
    heap.max_live = max_live;
    heap.max_freed = max_freed;
    pthread_atfork(advance_streams_for_fork, NULL, start_streams_in_child);
    sc_at_end(finish);
    sc_signal_share(SIGSEGV, on_fault);
    guard_below = max_live > 0 ? UINT64_MAX / one_in : 0;
}

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)
SC_DEFINE_END_WRAPPERS
SC_DEFINE_FRAME_REGISTRATION();
