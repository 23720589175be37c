/* Defines the allocation and thread hooks, and checks what they are told. */
#include "scenario.h"

#include <sancommon/sancommon.h>

#include <dlfcn.h>
#include <errno.h>
#include <malloc.h>
#include <threads.h>

enum { UNWANTED_BYTES = 77, SUPPLIED_BYTES = 3333, PADDING_BYTES = 200 };

static sc_depot stacks;
static sc_registry threads;
static sc_address_map sizes = {.record_bytes = sizeof(size_t)};
/* Volatile, since libc declares that malloc calls nothing in this file. */
static _Thread_local volatile size_t allocated_count, freed_count, taken_back_count;
static _Thread_local volatile sc_stack_id last_stack;
static const char *volatile bypass, *volatile rival;
static _Alignas(4096) char own_block[4096];

/* Each hook spoils errno, and this one allocates too. */
static void note_block(void *block, size_t size)
{
    last_stack = sc_hook_capture(&stacks);
    require(sc_address_map_add(&sizes, (uintptr_t)block, &size) == SC_OK);
    free(malloc(1));
    allocated_count++;
    errno = EDOM;
}

static bool forget_block(void *block, void *note)
{
    bool is_known = sc_address_map_remove(&sizes, (uintptr_t)block, note) == SC_OK;
    if (is_known)
        last_stack = sc_hook_capture(&stacks);
    freed_count += is_known;
    errno = EDOM;
    return is_known;
}

static void remember_block(void *block, const void *note)
{
    require(sc_address_map_add(&sizes, (uintptr_t)block, note) == SC_OK);
    errno = EDOM;
}

static bool wants_size(size_t size)
{
    return size != UNWANTED_BYTES;
}

static void *supply_block(size_t size, size_t alignment, size_t old_size)
{
    (void)alignment, (void)old_size;
    return size == SUPPLIED_BYTES ? memset(own_block, 0, size) : NULL;
}

static bool size_of_own_block(void *block, size_t *size)
{
    *size = SUPPLIED_BYTES;
    return block == own_block;
}

static void take_block_back(void *block)
{
    taken_back_count += block == own_block;
}

static void note_bypass(const char *cause)
{
    bypass = cause;
}

static void note_rival(const char *cause)
{
    rival = cause;
}

static const sc_allocation_hooks hooks = {
    .allocated = note_block,
    .freeing = forget_block,
    .not_freed = remember_block,
    .size_of = size_of_own_block,
    .bypassed = note_bypass,
    .rivalled = note_rival,
    .padding_bytes = PADDING_BYTES,
    .wants = wants_size,
    .supply = supply_block,
    .take_back = take_block_back,
};

SC_DEFINE_ALLOCATION_HOOKS(hooks)
SC_DEFINE_THREAD_HOOKS(&threads, &stacks)

static size_t recorded_size(void *block)
{
    size_t size = 0;
    sc_address_map_get(&sizes, (uintptr_t)block, &size);
    return size;
}

static bool name_first_frame(void *name, uintptr_t pc, const sc_frame *frame, const sc_place *place)
{
    (void)pc, (void)place;
    snprintf(name, 64, "%s", frame->function ? frame->function : "");
    return false;
}

static bool starts_in(sc_stack_id stack, const char *function)
{
    char name[64] = "";
    sc_visit_frames(&stacks, stack, &(sc_report_options){.all_frames = true}, name_first_frame,
                    name);
    return strcmp(name, function) == 0;
}

static void check_and_free(void *block, size_t size, size_t alignment)
{
    require(block && (uintptr_t)block % alignment == 0 && recorded_size(block) == size);
    require(errno == EILSEQ && malloc_usable_size(block) >= size + PADDING_BYTES);
    require(starts_in(last_stack, "family"));
    size_t freed_before = freed_count;
    errno = EILSEQ;
    free(block);
    require(errno == EILSEQ && freed_count == freed_before + 1 &&
            starts_in(last_stack, "check_and_free"));
    errno = EILSEQ;
}

