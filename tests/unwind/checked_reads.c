/* Reads of memory that may not be mapped, and walks in a sandbox. */
#include "base/checked_read.h"
#include "platform/os.h"
#include "stacks.h"
#include "support/child.h"
#include "support/failures.h"
#include "support/raise.h"
#include "support/seccomp.h"
#include "unwind/programs/unwind_plugin.h"

#include <errno.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

TestSuite(checked_reads, .timeout = 120);

enum { LARGEST_PAGE_BYTES = 64 << 10 };

/* Returns the end of readable memory, whose last byte is 'x'. */
static uintptr_t map_up_to_guard(void)
{
    char *pages = mmap(NULL, 2 * LARGEST_PAGE_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    cr_assert_eq(mprotect(pages, LARGEST_PAGE_BYTES, PROT_READ | PROT_WRITE), 0);
    pages[LARGEST_PAGE_BYTES - 1] = 'x';
    return (uintptr_t)pages + LARGEST_PAGE_BYTES;
}

Test(checked_reads, stop_at_an_unreadable_page)
{
    uintptr_t end = map_up_to_guard();
    char bytes[4];
    cr_assert(sci_read_checked(end - 3, bytes, 4) == 3 && bytes[2] == 'x');
    cr_assert_eq(sci_read_checked(0, bytes, 1), 0);
    cr_assert_eq(sci_read_checked(UINTPTR_MAX, bytes, 4), 0);

    struct sci_span known = {0};
    cr_assert(sci_can_read(&known, end - SCI_PAGE_BYTES - 1, SCI_PAGE_BYTES + 1));
    cr_assert(known.start == end - 2 * SCI_PAGE_BYTES && known.end == end);
    cr_assert_not(sci_can_read(&known, end - 3, 4));
    cr_assert_not(sci_can_read(&known, end - 3, SIZE_MAX));
}

Test(checked_reads, stop_there_through_the_kernel_too_with_or_without_a_descriptor)
{
    uintptr_t end = map_up_to_guard();
    for (unsigned round = 0; round < 2; round++) {
        char bytes[4] = "";
        cr_assert(sci_os_read_memory(end - 3, bytes, 3) && bytes[2] == 'x');
        cr_assert_not(sci_os_read_memory(end - 3, bytes, 4));
        cr_assert_not(sci_os_read_memory(0, bytes, 1));
        cr_assert_not(sci_os_read_memory(UINTPTR_MAX, bytes, 1));
        fail_from(OS_OPEN, 0);
    }
    stop_failing(OS_OPEN);
}

static sc_depot depot;
static struct chain chain;
static struct stack taken;
static _Alignas(16) char other_stack[256 << 10];

static void exit_unless_whole(struct chain *unused)
{
    (void)unused;
    sc_stack_id id = sc_depot_capture(&depot, 0);
    read_stack(&taken, &depot, id);
    if (!has_whole_chain(&taken, &chain) || !sc_depot_capture_frame_pointers(&depot, 0))
        _exit(1);
}

static void check_in_handler(int signal, siginfo_t *info, void *ucontext)
{
    (void)signal, (void)info;
    exit_unless_whole(NULL);
    _exit(sc_depot_capture_context(&depot, ucontext) == SC_STACK_NONE);
}

static void raise_signal(struct chain *unused)
{
    (void)unused;
    raise_under_tables(SIGUSR1);
}

static uintptr_t raise_in_sandbox(uintptr_t unused)
{
    /* Those that docs/unwinding.md lists, and this test's own two. */
    static const uint32_t allowed[] = {
#ifndef __GLIBC__
        SYS_mremap,
#endif
        SYS_rt_sigprocmask, SYS_mmap,         SYS_munmap,     SYS_gettid,    SYS_getpid,
        SYS_getrlimit,      SYS_tkill,        SYS_newfstatat, SYS_prlimit64, SYS_openat,
        SYS_pread64,        SYS_fstat,        SYS_readlinkat, SYS_close,     SYS_tgkill,
        SYS_exit_group,     SYS_clock_gettime};
    if (!filter_system_calls(allowed, SCI_COUNT(allowed), SECCOMP_RET_ALLOW,
                             SECCOMP_RET_KILL_PROCESS))
        _exit(2);
    run_each_shape(&chain, raise_signal);
    return unused;
}

static void walk_in_sandbox(void)
{
    sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof other_stack}, NULL);
    handle_signal(SIGUSR1, check_in_handler, SA_ONSTACK);
    load_plugin(PLUGIN_PATH("small_no_id")).call(raise_in_sandbox);
    _exit(3);
}

Test(checked_reads, let_a_first_walk_make_only_the_documented_system_calls)
{
    struct outcome child = run_in_child(walk_in_sandbox);
    cr_assert(succeeded(child), "signal %d, status %d", child.signal, child.exit_code);
}

#ifdef __GLIBC__
static void walk_twice_on_fiber(void)
{
    chain = (struct chain){.length = 6, .at_end = exit_unless_whole};
    for (volatile unsigned round = 0; round < 4; round++) {
        /* Each large frame crosses a page. The two chains in turn keep the memo from helping. */
        chain.shapes[0] = round % 2 ? SHAPE_PLAIN : SHAPE_PLAIN_TWIN;
        chain.shapes[1] = chain.shapes[3] = chain.shapes[4] = SHAPE_LARGE;
        if (round == 2 && !filter_system_calls(&(uint32_t){SYS_rt_sigprocmask}, 1,
                                               SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW))
            _exit(2);
        run_chain(&chain);
    }
    _exit(0);
}

static void start_fiber(void)
{
    run_on_fiber(walk_twice_on_fiber, other_stack, sizeof other_stack);
}

Test(checked_reads, need_no_probe_on_a_fiber_that_was_walked_before)
{
    cr_assert(succeeded(run_in_child(start_fiber)));
}
#endif
