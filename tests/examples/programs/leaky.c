/* Leaks, or keeps blocks in awkward places, as its first argument says. It exits with 0. */
#include "host/programs/scenario.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

#define PLUGIN BUILD_DIR "/tests/programs/host_tls_plugin.so"

static void *volatile global, *volatile protected_block, *volatile empty_block;
static _Thread_local void *volatile in_tls;
static atomic_int ready_count;
static bool has_last_thread;

static void wipe_stack(void)
{
    volatile char room[16384];
    for (size_t i = 0; i < sizeof room; i++)
        room[i] = 0;
}

static void lose_list(void)
{
    void *volatile *head = malloc(100); /* head */
    head[1] = malloc(200);              /* tail */
}

static void *lose_in_thread(void *unused)
{
    for (volatile int i = 0; i < 3; i++)
        global = malloc(1000); /* in thread */
    global = NULL;
    return unused;
}

static void loses(void)
{
    run_thread(lose_in_thread);
    lose_list();
    printf("buffered\n");
}

static void loses_cycles(void)
{
    void *volatile first = malloc(16), *volatile second = malloc(16), *volatile own = malloc(24);
    *(void *volatile *)first = second;
    *(void *volatile *)second = first;
    *(void *volatile *)own = own;
}

/* The allocator's own pointer to the free space after this block would be inside it. */
static void loses_last_block(void)
{
    global = malloc(40008);
    global = NULL;
}

/* The memory that pointed to the lost blocks becomes part of a live one. */
static void loses_from_small_array(void)
{
    const size_t count = 8;
    void *volatile *array = NULL;
    for (size_t i = 0; i < count; i++) {
        array = realloc((void *)array, (i + 1) * sizeof *array);
        array[i] = malloc(10);
    }
    void *volatile *moved = realloc((void *)array, 2 * count * sizeof *array);
    for (size_t i = 0; i < count; i++)
        require(moved[i] != NULL);
    free((void *)moved);
    global = malloc(count * sizeof *array);
}

static void loses_from_large_array(void)
{
    mallopt(M_MMAP_THRESHOLD, 16 << 20);
    mallopt(M_TRIM_THRESHOLD, 16 << 20);
    void *volatile *array = malloc(4 << 20);
    for (size_t i = 0; i < 1000; i++)
        array[500 * i + 7] = malloc(10);
    free((void *)array);
    global = malloc(4 << 20);
}

static void *return_block(void *unused)
{
    (void)unused;
    return malloc(10);
}

static void *use_dynamic_tls(void *plugin)
{
    void *volatile *slot = ((void *volatile *(*)(void))dlsym(plugin, "last_tls_slot"))();
    *slot = ready_count > 0 ? malloc(11) : NULL;
    return NULL;
}

static void hold_and_sleep(void)
{
    void *volatile on_stack = malloc(12);
    in_tls = malloc(13);
    require(on_stack);
    ready_count++;
    sleep_for_ever();
}

static void *hold_in_thread(void *argument)
{
    void *volatile kept = argument;
    block_all_signals();
    hold_and_sleep();
    return kept;
}

static void sleep_far_down(void)
{
    volatile char room[100 << 10];
    room[0] = 0;
    hold_and_sleep();
}

static void hold_far_up(void)
{
    void *volatile in_outermost_frame = malloc(22);
    sleep_far_down();
    free(in_outermost_frame);
}

static void *hold_on_fiber(void *unused)
{
    void *volatile on_own_stack = malloc(14);
    ucontext_t fiber, caller;
    getcontext(&fiber);
    fiber.uc_stack = (stack_t){.ss_sp = map_guarded(1 << 18), .ss_size = 1 << 18};
    makecontext(&fiber, hold_far_up, 0);
    swapcontext(&caller, &fiber);
    return unused ? unused : on_own_stack;
}

/* It is nearly always inside realloc, when the only pointer to the inner block is on the move. */
static void *keep_moving(void *unused)
{
    void **outer = malloc(8);
    *outer = malloc(15);
    ready_count++;
    for (size_t size = 8;; size = size * 7 % 100003 + 8)
        outer = realloc(outer, size);
    return unused;
}

static void keeps(void)
{
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    pthread_join(start_thread(use_dynamic_tls, plugin), NULL);
    start_thread(return_block, NULL);
    start_thread(hold_in_thread, malloc(16));
    start_thread(hold_on_fiber, NULL);
    start_thread(keep_moving, NULL);
    await_count(&ready_count, 3);
    use_dynamic_tls(plugin);

    void **roomy = malloc(17);
    roomy[malloc_usable_size(roomy) / sizeof *roomy - 1] = malloc(18);
    require(!realloc(roomy, (size_t)1 << 60));
    global = (char *)roomy + 9;
    empty_block = malloc(0);
    void **pages = protected_block = valloc(3 * 4096);
    pages[1024] = malloc(19);
    mprotect(pages + 512, 4096, PROT_NONE);
}

