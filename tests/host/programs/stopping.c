/* Stops the world while other threads do awkward things, and checks what the callback is shown.
 * A second argument is a number of stops. */
#include "platform/linux/libc/host.h"
#include "scenario.h"

#include <sancommon/sancommon.h>

#include <dlfcn.h>
#include <errno.h>
#include <poll.h>
#include <semaphore.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#define PLUGIN BUILD_DIR "/tests/programs/host_tls_plugin.so"

static sc_depot stacks;
static sc_registry threads;
static atomic_int ready_count;
static atomic_bool is_done;
static long stop_count = 1;
static size_t foreign_count; /* QEMU has a thread of its own in the process, which never answers. */

SC_DEFINE_THREAD_HOOKS(&threads, &stacks)

/* Under load a thread may wait long for a CPU. Only a test of the limit sets a short one. */
static void stop(sc_world_callback *callback, void *context)
{
    require(sc_stop_world(&(sc_stop_options){.registry = &threads,
                                             .timeout_ms = foreign_count ? 4000 : 40000},
                          callback, context) == SC_OK);
}

static void require_all_stopped(void *unused, const sc_world *world)
{
    (void)unused;
    require(world->unsettled_count == foreign_count &&
            world->threads[0].os_id == sc_os_thread_id());
}

static const sc_stopped_thread *find_thread(const sc_world *world, uint64_t os_id)
{
    for (size_t i = 0; i < world->thread_count; i++)
        if (world->threads[i].os_id == os_id)
            return &world->threads[i];
    return NULL;
}

/* Every kind of thread */

struct known_thread {
    uint64_t os_id;
    uintptr_t in_stack, in_tls;
};

enum { PLAIN, BLOCKING, WAITING, UNHOOKED, KIND_COUNT };
static struct known_thread known[KIND_COUNT];
static _Thread_local void *volatile in_static_tls;

static void *live_as(void *kind)
{
    sigset_t all;
    int number;
    sigfillset(&all);
    if (kind != (void *)PLAIN)
        block_all_signals();
    known[(uintptr_t)kind] =
        (struct known_thread){sc_os_thread_id(), (uintptr_t)&all, (uintptr_t)&in_static_tls};
    ready_count++;
    sigdelset(&all, SIGCONT); /* It comes if the test is suspended for a time. */
    if (kind == (void *)WAITING) {
        sigwait(&all, &number);
        fail_scenario(__LINE__, "sigwait sees no signal");
    }
    for (;;)
        usleep(500);
}

static bool holds(sc_range range, uintptr_t address)
{
    return address >= range.start && address < range.end;
}

static void check_known_threads(void *unused, const sc_world *world)
{
    require_all_stopped(unused, world);
    require(world->thread_count == 1 + KIND_COUNT + foreign_count &&
            sc_thread_number(world->threads[0].id) == 0);
    for (size_t kind = 0; kind < KIND_COUNT; kind++) {
        const sc_stopped_thread *thread = find_thread(world, known[kind].os_id);
        uintptr_t pcs[4];
        require(thread && (thread->id == SC_THREAD_NONE) == (kind == UNHOOKED));
        require(holds(thread->stack, known[kind].in_stack) &&
                holds(thread->stack, thread->stack_pointer));
        require(holds(thread->tls, known[kind].in_tls) &&
                sc_unwind_context(thread->context, pcs, 4) > 0);
    }
    require(sc_stop_world(NULL, require_all_stopped, NULL) == SC_REENTERED);
}

static void every_kind(void)
{
    for (uintptr_t kind = PLAIN; kind < UNHOOKED; kind++)
        start_thread(live_as, (void *)kind);
    require(SC_REAL(pthread_create)(&(pthread_t){0}, NULL, live_as, (void *)UNHOOKED) == 0);
    await_count(&ready_count, KIND_COUNT);
    errno = EILSEQ;
    stop(check_known_threads, NULL);
    stop(check_known_threads, NULL);
    require(errno == EILSEQ && sc_stop_world(NULL, NULL, NULL) == SC_INVALID_ARGUMENT);
}

static void require_one_thread(void *unused, const sc_world *world)
{
    require_all_stopped(unused, world);
    require(world->thread_count == 1 + foreign_count);
}

static void *stop_after_main(void *main_thread)
{
    pthread_join(*(pthread_t *)main_thread, NULL);
    stop(require_one_thread, NULL);
    exit(0);
}