static void family(void)
{
    size_t before = allocated_count;
    void *block = NULL;
    errno = EILSEQ;
    check_and_free(malloc(10), 10, 8);
    check_and_free(calloc(3, 7), 21, 8);
    check_and_free(realloc(NULL, 30), 30, 8);
    check_and_free(realloc(malloc(1), 4000), 4000, 8);
    check_and_free(memalign(256, 40), 40, 256);
    check_and_free(aligned_alloc(128, 128), 128, 128);
    check_and_free(valloc(50), 50, 4096);
    require(posix_memalign(&block, 64, 60) == 0);
    check_and_free(block, 60, 64);
    require(allocated_count == before + 9 && sc_hook_capture(&stacks) == SC_STACK_NONE);
}

static void failures(void)
{
    volatile size_t huge = SIZE_MAX - 8;
    void *volatile block = malloc(10), *untouched = own_block;
    size_t before = allocated_count;
    require(!malloc(huge) && errno == ENOMEM);
    require(!calloc(huge, 2) && errno == ENOMEM);
    require(posix_memalign(&untouched, 3, 10) == EINVAL && untouched == own_block);
    errno = 0;
    require(!realloc(block, huge / 4) && errno == ENOMEM);
    require(recorded_size(block) == 10 && allocated_count == before);
}

static void sampled(void)
{
    size_t before = allocated_count;
    free(malloc(UNWANTED_BYTES));
    free(calloc(1, UNWANTED_BYTES));
    free(memalign(64, UNWANTED_BYTES));
    free(realloc(NULL, UNWANTED_BYTES));
    require(allocated_count == before);
    size_t freed_before = freed_count;
    require(recorded_size(realloc(malloc(10), UNWANTED_BYTES)) == 0);
    require(freed_count == freed_before + 1);
}

static void supplied(void)
{
    char *volatile block = malloc(SUPPLIED_BYTES);
    require(block == own_block && malloc_usable_size(block) == SUPPLIED_BYTES);
    strcpy(block, "contents");
    block = realloc(block, 1000);
    require(block != own_block && strcmp(block, "contents") == 0 && taken_back_count == 1);
    free(block);
    free(valloc(SUPPLIED_BYTES));
    require(taken_back_count == 2);
}

/* Only this program's own search path leads to the plugin. */
static void opens_plugins(void)
{
    require(dlopen("host_tls_plugin.so", RTLD_NOW) && !bypass);
#ifdef __GLIBC__
    require(dlopen("host_tls_plugin.so", RTLD_NOW | RTLD_DEEPBIND) && !bypass);
    require(dlmopen(LM_ID_BASE, "host_tls_plugin.so", RTLD_NOW) && !rival);
    require(dlmopen(LM_ID_NEWLM, "libm.so.6", RTLD_NOW) && rival && !bypass);
#endif
}

