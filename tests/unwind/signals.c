/* Stacks taken in signal handlers, after faults, and on other stacks than the thread's own. */
#include "stacks.h"
#include "support/raise.h"

#include <sancommon/mutex.h>

#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

TestSuite(signals, .timeout = 120);

enum { OTHER_STACK_BYTES = 256 << 10 };

static struct chain chain;
static struct stack from_context, from_handler;
static sc_depot depot;
static sc_stack_id context_id, handler_id;
static uintptr_t interrupted_pc;
static sigjmp_buf escape;

static void take_stacks(int signal, siginfo_t *info, void *ucontext)
{
    (void)info;
    interrupted_pc = (uintptr_t)CONTEXT_PC((ucontext_t *)ucontext);
    from_context.count = sc_unwind_context(ucontext, from_context.pcs, STACK_CAPACITY);
    take_stack(&from_handler);
    context_id = sc_depot_capture_context(&depot, ucontext);
    handler_id = sc_depot_capture(&depot, 0);
    if (signal != SIGUSR1)
        siglongjmp(escape, 1);
}

static void raise_signal(struct chain *unused)
{
    (void)unused;
    raise_under_tables(SIGUSR1);
}

static void assert_stacks_pass_the_signal(void)
{
    cr_assert_eq(from_context.pcs[0], interrupted_pc);
    cr_assert(has_whole_chain(&from_context, &chain));
    cr_assert(has_whole_chain(&from_handler, &chain));
}

static void *map_stack(void)
{
    return mmap(NULL, OTHER_STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
                0);
}

static void use_signal_stack(void *stack)
{
    cr_assert_eq(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = OTHER_STACK_BYTES}, NULL), 0);
}

Test(signals, makes_its_first_call_in_a_handler_under_a_checked_mutex)
{
    static const sc_lock_type types[] = {{.name = "leaf", .flags = SC_LOCK_LEAF}};
    static sc_lock_table table = SC_LOCK_TABLE(types);
    static sc_mutex mutex = SC_MUTEX(&table, 0);
    handle_signal(SIGUSR1, take_stacks, 0);
    sc_mutex_lock(&mutex);
    run_each_shape(&chain, raise_signal);
    sc_mutex_unlock(&mutex);
    assert_stacks_pass_the_signal();
}

static void trap(struct chain *unused)
{
    (void)unused;
    __builtin_trap();
}

Test(signals, marks_only_the_interrupted_pc_and_the_trampoline_as_exact)
{
    handle_signal(SIGILL, take_stacks, 0);
    handle_signal(SIGTRAP, take_stacks, 0);
    if (!sigsetjmp(escape, 1))
        run_each_shape(&chain, trap);
    assert_stacks_pass_the_signal();
    for (size_t i = 0; i < from_context.count; i++)
        cr_assert_eq(sc_depot_is_exact(&depot, context_id, i), i == 0);
    size_t interrupted = index_of(&from_handler, interrupted_pc);
    cr_assert_eq(from_handler.count, interrupted + from_context.count);
    for (size_t i = 0; i < from_handler.count; i++)
        cr_assert_eq(sc_depot_is_exact(&depot, handler_id, i),
                     i == interrupted || i == interrupted - 1);
}

static void *raise_on_signal_stack(void *stack)
{
    use_signal_stack(stack);
    run_each_shape(&chain, raise_signal);
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    return NULL;
}

Test(signals, leaves_a_signal_stack_that_is_below_within_or_above_the_threads)
{
    char within[OTHER_STACK_BYTES];
    handle_signal(SIGUSR1, take_stacks, SA_ONSTACK);
    raise_on_signal_stack(map_stack());
    assert_stacks_pass_the_signal();
    raise_on_signal_stack(within);
    assert_stacks_pass_the_signal();
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, raise_on_signal_stack, within), 0);
    pthread_join(thread, NULL);
    assert_stacks_pass_the_signal();
}

