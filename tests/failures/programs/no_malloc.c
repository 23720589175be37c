/* Makes every public call while the malloc family aborts. Each group of calls runs in fresh
 * processes, so that it is the library's first use: on the main thread, on a new thread, in a
 * signal handler and in a key destructor. There are no branches, so a call that is named is made.
 */
#include "jit/code_memory.h"

#include <sancommon/sancommon.h>

#include <dlfcn.h>
#include <fcntl.h>
#include <malloc.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define PROGRAMS BUILD_DIR "/tests/programs/"
#define TEXT(token) #token
#define AT_LINE(line) "no_malloc.c:" TEXT(line)
#define require(claim) ((claim) ? (void)0 : fail(AT_LINE(__LINE__) ": " #claim "\n"))
#define require_ok(call) require((call) == SC_OK)

static _Noreturn void fail(const char *message)
{
    (void)!write(STDERR_FILENO, message, strlen(message));
    abort();
}

/* Set only around this program's own pthread_create, pthread_setspecific, dlopen and dlclose, and
 * around sc_at_end, which registers with libc. */
static _Thread_local bool may_allocate;

void *memalign(size_t alignment, size_t size)
{
    static _Alignas(64) char heap[1 << 20];
    static atomic_size_t used;
    if (!may_allocate)
        fail("the library allocated\n");
    size_t start = atomic_fetch_add(&used, (size | 63) + 1);
    require(alignment <= 64 && start + size <= sizeof heap);
    return heap + start;
}

void *malloc(size_t size)
{
    return memalign(1, size);
}

void *calloc(size_t count, size_t size)
{
    return memalign(1, count * size);
}

void *realloc(void *block, size_t size)
{
    void *moved = memalign(1, size);
    return block ? memmove(moved, block, size) : moved;
}

void *aligned_alloc(size_t alignment, size_t size)
{
    return memalign(alignment, size);
}

int posix_memalign(void **block, size_t alignment, size_t size)
{
    *block = memalign(alignment, size);
    return 0;
}

/* libc frees a thread's own blocks as it ends. The library can have none to free. */
void free(void *block)
{
    (void)block;
}

static int create_thread(pthread_t *thread, const pthread_attr_t *attributes,
                         void *(*routine)(void *), void *argument)
{
    may_allocate = true;
    int error = pthread_create(thread, attributes, routine, argument);
    may_allocate = false;
    return error;
}

static char text[1 << 16];
static sc_writer out;
static sc_depot depot = {.payload_bytes = sizeof(uint64_t)};
static sc_stack_id captured;

static void capture(void)
{
    captured = sc_depot_capture(&depot, 0);
    require(captured != SC_STACK_NONE);
}

static sc_status discard(void *context, const char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return SC_OK;
}

static sc_status print_with_list(sc_writer *writer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    sc_status status = sc_vprintf(writer, format, arguments);
    va_end(arguments);
    return status;
}

static void use_writers(void)
{
    sc_writer plain = sc_writer_to_fd(open("/dev/null", O_WRONLY));
    sc_writer kept = sc_writer_keep_fd(STDERR_FILENO);
    sc_writer callback = sc_writer_to_callback(discard, NULL);
    sc_report_begin_fatal();
    sc_report_end();
    sc_report_begin();
    require_ok(sc_printf(&plain, "%s %f %5000d", sc_status_text(SC_OK), 1e300, 1));
    require_ok(print_with_list(&callback, "%p", text));
    sc_report_end();
    require_ok(sc_printf(&kept, "%s", ""));
    sc_writer_close(&kept);
    require(sc_snprintf(text, sizeof text, "%d", 12) == 2);
    require_ok(sc_print_escaped(&plain, "\n"));
    require_ok(sc_print_json_string(&plain, "\n"));
}

static jmp_buf after_failure;

static void print_violation(const sc_lock_violation *violation)
{
    require_ok(sc_print_lock_violation(&out, violation));
    longjmp(after_failure, 1);
}

static void leave_check(const sc_check_failure *failure)
{
    require(strcmp(failure->left, "1") == 0);
    longjmp(after_failure, 1);
}

static void do_nothing(void *context)
{
    (void)context;
}