static void calls_through_libc(void)
{
    Dl_info libc;
    require(dladdr((void *)sc_real_function("malloc"), &libc));
    void *handle = dlopen(libc.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    void *(*allocate)(size_t) = (void *(*)(size_t))dlsym(handle, "malloc");
    void (*release)(void *) = (void (*)(void *))dlsym(handle, "free");
    require(handle && recorded_size(allocate(123)) == 123);
    release(malloc(SUPPLIED_BYTES));
    require(taken_back_count == 1 && !bypass);
    /* The real one is still to be had, and is not hooked. */
    require(recorded_size(SC_REAL(malloc)(124)) == 0);
}

static sc_thread_id last_thread;

static int note_c11_thread(void *result)
{
    last_thread = sc_registry_find_os_id(&threads, sc_os_thread_id());
    return (int)(intptr_t)result;
}

static void *note_thread(void *result)
{
    note_c11_thread(NULL);
    return result;
}

static void check_last_thread(const char *creator)
{
    sc_thread_info info;
    require(sc_registry_get(&threads, last_thread, &info) == SC_OK);
    require(info.state == SC_THREAD_JOINED && sc_thread_number(info.parent) == 0);
    require(starts_in(info.stack, creator));
}

static void creates_threads(void)
{
    pthread_t thread;
    void *result;
    require(pthread_create(&thread, NULL, note_thread, own_block) == 0);
    require(pthread_join(thread, &result) == 0 && result == own_block);
    check_last_thread("creates_threads");
}

static void creates_c11_threads(void)
{
    thrd_t c11_thread;
    int c11_result;
    require(thrd_create(&c11_thread, note_c11_thread, (void *)-42) == thrd_success);
    require(thrd_join(c11_thread, &c11_result) == thrd_success && c11_result == -42);
    check_last_thread("creates_c11_threads");
}

static atomic_int detached_count, finished_sum;

/* glibc's pthread_detach may read the unmapped stack of a thread that ends during the call. */
static void *add_argument(void *argument)
{
    await_count(&detached_count, (int)(intptr_t)argument);
    finished_sum += (int)(intptr_t)argument;
    return NULL;
}

/* More threads are created, and more creations fail, than the library has slots for. */
static void creates_many_threads(void)
{
    enum { COUNT = 600 };
    pthread_attr_t too_large;
    pthread_attr_init(&too_large);
    pthread_attr_setstacksize(&too_large, (size_t)1 << 60);
    for (intptr_t i = 1; i <= COUNT; i++) {
        require(pthread_create(&(pthread_t){0}, &too_large, add_argument, NULL) != 0);
        require(pthread_detach(start_thread(add_argument, (void *)i)) == 0);
        detached_count++;
    }
    await_count(&finished_sum, COUNT * (COUNT + 1) / 2);
    require(sc_registry_counts(&threads).total == COUNT + 1);
}

#ifdef __GLIBC__
static const sc_lock_type lock_types[] = {{.name = "enrolled"}};
static sc_lock_table lock_table = SC_LOCK_TABLE(lock_types);
static sc_mutex enrolled = SC_MUTEX(&lock_table, 0);
static bool has_run_early_handler;

/* It only tries, so that the test fails where a program would hang. */
static void *take_enrolled(void *unused)
{
    require(sc_mutex_try_lock(&enrolled));
    sc_mutex_unlock(&enrolled);
    return unused;
}

static void wait_for_thread_before_fork(void)
{
    run_thread(take_enrolled);
    has_run_early_handler = true;
}

/* Runs before any constructor, as a library's constructor runs before the runtime's. */
static void register_early_handler(void)
{
    require(pthread_atfork(wait_for_thread_before_fork, NULL, NULL) == 0);
}

__attribute__((used, section(".preinit_array"))) static void (*const early)(void) =
    register_early_handler;

static void forks_after_early_handler(void)
{
    require(sc_mutex_enrol_for_fork(&enrolled) == SC_OK);
    pid_t child = fork();
    take_enrolled(NULL);
    if (child == 0)
        _exit(0);
    require(status_of_child(child) == 0 && has_run_early_handler);
}

static bool forks_at_end;

/* The early handler is the runtime's own, since this program holds the library. */
static void fork_after_destructors(int status, void *unused)
{
    (void)status, (void)unused;
    pid_t child = fork();
    if (child == 0)
        _exit(sc_registry_find_os_id(&threads, (uint64_t)getpid()) == SC_THREAD_NONE);
    require(status_of_child(child) == 0 && has_run_early_handler);
}

/* A handler that a destructor registers runs after every module's destructors. */
__attribute__((destructor)) static void register_last_fork(void)
{
    if (forks_at_end)
        on_exit(fork_after_destructors, NULL);
}

static void forks_after_destructors(void)
{
    forks_at_end = true;
}
#endif

int main(int count, char **arguments)
{
    static const struct scenario scenarios[] = {
        SCENARIO(family),
        SCENARIO(failures),
        SCENARIO(sampled),
        SCENARIO(supplied),
        SCENARIO(opens_plugins),
        SCENARIO(calls_through_libc),
        SCENARIO(creates_threads),
        SCENARIO(creates_c11_threads),
        SCENARIO(creates_many_threads),
#ifdef __GLIBC__
        SCENARIO(forks_after_early_handler),
        SCENARIO(forks_after_destructors),
#endif
    };
    require(count == 2);
    PLAY_SCENARIO(scenarios, arguments[1]);
}