static void (*volatile bad_function)(void);
static uintptr_t bad_callers_return;

__attribute__((no_sanitize("undefined"))) static void call_bad_function(struct chain *unused)
{
    (void)unused;
    bad_callers_return = RETURN_ADDRESS();
    bad_function();
    KEEP_FRAME();
}

Test(signals, shows_the_caller_of_a_bad_pointer)
{
    static char data[16];
    uintptr_t targets[] = {0, 0x1234, (uintptr_t)data, (uintptr_t)map_stack(), (uintptr_t)targets};
    handle_signal(SIGSEGV, take_stacks, 0);
    for (volatile size_t i = 0; i < sizeof targets / sizeof *targets; i++) {
        bad_function = (void (*)(void))targets[i];
        if (!sigsetjmp(escape, 1))
            run_each_shape(&chain, call_bad_function);
        assert_stacks_pass_the_signal();
        cr_assert_eq(from_context.pcs[0], targets[i]);
        cr_assert_eq(from_context.pcs[2], bad_callers_return);
    }
}

static uintptr_t recursive_return;

static NOINLINE void recurse(volatile const bool *goes_on)
{
    volatile char frame[100];
    frame[0] = 0;
    recursive_return = RETURN_ADDRESS();
    if (*goes_on)
        recurse(goes_on);
    frame[1] = frame[0];
}

static void *overflow(void *unused)
{
    use_signal_stack(map_stack());
    if (!sigsetjmp(escape, 1))
        recurse(&(bool){true});
    sigaltstack(&(stack_t){.ss_flags = SS_DISABLE}, NULL);
    return unused;
}

Test(signals, unwinds_after_a_stack_overflow)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20);
    handle_signal(SIGSEGV, take_stacks, SA_ONSTACK);
    cr_assert_eq(pthread_create(&thread, &attributes, overflow, NULL), 0);
    pthread_join(thread, NULL);
    cr_assert_eq(from_context.count, STACK_CAPACITY);
    /* A sanitizer's own frames may come first. */
    for (size_t i = 8; i < STACK_CAPACITY; i++)
        cr_assert_eq(from_context.pcs[i], recursive_return);
    cr_assert(sc_depot_is_cut(&depot, context_id));
    cr_assert_eq(from_handler.pcs[STACK_CAPACITY - 1], recursive_return);
}

/* musl has no makecontext. */
#ifdef __GLIBC__
static uintptr_t fiber_return;

static void take_on_fiber(struct chain *unused)
{
    (void)unused;
    handler_id = sc_depot_capture(&depot, 0);
    KEEP_FRAME();
}

static void fiber_main(void)
{
    fiber_return = RETURN_ADDRESS();
    run_each_shape(&chain, take_on_fiber);
    from_context.count = sc_unwind_frame_pointers(from_context.pcs, STACK_CAPACITY);
}

Test(signals, ends_at_the_start_of_a_fiber_whatever_its_frame_pointer)
{
    char *unmapped = map_stack();
    void *stack = map_stack();
    munmap(unmapped, OTHER_STACK_BYTES);
    uintptr_t frame_pointers[] = {(uintptr_t)unmapped, (uintptr_t)__builtin_frame_address(0), 0};
    for (volatile size_t i = 0; i < 3; i++) {
        static ucontext_t home, fiber;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = stack, .ss_size = OTHER_STACK_BYTES};
        fiber.uc_link = &home;
        makecontext(&fiber, fiber_main, 0);
        CONTEXT_FP(&fiber) = (__typeof__(CONTEXT_FP(&fiber)))frame_pointers[i];
        swapcontext(&home, &fiber);
        read_stack(&from_handler, &depot, handler_id);
        cr_assert(has_whole_chain(&from_handler, &chain));
        cr_assert_eq(from_handler.pcs[from_handler.count - 1], fiber_return);
        cr_assert_leq(from_context.count, 2);
    }
}
#endif