static void after_main_has_ended(void)
{
    static pthread_t main_thread;
    main_thread = pthread_self();
    start_thread(stop_after_main, &main_thread);
    pthread_exit(NULL);
}

/* Threads that do not answer at once */

static void *be_deaf(void *unused)
{
    (void)unused;
    block_even_private_signals();
    known[0].os_id = sc_os_thread_id();
    ready_count++;
    sleep_for_ever();
}

static void *stay_in_guard(void *unused)
{
    (void)unused;
    require(sc_guard_enter());
    known[1].os_id = sc_os_thread_id();
    ready_count++;
    sleep_for_ever();
}

static void check_unsettled(void *unused, const sc_world *world)
{
    (void)unused;
    const sc_stopped_thread *deaf = find_thread(world, known[0].os_id),
                            *guarded = find_thread(world, known[1].os_id);
    require(world->unsettled_count == 2 + foreign_count && deaf->state == SC_NOT_STOPPED &&
            deaf->id && !deaf->context);
    require(guarded->state == SC_STOPPED_IN_GUARD && guarded->context);
}

static void unwilling(void)
{
    start_thread(be_deaf, NULL);
    start_thread(stay_in_guard, NULL);
    await_count(&ready_count, 2);
    require(sc_stop_world(&(sc_stop_options){.registry = &threads, .timeout_ms = 1000},
                          check_unsettled, NULL) == SC_OK);
}

static pthread_mutex_t arena_lock = PTHREAD_MUTEX_INITIALIZER;

/* As fork does with the allocator's locks. */
static void *work_under_lock(void *unused)
{
    pthread_mutex_lock(&arena_lock);
    ready_count++;
    await_count(&ready_count, 3);
    double end = seconds_on(CLOCK_THREAD_CPUTIME_ID) + 0.03;
    while (seconds_on(CLOCK_THREAD_CPUTIME_ID) < end)
        continue;
    pthread_mutex_unlock(&arena_lock);
    return unused;
}

static void *wait_for_lock_in_guard(void *unused)
{
    require(sc_guard_enter());
    ready_count++;
    pthread_mutex_lock(&arena_lock);
    sc_guard_leave();
    return unused;
}

static void waits_for_parked_thread(void)
{
    start_thread(work_under_lock, NULL);
    await_count(&ready_count, 1);
    start_thread(wait_for_lock_in_guard, NULL);
    await_count(&ready_count, 2);
    ready_count++;
    require(sc_stop_world(&(sc_stop_options){.timeout_ms = 30000}, require_all_stopped, NULL) ==
            SC_OK);
}

static void without_descriptors(void)
{
    require(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, 0}) == 0);
    require(sc_stop_world(NULL, check_unsettled, NULL) == SC_IO_ERROR);
}

/* Sleeps */

enum { SLEEP_MS = 300, SLEEP_KINDS = 8, LONGEST_TICK_MS = 10 };
static atomic_int woken_count;

/* Returns a socket that has nothing to read and no room to write. */
static int open_idle_socket(int limit_option)
{
    static const char filler[4096];
    struct timeval limit = {.tv_usec = SLEEP_MS * 1000L};
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0 &&
            setsockopt(ends[0], SOL_SOCKET, limit_option, &limit, sizeof limit) == 0);
    while (send(ends[0], filler, sizeof filler, MSG_DONTWAIT) > 0)
        continue;
    return ends[0];
}

static void *sleep_once(void *kind)
{
    struct timespec limit = {.tv_nsec = SLEEP_MS * 1000000L};
    int poller = epoll_create1(0);
    int reader = open_idle_socket(SO_RCVTIMEO), writer = open_idle_socket(SO_SNDTIMEO);
    double start = seconds_on(CLOCK_MONOTONIC);
    known[0].os_id = sc_os_thread_id();
    ready_count++;
    switch ((uintptr_t)kind) {
    case 0:
        require(nanosleep(&limit, NULL) == 0);
        break;
    case 1:
        require(nanosleep(&limit, &limit) == 0);
        break;
    case 2:
        require(poll(NULL, 0, SLEEP_MS) == 0);
        break;
    case 3:
        require(epoll_wait(poller, &(struct epoll_event){0}, 1, SLEEP_MS) == 0);
        break;
    case 4:
        require(select(0, NULL, NULL, NULL, &(struct timeval){.tv_usec = SLEEP_MS * 1000L}) == 0);
        break;
    case 5:
        require(read(reader, &(char){0}, 1) == -1 && errno == EAGAIN);
        break;
    case 6:
        require(send(writer, "", 1, 0) == -1 && errno == EAGAIN);
        break;
    default:
        require(pause() == 0); /* It returns only if it is interrupted. */
    }
    /* A socket counts its limit in ticks, and a signal during the last one ends the wait. */
    int least_ms = kind == (void *)5 || kind == (void *)6 ? SLEEP_MS - LONGEST_TICK_MS : SLEEP_MS;
    require(seconds_on(CLOCK_MONOTONIC) - start >= least_ms / 1000.0);
    woken_count++;
    return NULL;
}