static void use_mutexes(void)
{
    static const sc_lock_type types[] = {{.name = "only"}};
    static sc_lock_table table = SC_LOCK_TABLE(types);
    static sc_mutex mutex;
    static sc_once_flag once;
    sc_mutex_init(&mutex, &table, 0);
    sc_mutex_lock(&mutex);
    sc_mutex_assert_held(&mutex);
    require(!sc_mutex_try_lock(&mutex));
    static sc_cond cond;
    sc_cond_signal(&cond);
    sc_cond_broadcast(&cond);
    require(!sc_cond_wait_for(&cond, &mutex, 1000));
    if (!mutex.table) /* No other thread would signal. It shares its code with the call above. */
        sc_cond_wait(&cond, &mutex);
    sc_internal_mutex_call(&mutex, SC_INTERNAL_TRY_LOCK, NULL, NULL, __builtin_frame_address(0));
    require(!sc_mutex_try_read_lock(&mutex));
    sc_set_lock_handler(print_violation);
    if (!setjmp(after_failure))
        sc_mutex_assert_may_lock(&mutex);
    require(strstr(text, "use_mutexes"));
    sc_mutex_unlock(&mutex);
    sc_mutex_read_lock(&mutex);
    sc_mutex_assert_read_held(&mutex);
    sc_mutex_read_unlock(&mutex);
    sc_assert_no_locks_held();
    require(sc_unchecked_lock_count() == 0 && sc_mapped_bytes() > 0);
    require_ok(sc_lock_table_validate(&table, &out));
    require_ok(sc_print_lock_table(&out, &table));
    require_ok(sc_once(&once, do_nothing, NULL));
    require_ok(sc_mutex_enrol_for_fork(&mutex));
    sc_fork_before();
    pid_t child = _Fork();
    (child ? sc_fork_after_in_parent : sc_fork_after_in_child)();
    sc_set_check_handler(leave_check);
    if (!setjmp(after_failure))
        SC_CHECK_EQ(1, 2);
    sc_thread_ending();
    int status = 0;
    require(!child || (waitpid(child, &status, 0) == child && status == 0));
    if (!child)
        _exit(0);
}

static bool stop_at_once(void *context, uintptr_t pc, const sc_frame *frame, const sc_place *place)
{
    (void)context, (void)pc, (void)frame, (void)place;
    return false;
}

static void use_stacks(void)
{
    uintptr_t pcs[64];
    ucontext_t context;
    getcontext(&context);
    capture();
    require(sc_unwind_frame_pointers(pcs, 64) && sc_depot_capture_frame_pointers(&depot, 0));
    require(sc_unwind_context(&context, pcs, 64) && sc_depot_capture_context(&depot, &context));
    size_t depth = sc_unwind(pcs, 64);
    require(sc_depot_push(&depot, sc_depot_put_code(&depot, pcs + 1, depth - 1), pcs[0]));
    sc_stack_id id = sc_depot_put(&depot, pcs, depth);
    require(sc_depot_get(&depot, id, pcs, 64) == depth && sc_depot_payload(&depot, id));
    require(!sc_depot_is_cut(&depot, id) && !sc_depot_is_exact(&depot, id, 0));
    require(sc_depot_generation(&depot, id) == 0);
    require(sc_depot_next(&depot, SC_STACK_NONE) && sc_depot_get_stats(&depot).stack_count);
    require(!sc_set_report_options(&(sc_report_options){.all_frames = true}));
    require_ok(sc_print_stack(&out, &depot, captured));
    require_ok(sc_print_pcs(&out, pcs, depth, false));
    require_ok(sc_visit_frames(&depot, captured, NULL, stop_at_once, NULL));
    require(sc_set_report_options(NULL) && strstr(text, "use_stacks"));
    sc_depot_destroy(&depot);
}

static void *return_own_id(void *registry)
{
    return (void *)(uintptr_t)sc_registry_self(registry);
}

