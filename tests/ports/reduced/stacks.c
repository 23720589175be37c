/* Stacks and names on a port with frame pointers and dladdr only. */
#include "support/child.h"

#include <sancommon/report.h>
#include <sancommon/thread_wrapper.h>
#include <sancommon/unwind.h>

#include <criterion/criterion.h>
#include <signal.h>

TestSuite(stacks, .timeout = 120);

#define NAMED __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("")

static sc_depot depot;
static sc_registry threads;
static sc_stack_id captured;
static uintptr_t pcs[64], inner_return;
static char printed[1 << 16];

void take_stacks(int signal);
void call_from_cpp(void) __asm__("_ZN3app4Pool5startEv");
void start_pool(void);

NAMED void take_stacks(int signal)
{
    (void)signal;
    inner_return = (uintptr_t)__builtin_return_address(0);
    sc_unwind(pcs, sizeof pcs / sizeof *pcs);
    captured = sc_depot_capture(&depot, 0);
    KEEP_FRAME();
}

NAMED void call_from_cpp(void)
{
    take_stacks(0);
    KEEP_FRAME();
}

Test(stacks, start_in_the_caller_and_print_with_demangled_names)
{
    call_from_cpp();
    cr_assert_eq(pcs[1], inner_return);
    sc_writer writer = sc_writer_to_buffer(printed, sizeof printed);
    cr_assert_eq(sc_print_stack(&writer, &depot, captured), SC_OK);
    const char *second = strstr(printed, "    #1 "), *name = strstr(printed, " in take_stacks (");
    cr_assert(name && name < second, "%s", printed);
    assert_contains(second, " in app::Pool::start() (");
    assert_contains(printed, "/run+0x");
    cr_assert_eq(sc_depot_capture(&depot, SIZE_MAX), SC_STACK_NONE);
}

static void *capture_in_thread(void *unused)
{
    call_from_cpp();
    KEEP_FRAME();
    return unused;
}

Test(stacks, are_whole_only_if_the_chain_reaches_the_start)
{
    pthread_t thread;
    cr_assert_eq(pthread_create(&thread, NULL, capture_in_thread, NULL), 0);
    pthread_join(thread, NULL);
    cr_assert(captured && !sc_depot_is_cut(&depot, captured));
    call_from_cpp();
    cr_assert(captured && !sc_depot_is_cut(&depot, captured));

    volatile uintptr_t *record = __builtin_frame_address(0);
    uintptr_t link = *record;
    *record = 1;
    call_from_cpp();
    *record = link;
    cr_assert(sc_depot_is_cut(&depot, captured));
}

Test(stacks, get_one_id_from_a_shadow_stack_and_from_pushes)
{
    const uintptr_t shadow[] = {0x1000, 0x2000};
    sc_stack_id outer = sc_depot_push(&depot, SC_STACK_NONE, shadow[1]);
    cr_assert_neq(outer, SC_STACK_NONE);
    cr_assert_eq(sc_depot_push(&depot, outer, shadow[0]), sc_depot_put_code(&depot, shadow, 2));
}

Test(stacks, mark_either_signal_trampoline_as_exact)
{
    for (int flags = 0; flags <= SA_SIGINFO; flags += SA_SIGINFO) {
        sigaction(SIGUSR1, &(struct sigaction){.sa_handler = take_stacks, .sa_flags = flags}, NULL);
        raise(SIGUSR1);
        cr_assert_eq(pcs[1], inner_return);
        cr_assert(sc_depot_is_exact(&depot, captured, 1));
    }
}

static void *do_nothing(void *unused)
{
    return unused;
}

NAMED void start_pool(void)
{
    sc_thread_spec spec = {.stack = sc_depot_capture(&depot, 0), .name = "worker"};
    pthread_t thread;
    cr_assert_eq(
        sc_registry_create_thread(&threads, &spec, pthread_create, &thread, NULL, do_nothing, NULL),
        0);
    pthread_join(thread, NULL);
}

Test(stacks, show_in_a_thread_history)
{
    start_pool();
    sc_writer writer = sc_writer_to_buffer(printed, sizeof printed);
    cr_assert_eq(sc_print_thread_history(&writer, &threads, &depot), SC_OK);
    assert_contains(printed, "(worker) was created by T0/");
    assert_contains(printed, " in start_pool (");
}