/* Also true of a thread that has ended. */
static bool is_asleep(uint64_t os_id)
{
    char path[64], status[256] = "";
    snprintf(path, sizeof path, "/proc/self/task/%llu/stat", (unsigned long long)os_id);
    FILE *file = fopen(path, "r");
    if (!file)
        return true;
    bool has_ended = !fgets(status, sizeof status, file);
    require(fclose(file) == 0);
    return has_ended || strstr(status, ") S ");
}

static void await_sleeper(int count)
{
    await_count(&ready_count, count);
    while (!is_asleep(known[0].os_id))
        usleep(100);
}

/* The stops come more often than the limits, and go on until those have passed. Each sleep meets
 * its first at once, since /proc no longer names one whose limit has woken its thread. */
static void sleeps(void)
{
    for (uintptr_t kind = 0; kind < SLEEP_KINDS; kind++) {
        start_thread(sleep_once, (void *)kind);
        await_sleeper((int)kind + 1);
        stop(require_all_stopped, NULL);
    }
    for (; woken_count < SLEEP_KINDS - 1; usleep(20000))
        stop(require_all_stopped, NULL);
}

static int pipes[2][2];

static void *poll_in_guard(void *unused)
{
    require(sc_guard_enter());
    known[0].os_id = sc_os_thread_id();
    ready_count++;
    require(poll(&(struct pollfd){.fd = pipes[0][0], .events = POLLIN}, 1, -1) == 1);
    sc_guard_leave();
    return unused;
}

static void do_nothing(void *unused, const sc_world *world)
{
    (void)unused, (void)world;
}

/* The thread answers no round but the last, and the first must leave it asleep too. */
static void sleeps_through_rounds(void)
{
    require(pipe(pipes[0]) == 0);
    pthread_t thread = start_thread(poll_in_guard, NULL);
    await_sleeper(1);
    require(sc_stop_world(&(sc_stop_options){.timeout_ms = 100}, do_nothing, NULL) == SC_OK);
    require(write(pipes[0][1], "", 1) == 1 && pthread_join(thread, NULL) == 0);
}

#ifdef __x86_64__
/* As glibc makes the call up to 2.40. */
NOT_INLINED static long poll_for_ever(struct pollfd *wanted)
{
    long result;
    __asm__ volatile("xor %%r10, %%r10; xor %%r8, %%r8; xor %%r9, %%r9; mov %4, %%eax; syscall"
                     : "=&a"(result)
                     : "D"(wanted), "S"(1L), "d"(-1L), "i"(SYS_poll)
                     : "rcx", "r8", "r9", "r10", "r11", "memory");
    return result;
}

/* Its two sleeps differ only in their first argument. */
static void *wait_for_each_pipe(void *unused)
{
    struct pollfd wanted[2];
    known[0].os_id = sc_os_thread_id();
    for (int i = 0; i < 2; i++) {
        wanted[i] = (struct pollfd){.fd = pipes[i][0], .events = POLLIN};
        ready_count++;
        require(poll_for_ever(&wanted[i]) == 1 && wanted[i].revents == POLLIN);
    }
    return unused;
}

/* Only root may then read which call a thread is in. */
static void sleeps_after_setuid(void)
{
    enum { NOBODY = 65534 };
    require(pipe(pipes[0]) == 0 && pipe(pipes[1]) == 0);
    pthread_t thread = start_thread(wait_for_each_pipe, NULL);
    for (int i = 0; i < 2; i++) {
        await_sleeper(i + 1);
        stop(require_all_stopped, NULL);
        syscall(SYS_setuid, NOBODY);
        require(prctl(PR_SET_DUMPABLE, 0) == 0 && write(pipes[i][1], "", 1) == 1);
    }
    pthread_join(thread, NULL);
}
#endif

/* Many stops of busy threads */