static void *hold_while_deaf(void *unused)
{
    block_even_private_signals();
    hold_and_sleep();
    return unused;
}

static void keeps_in_thread(void)
{
    start_thread(hold_in_thread, malloc(16));
    await_count(&ready_count, 1);
}

static void keeps_in_deaf_thread(void)
{
    start_thread(hold_while_deaf, NULL);
    await_count(&ready_count, 1);
}

static void *outlive_main(void *main_thread)
{
    pthread_join((pthread_t)main_thread, NULL);
    return NULL;
}

static void keeps_in_environment(void)
{
    require(getenv("PATH") && putenv(strdup("PATH=/bin")) == 0);
    start_thread(outlive_main, (void *)pthread_self());
    pthread_exit(NULL);
}

static void *return_block_last(void *os_id)
{
    *(atomic_int *)os_id = (int)syscall(SYS_gettid);
    return malloc(21);
}

static void run_last_thread(int status, void *unused)
{
    (void)status, (void)unused;
    static atomic_int os_id;
    start_thread(return_block_last, &os_id);
    while (!os_id || syscall(SYS_tgkill, getpid(), os_id, 0) == 0)
        usleep(200);
}

/* A handler that a destructor registers runs after every module's destructors. */
__attribute__((destructor)) static void register_last_thread(void)
{
    if (has_last_thread)
        on_exit(run_last_thread, NULL);
}

static void keeps_in_last_result(void)
{
    has_last_thread = true;
}

static void leave_at_once(int number)
{
    (void)number;
    _exit(0);
}

/* The real realloc faults, while the outer block is on the move and has no record. */
static void ends_inside_realloc(void)
{
    void **outer = global = valloc(4 * 4096);
    *outer = malloc(20);
    signal(SIGSEGV, leave_at_once);
    mprotect((char *)outer - 4096, 4096, PROT_NONE);
    global = realloc(outer, 1 << 20);
}

static void forks_among_threads(void)
{
    keeps_in_thread();
    for (int leaks = 0; leaks < 2; leaks++) {
        pid_t child = fork();
        if (child == 0) {
            if (leaks)
                lose_list();
            wipe_stack();
            exit(0);
        }
        printf("child %d\n", WEXITSTATUS(status_of_child(child)));
        fflush(stdout);
    }
}

static char *map_anonymous(size_t size, int protection)
{
    char *pages = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    require(pages != MAP_FAILED);
    return pages;
}

/* As a collector does, it reserves far more than it uses. Each block has 30 bytes. */
static void keeps_in_mappings(void)
{
    size_t page = (size_t)getpagesize(), gigabyte = (size_t)1 << 30;
    char *reserved = map_anonymous(4096 * gigabyte, PROT_NONE);
    require(mprotect(reserved + gigabyte, gigabyte, PROT_READ | PROT_WRITE) == 0);
    *(void *volatile *)(reserved + 2 * gigabyte - sizeof(void *)) = malloc(30);

    char *moved = map_anonymous(page, PROT_READ | PROT_WRITE);
    *(void *volatile *)moved = malloc(30);
    require(mremap(moved, page, page, MREMAP_MAYMOVE | MREMAP_FIXED, reserved) == reserved);

    char *split = map_anonymous(3 * page, PROT_READ | PROT_WRITE);
    *(void *volatile *)(split + 2 * page) = malloc(30);
    require(munmap(split + page, page) == 0 && mprotect(split + 2 * page, page, PROT_READ) == 0);

    /* As Java does with its archive of classes. */
    void *volatile *archive =
        mmap(NULL, page, PROT_READ | PROT_WRITE, MAP_PRIVATE, open("/proc/self/exe", O_RDONLY), 0);
    *archive = malloc(30);
    require(mprotect((void *)archive, page, PROT_READ) == 0);
}

static void keeps_in_advised_mappings(void)
{
    size_t page = (size_t)getpagesize();
    char *pages = map_anonymous(3 * page, PROT_READ | PROT_WRITE);
    *(void *volatile *)pages = malloc(30);
    *(void *volatile *)(pages + page) = malloc(30);
    require(madvise(pages, page, MADV_SEQUENTIAL) == 0);
    require(posix_madvise(pages + page, page, POSIX_MADV_NORMAL) == 0);

    require(madvise(pages + 1, page, MADV_NORMAL) == -1 && errno == EINVAL);
    pages[2 * page] = 1;
    require(madvise(pages + 2 * page, page, MADV_DONTNEED) == 0 && pages[2 * page] == 0);
    require(munmap(pages + 2 * page, page) == 0);
    require(posix_madvise(pages, 3 * page, POSIX_MADV_SEQUENTIAL) == ENOMEM);
}