static void use_registry(void)
{
    static sc_registry threads = {.payload_bytes = 8};
    sc_thread_id id, self = sc_registry_self(&threads);
    sc_thread_info info;
    require(sc_thread_number(self) == 0 && sc_registry_payload(&threads, self));
    require_ok(sc_registry_add(&threads, NULL, &id));
    require_ok(sc_registry_withdraw(&threads, id));
    require_ok(sc_registry_add(&threads, NULL, &id));
    require_ok(sc_registry_set_name(&threads, id, "made up"));
    require_ok(sc_registry_set_user_id(&threads, id, 7));
    require_ok(sc_registry_start(&threads, id, 5000000));
    require(sc_registry_find_os_id(&threads, 5000000) == sc_registry_find_user_id(&threads, 7));
    require_ok(sc_registry_detach(&threads, id));
    require_ok(sc_registry_finish(&threads, id));
    pthread_t thread;
    void *result;
    require(!sc_registry_create_thread(&threads, NULL, create_thread, &thread, NULL, return_own_id,
                                       &threads));
    pthread_join(thread, &result);
    require_ok(sc_registry_join(&threads, (uintptr_t)result));
    require_ok(sc_registry_reap(&threads));
    require_ok(sc_registry_freeze(&threads));
    require_ok(sc_registry_get(&threads, self, &info));
    require(sc_registry_next(&threads, &(size_t){0}, &info) && sc_registry_counts(&threads).total);
    require_ok(sc_registry_thaw(&threads));
    require_ok(sc_print_thread_history(&out, &threads, &depot));
    require_ok(sc_print_thread_ancestry(&out, &threads, &depot, id));
    sc_registry_destroy(&threads);
}

static void use_symbols(void)
{
    sc_place place = {0};
    sc_symbol_file *file;
    sc_symbols_set_limit(1 << 20);
    require_ok(sc_symbolize(&place, (uintptr_t)use_symbols, SC_EXACT_PC, 0));
    require_ok(sc_symbol_file_open(place.module, &file));
    require_ok(sc_symbol_file_lookup(file, &place, place.module_offset, SC_EXACT_PC));
    require(place.frame_count > 0);
    sc_symbol_file_close(file);
    sc_place_release(&place);
    sc_symbols_release();
    require(sc_demangle("_ZNSt6vectorIiSaIiEE9push_backERKi", text, sizeof text));
}

static void use_plugin(void)
{
    may_allocate = true;
    void *plugin = dlopen(PROGRAMS "report_plugin-alpha.so", RTLD_NOW);
    void *entry = dlsym(plugin, "alpha_entry");
    may_allocate = false;
    CALL_THROUGH(entry, capture);
    may_allocate = true;
    dlclose(plugin);
    may_allocate = false;
    require_ok(sc_print_stack(&out, &depot, captured));
    require(strstr(text, "alpha_entry"));
}

static void use_generated_code(void)
{
    static char object[1 << 16];
    char *code = generate(1);
    struct unwind_data data = unwind_data_for(code);
    require_ok(sc_jit_announce(
        &(sc_jit_code){code, sizeof machine_code, "generated", NULL, 0, &data, sizeof data}));
    require_ok(sc_jit_set_history_limit(1 << 20));
    require_ok(sc_jit_publish(code));
    CALL_THROUGH(code, capture);
    require_ok(sc_jit_withdraw(code));
    require_ok(sc_jit_announce_frames(&data.fde));
    require_ok(sc_jit_withdraw_frames(&data.fde));
    require_ok(sc_print_stack(&out, &depot, captured));
    require(strstr(text, " in generated"));

    /* The build gives its code this address, where nothing is mapped. */
    ssize_t size = read(open(PROGRAMS "jit_placed.o", O_RDONLY), object, sizeof object);
    require_ok(sc_jit_announce_object(object, (size_t)size));
    require_ok(sc_print_pcs(&out, &(uintptr_t){0x10000}, 1, true));
    require(strstr(text, "compiled_first"));
}

static bool go_on(void *context, uintptr_t address, const void *record)
{
    (void)context, (void)address, (void)record;
    return true;
}

static void use_records(void)
{
    static sc_pool pool;
    static sc_address_map map;
    require(sc_guard_enter());
    require_ok(sc_pool_free(&pool, sc_pool_allocate(&pool, 100)));
    sc_pool_destroy(&pool);
    require_ok(sc_address_map_add(&map, 16, NULL));
    require_ok(sc_address_map_get(&map, 16, NULL));
    require_ok(sc_address_map_find_or_add(&map, 16, &(void *){NULL}));
    require_ok(sc_address_map_find_at_or_below(&map, 1 << 20, NULL, NULL));
    require_ok(sc_address_map_for_each(&map, go_on, NULL));
    require_ok(sc_address_map_remove(&map, 16, NULL));
    require(sc_address_map_count(&map) == 0);
    sc_address_map_destroy(&map);
    require(sc_real_function("getpid") && !sc_real_function("nothing_has_this_name"));
    sc_guard_leave();
}