static _Atomic uint64_t progress;
static sc_address_map blocks;
static sc_writer nowhere;
static const sc_lock_type lock_types[] = {{.name = "own"}};
static sc_lock_table lock_table = SC_LOCK_TABLE(lock_types);
static sc_mutex own_mutex = SC_MUTEX(&lock_table, 0);
static pthread_mutex_t libc_mutex = PTHREAD_MUTEX_INITIALIZER;
static volatile bool is_half_changed;

static void allocate(void)
{
    require(sc_guard_enter());
    is_half_changed = true;
    void *block = malloc(progress % 5000 + 1);
    require(sc_address_map_add(&blocks, (uintptr_t)block, NULL) == SC_OK);
    require(sc_address_map_remove(&blocks, (uintptr_t)block, NULL) == SC_OK);
    free(block);
    is_half_changed = false;
    sc_guard_leave();
}

static void lock(void)
{
    pthread_mutex_lock(&libc_mutex);
    sc_mutex_lock(&own_mutex);
    sc_address_map_add(&blocks, 8, NULL);
    sc_address_map_remove(&blocks, 8, NULL);
    sc_mutex_unlock(&own_mutex);
    pthread_mutex_unlock(&libc_mutex);
}

static void print(void)
{
    sc_print_stack(&nowhere, &stacks, sc_depot_capture(&stacks, 0));
}

static void fork_once(void)
{
    pid_t child = fork();
    if (child == 0) {
        stop(require_one_thread, NULL);
        _exit(0);
    }
    require(status_of_child(child) == 0);
}

static void open_plugin(void)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    require(plugin && dlclose(plugin) == 0);
}

static void *advance(void *unused)
{
    progress++;
    return unused;
}

static void start_and_end(void)
{
    run_thread(advance);
}

static void stop_too(void)
{
    stop(require_all_stopped, NULL);
    usleep(20000);
}

static void *repeat(void *scenario)
{
    for (ready_count++; !is_done; progress++) {
        ((const struct scenario *)scenario)->play();
        if (progress % 4 == 0)
            usleep(300);
    }
    return NULL;
}

static sc_status discard(void *context, const char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return SC_OK;
}

static bool go_on(void *context, uintptr_t address, const void *record)
{
    (void)context, (void)address, (void)record;
    return true;
}

static void read_root(void *sum, sc_root_kind kind, sc_range range, const sc_stopped_thread *thread)
{
    (void)kind, (void)thread;
    *(uintptr_t *)sum += ((const uintptr_t *)range.start)[0] + ((const uintptr_t *)range.end)[-1];
}

static void require_listed(void *world, sci_os_id thread)
{
    require(find_thread(world, thread) || sci_os_thread_runs_no_code(thread));
}

static void use_whole_library(void *unused, const sc_world *world)
{
    uint64_t before = progress;
    require_all_stopped(unused, world);
    require(!is_half_changed &&
            sci_os_list_threads(require_listed, (void *)(uintptr_t)world) == SC_OK);
    require(sc_address_map_for_each(&blocks, go_on, NULL) == SC_OK);
    require(sc_visit_roots(world, read_root, &(uintptr_t){0}) == SC_OK);
    sc_thread_id id;
    require(sc_registry_add(&threads, NULL, &id) == SC_OK &&
            sc_registry_withdraw(&threads, id) == SC_OK);
    sc_writer own = sc_writer_to_callback(discard, NULL);
    for (size_t i = 0; i < world->thread_count; i++)
        sc_print_stack(&own, &stacks, sc_depot_capture_context(&stacks, world->threads[i].context));
    require(progress == before);
}

static void busy(void)
{
    static struct scenario habits[] = {
        SCENARIO(allocate),  SCENARIO(lock),        SCENARIO(lock),          SCENARIO(print),
        SCENARIO(fork_once), SCENARIO(open_plugin), SCENARIO(start_and_end), SCENARIO(stop_too)};
    enum { HABIT_COUNT = sizeof habits / sizeof *habits };
    pthread_t workers[HABIT_COUNT];
    nowhere = sc_writer_to_callback(discard, NULL);
    for (size_t i = 0; i < HABIT_COUNT; i++)
        workers[i] = start_thread(repeat, &habits[i]);
    await_count(&ready_count, HABIT_COUNT);
    for (long i = 0; i < stop_count; i++) {
        for (uint64_t before = progress; progress == before;)
            usleep(50);
        stop(use_whole_library, NULL);
    }
    is_done = true;
    for (size_t i = 0; i < HABIT_COUNT; i++)
        pthread_join(workers[i], NULL);
}