/* The check must not read the pages that were never used, which would be a fault for each. The
 * child gives up the right to read its own pagemap. */
static void keeps_in_sparse_mapping(void)
{
    enum { PAGES = 1 << 16, NOBODY = 65534 };
    size_t page = (size_t)getpagesize();
    pid_t child = fork();
    if (child == 0) {
        char *pages = map_anonymous(PAGES * page, PROT_READ | PROT_WRITE);
        *(void *volatile *)(pages + 13 * page) = malloc(30);
        *(void *volatile *)(pages + PAGES * page - sizeof(void *)) = malloc(30);
        require(setuid(NOBODY) == 0 || prctl(PR_SET_DUMPABLE, 0) == 0);
        return;
    }
    struct rusage usage;
    require(status_of_child(child) == 0 && getrusage(RUSAGE_CHILDREN, &usage) == 0);
    require(usage.ru_minflt < PAGES / 2);
}

/* The pointers stay in dead frames, far below any that come later. It is run as a handler, so that
 * none stays in a register. */
static void lose_list_far_down(int number)
{
    volatile char room[32 << 10];
    room[0] = (char)number;
    void (*volatile lose)(void) = lose_list;
    lose();
    room[1] = room[0];
}

static void *lose_on_given_stack(void *sleeps)
{
    raise(SIGUSR2);
    ready_count++;
    if (sleeps)
        sleep_for_ever();
    return NULL;
}

static pthread_t start_on_mapped_stack(void *(*routine)(void *), void *argument)
{
    enum { STACK_BYTES = 1 << 20 };
    pthread_attr_t attributes;
    pthread_t thread;
    require(pthread_attr_init(&attributes) == 0 &&
            pthread_attr_setstack(&attributes, map_guarded(STACK_BYTES), STACK_BYTES) == 0 &&
            pthread_create(&thread, &attributes, routine, argument) == 0);
    return thread;
}

/* A list is lost on a signal stack, by a thread that has ended, and by one that runs on. */
static void loses_on_mapped_stacks(void)
{
    stack_t stack = {.ss_sp = map_guarded(1 << 18), .ss_size = 1 << 18};
    struct sigaction action = {.sa_handler = lose_list_far_down, .sa_flags = SA_ONSTACK};
    require(sigaltstack(&stack, NULL) == 0 && sigaction(SIGUSR1, &action, NULL) == 0);
    signal(SIGUSR2, lose_list_far_down);
    raise(SIGUSR1);
    pthread_join(start_on_mapped_stack(lose_on_given_stack, NULL), NULL);
    start_on_mapped_stack(lose_on_given_stack, &ready_count);
    start_on_mapped_stack(hold_in_thread, malloc(16));
    await_count(&ready_count, 3);
}

static void keeps_in_mappings_past_main(void)
{
    keeps_in_mappings();
    keeps_in_environment();
}

/* libc maps the large block where the program's own mapping was. */
static void loses_beside_mappings(void)
{
    enum { LARGE_BYTES = 64 << 20 };
    keeps_in_mappings();
    require(munmap(map_anonymous(LARGE_BYTES, PROT_READ | PROT_WRITE), LARGE_BYTES) == 0);
    void *volatile *large = malloc(LARGE_BYTES / 2);
    large[1000] = malloc(40);
    uintptr_t page = (uintptr_t)getpagesize();
    require(madvise((void *)((uintptr_t)&large[1000] & -page), page, MADV_RANDOM) == 0);
}

static void binds_deeply(void)
{
    require(dlopen(PLUGIN, RTLD_NOW | RTLD_DEEPBIND));
    lose_list();
}

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(loses),
        SCENARIO(loses_cycles),
        SCENARIO(loses_last_block),
        SCENARIO(loses_from_small_array),
        SCENARIO(loses_from_large_array),
        SCENARIO(keeps),
        SCENARIO(keeps_in_thread),
        SCENARIO(keeps_in_deaf_thread),
        SCENARIO(keeps_in_environment),
        SCENARIO(keeps_in_last_result),
        SCENARIO(keeps_in_mappings),
        SCENARIO(keeps_in_mappings_past_main),
        SCENARIO(keeps_in_advised_mappings),
        SCENARIO(keeps_in_sparse_mapping),
        SCENARIO(loses_beside_mappings),
        SCENARIO(loses_on_mapped_stacks),
        SCENARIO(ends_inside_realloc),
        SCENARIO(forks_among_threads),
        SCENARIO(binds_deeply),
    };
    PLAY_SCENARIO(scenarios, arguments[1]);
    wipe_stack();
    if (count > 2)
        _exit(0);
}