static void use_settings(void)
{
    static sc_log log;
    static sc_suppressions known;
    static const sc_option list[] = {SC_OPTION_LOG_PATH(&log)};
    static const sc_options options = SC_OPTIONS("NO_MALLOC_OPTIONS", list);
    sc_writer file;
    require_ok(sc_options_load(&options));
    require_ok(sc_options_parse(&options, "log_path=log", &out));
    require_ok(sc_print_options(sc_log_writer(&log), &options));
    require_ok(sc_writer_create(&file, "file", NULL));
    require_ok(sc_suppressions_load(&known, SOURCE_DIR "/tests/options/sample.supp", &out));
    require_ok(sc_suppressions_parse(&known, "own:use_settings", 16, &out));
    capture();
    require(sc_suppressions_match(&known, "own", "use_settings"));
    require(sc_suppressions_match_stack(&known, "own", &depot, captured));
    require_ok(sc_print_suppressions(&out, &known));
    sc_suppressions_destroy(&known);
}

static void use_profiles(void)
{
    static const sc_counter_type calls = {"calls", "count"};
    static const sc_profile_file file = {.path = "profile"};
    sc_stack_id top;
    capture();
    sc_profile_add(&depot, captured, 0, 1);
    require(sc_profile_top(&depot, 0, &top, 1) && sc_profile_get(&depot, top, 0));
    require_ok(sc_print_folded(&out, &depot, 0));
    require_ok(sc_print_top_functions(&out, &depot, 0, 5));
    require_ok(sc_print_pprof(&out, &depot, &calls, 1));
    require_ok(sc_profile_save(&file, &depot, &calls, 1, &out));
    sc_profile_clear(&depot);
    require_ok(sc_print_stack_within(&out, &depot, captured, 1000));

    static sc_heap_profile heap = SC_HEAP_PROFILE;
    sc_heap_block block = {10, sc_depot_capture(&heap.sites, 0),
                           sc_sampler_weigh(&(sc_sampler){0}, 10, 11), 0};
    sc_heap_expect_every_block(&heap);
    sc_heap_add(&heap, text, &block);
    require(sc_heap_remove(&heap, text, &block));
    sc_heap_restore(&heap, text, &block);
    require_ok(sc_heap_for_each(&heap, go_on, NULL));
    sc_heap_totals(&heap, (uint64_t[SC_HEAP_COUNTER_COUNT]){0});
    require(sc_heap_top(&heap, SC_HEAP_LIVE_BYTES, &top, 1) ==
            (sc_heap_get(&heap, block.site, SC_HEAP_LIVE_BYTES) > 0));
    require_ok(sc_print_heap_gaps(&out, &heap));
    require_ok(sc_heap_save(&file, &heap, &out));
    require(sc_dumps_start(&(sc_dumps){0}, capture) == SC_OK);
}

static bool pass_on(void *info, void *context)
{
    (void)info, (void)context;
    return false;
}

static void note_signal(int number)
{
    text[0] = (char)number;
}

static sc_stack_id take_sample(void *context)
{
    (void)context;
    return SC_STACK_NONE;
}

static void ignore_sample(sc_stack_id sample, int64_t periods)
{
    (void)sample, (void)periods;
}

static void use_shared_signals(void)
{
    struct sigaction earlier;
    require_ok(sc_signal_share(SIGBUS, pass_on));
    require(sc_internal_signal(SIGBUS, note_signal, false, signal) == SIG_DFL);
    require(sc_internal_sigaction(SIGBUS, NULL, &earlier) == 0);
    raise(SIGBUS);
    require(text[0] == SIGBUS);
    require_ok(sc_sampling_start(1000000, take_sample, ignore_sample));
    require(sc_sampling_get_gaps().threads_without_timer == 0);
    sc_sampling_pause();
    sc_sampling_resume();
    sc_sampling_keep_signal();
}

static void read_range(void *word, sc_range range)
{
    require(sc_read_memory(range.start, word, sizeof(uintptr_t)) == sizeof(uintptr_t));
}

static void read_root(void *word, sc_root_kind kind, sc_range range,
                      const sc_stopped_thread *thread)
{
    (void)kind, (void)thread;
    sc_visit_readable(range, read_range, word);
}

static void note_leak(void *word, uintptr_t address, const sc_block *block, bool is_direct)
{
    *(uintptr_t *)word = address + block->size + is_direct;
}