/* Roots. Each place holds a word that is made at run time, and that no other place has. */

enum place {
    IN_GLOBAL,
    IN_PLUGIN,
    IN_STACK,
    IN_STATIC_TLS,
    IN_DYNAMIC_TLS,
    IN_KEY,
    IN_RESULT,
    IN_NOTHING,
    PLACE_COUNT
};

static volatile uintptr_t token_base = 0x5eed0000;
static void *volatile global;
static void *plugin;
static unsigned kinds_found[2][PLACE_COUNT];

static void *token(enum place place, uintptr_t holder)
{
    return (void *)(token_base * 256 + holder * PLACE_COUNT + place);
}

static void hold_tokens(uintptr_t holder, void (*meanwhile)(void))
{
    void *volatile in_stack = token(IN_STACK, holder);
    in_static_tls = token(IN_STATIC_TLS, holder);
    *((void *volatile *(*)(void))dlsym(plugin, "last_tls_slot"))() = token(IN_DYNAMIC_TLS, holder);
    pthread_key_t key = 0;
    while (key < 40)
        require(pthread_key_create(&key, NULL) == 0);
    pthread_setspecific(key, token(IN_KEY, holder));
    ready_count++;
    meanwhile();
    (void)in_stack;
}

static void *hold_tokens_in_thread(void *unused)
{
    hold_tokens(1, sleep_for_ever);
    return unused;
}

static void *return_token(void *unused)
{
    (void)unused;
    return token(IN_RESULT, 0);
}

static void find_tokens(void *unused, sc_root_kind kind, sc_range range,
                        const sc_stopped_thread *thread)
{
    (void)unused;
    require((thread == NULL) == (kind == SC_ROOT_MODULE || kind == SC_ROOT_RESULT));
    for (const uintptr_t *word = (const uintptr_t *)range.start; (uintptr_t)word < range.end;
         word++) {
        uintptr_t index = *word - token_base * 256;
        if (index < 2 * PLACE_COUNT)
            kinds_found[index / PLACE_COUNT][index % PLACE_COUNT] |= 1U << kind;
    }
}

static void visit_roots(void *unused, const sc_world *world)
{
    require(sc_visit_roots(world, find_tokens, unused) == SC_OK);
}

static void stop_for_roots(void)
{
    stop(visit_roots, NULL);
}

static void roots(void)
{
    require((plugin = dlopen(PLUGIN, RTLD_NOW)));
    global = token(IN_GLOBAL, 0);
    void **in_plugin = dlsym(plugin, "plugin_global");
    require(in_plugin);
    *in_plugin = token(IN_PLUGIN, 0);
    *(void **)map_guarded(1) = token(IN_NOTHING, 0);
    start_thread(return_token, NULL);
    while (sc_registry_counts(&threads).ended == 0)
        usleep(100);
    start_thread(hold_tokens_in_thread, NULL);
    await_count(&ready_count, 1);
    hold_tokens(0, stop_for_roots);
    require(kinds_found[0][IN_GLOBAL] & kinds_found[0][IN_PLUGIN] & 1U << SC_ROOT_MODULE);
    require(kinds_found[0][IN_RESULT] & 1U << SC_ROOT_RESULT &&
            !(kinds_found[0][IN_NOTHING] & 1U << SC_ROOT_MODULE));
    for (size_t holder = 0; holder < 2; holder++) {
        const unsigned *found = kinds_found[holder];
        require(found[IN_STACK] & 1U << SC_ROOT_STACK &&
                found[IN_STATIC_TLS] & 1U << SC_ROOT_STATIC_TLS);
        require(found[IN_DYNAMIC_TLS] & 1U << SC_ROOT_DYNAMIC_TLS &&
                found[IN_KEY] & 1U << SC_ROOT_KEY_VALUES);
    }
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(every_kind),
        SCENARIO(after_main_has_ended),
        SCENARIO(unwilling),
        SCENARIO(waits_for_parked_thread),
        SCENARIO(without_descriptors),
        SCENARIO(sleeps),
        SCENARIO(busy),
        SCENARIO(roots),
        SCENARIO(sleeps_through_rounds),
#ifdef __x86_64__
        SCENARIO(sleeps_after_setuid),
#endif
    };
    const char *emulator = getenv("EMULATOR");
    foreign_count = emulator && *emulator;
    if (count > 2)
        stop_count = strtol(arguments[2], NULL, 10);
    PLAY_SCENARIO(scenarios, arguments[1]);
}