static void read_roots(void *word, const sc_world *world)
{
    require(world->threads[0].os_id == sc_os_thread_id());
    require_ok(sc_visit_roots(world, read_root, word));
    sc_address_map blocks = {.record_bytes = sizeof(sc_block)};
    require_ok(sc_address_map_add(&blocks, (uintptr_t)word, &(sc_block){.size = 8}));
    require_ok(sc_find_leaks(
        world, &(sc_leak_search){
                   .blocks = &blocks, .stacks = &depot, .visit = note_leak, .context = word}));
    sc_address_map_destroy(&blocks);
}

static bool stop_at_first(void *context, const sc_segment *segment)
{
    (void)context, (void)segment;
    return false;
}

static void print_crash(sc_end *end)
{
    static sc_registry threads;
    static sc_log errors = {.path = "crash"};
    sc_signal_description signal =
        sc_describe_signal(&(siginfo_t){.si_signo = SIGABRT}, end->context);
    require_ok(sc_print_signal(sc_log_fatal_writer(&errors), "tool", &signal, SC_THREAD_NONE));
    require_ok(sc_registry_refresh(&threads));
    require_ok(sc_print_all_threads(&out, &threads, &depot, end->context));
    capture();
    require_ok(sc_print_summary(&out, "tool", signal.kind, &depot, captured));
}

static void use_guarded_heap(void)
{
    static sc_guarded_heap heap = {.max_freed = 1};
    char *block = sc_guarded_allocate(&heap, 16, 1, (sc_heap_event){0});
    require(block && sc_guarded_may_hold(&heap, block) && sc_guarded_room(&heap) > 0);
    require(sc_guarded_find(&heap, block, &(sc_guarded_block){0}) && !sc_guarded_check(&heap).kind);
    require(!sc_guarded_free(&heap, block, (sc_heap_event){0}).kind);
    require(sc_guarded_explain_fault(&heap, block).kind);
}

static void use_host(void)
{
    use_guarded_heap();
    sc_array words = {0};
    require_ok(sc_stop_world(NULL, read_roots, sc_array_add(&words, sizeof(uintptr_t), 1)));
    sc_array_destroy(&words);
    require(sc_hook_capture(&depot) == SC_STACK_NONE);
    require(!*sc_allocator_name(sc_hook_allocator()));
    require_ok(sc_visit_modules(stop_at_first, NULL));
    may_allocate = true;
    require_ok(sc_at_end(print_crash));
    may_allocate = false;
}

/* Shows that the trap works, for allocations inside libc too. */
static void use_libc(void)
{
    require(strdup(text));
}

static void (*group)(void);

static void run_group(void)
{
    out = sc_writer_to_buffer(text, sizeof text);
    group();
}

static void run_in_handler(int number)
{
    (void)number;
    run_group();
}

static void run_in_destructor(void *value)
{
    (void)value;
    run_group();
}

enum context { MAIN_THREAD, NEW_THREAD, HANDLER, DESTRUCTOR, CONTEXT_COUNT };

static void *run_in(void *context)
{
    pthread_key_t key;
    switch ((uintptr_t)context) {
    case HANDLER:
        signal(SIGUSR1, run_in_handler); // NOLINT(bugprone-signal-handler)
        raise(SIGUSR1);
        break;
    case DESTRUCTOR:
        pthread_key_create(&key, run_in_destructor);
        may_allocate = true;
        pthread_setspecific(key, text);
        may_allocate = false;
        break;
    default:
        run_group();
    }
    return NULL;
}

static bool passes_in(uintptr_t context)
{
    pid_t child = fork();
    if (child == 0) {
        pthread_t thread;
        if (context == MAIN_THREAD)
            run_group();
        else
            require(!create_thread(&thread, NULL, run_in, (void *)context) &&
                    !pthread_join(thread, NULL));
        exit(0);
    }
    int status;
    return waitpid(child, &status, 0) == child && status == 0;
}

/* Leaves files in the working directory. With any argument it allocates on purpose. */
int main(int count, char **arguments)
{
    static void (*const groups[])(void) = {
        use_writers,        use_mutexes, use_stacks,   use_registry, use_symbols,        use_plugin,
        use_generated_code, use_records, use_settings, use_profiles, use_shared_signals, use_host};
    (void)arguments;
    /* glibc allocates for any key above 31, so those are all that a late comer could get. */
    for (pthread_key_t key = 0; key < 40;)
        pthread_key_create(&key, NULL);
    for (size_t i = 0; i < sizeof groups / sizeof *groups; i++) {
        group = count > 1 ? use_libc : groups[i];
        for (uintptr_t context = 0; context < CONTEXT_COUNT; context++)
            require(passes_in(context));
    }
    return 0;
}
