/* A stack is whole whatever the OS refuses, since only caches and names need its help. */
#include "support/failures.h"
#include "stacks.h"
#include "support/child.h"
#include "unwind/programs/unwind_plugin.h"

#include <sancommon/process.h>

#include <unistd.h>

TestSuite(failures, .timeout = 120);

enum { NOTHING_FAILED = 3 };

static enum os_call failing_call;
static unsigned successes;
static void (*start_failing)(enum os_call, unsigned);

static void check_stack(struct chain *chain)
{
    static sc_depot depot;
    static struct stack taken;
    take_stack(&taken);
    if (!has_whole_chain(&taken, chain))
        abort();
    read_stack(&taken, &depot, sc_depot_capture(&depot, 0));
    if (taken.count > 0 ? !has_whole_chain(&taken, chain) : failing_call != OS_MAP)
        abort();
}

static uintptr_t check_in_plugin(uintptr_t return_address)
{
    static struct chain chain;
    uintptr_t pcs[3];
    run_each_shape(&chain, check_stack);
    return sc_unwind(pcs, 3) == 3 && pcs[2] == return_address;
}

static void unwind_while_failing(void)
{
    struct plugin plugin = load_plugin(PLUGIN_PATH("small_no_id"));
    start_failing(failing_call, successes);
    bool is_right = plugin.call(check_in_plugin);
    bool has_failed = stop_failing(failing_call);
    is_right &= plugin.call(check_in_plugin);
    size_t mapped_bytes = sc_mapped_bytes();
    is_right &= plugin.call(check_in_plugin) && sc_mapped_bytes() < mapped_bytes + (64 << 10);
    _exit(!is_right ? 1 : has_failed ? 0 : NOTHING_FAILED);
}

static void fail_each_in_turn(enum os_call call)
{
    failing_call = call;
    for (successes = 0;; successes++) {
        start_failing = fail_once;
        struct outcome once = run_in_child(unwind_while_failing);
        if (once.exit_code == NOTHING_FAILED)
            break;
        start_failing = fail_from;
        cr_assert(succeeded(once), "call %u: %s", successes, once.errors);
        /* The list of mappings, and so the number of reads, differs from child to child. */
        struct outcome from = run_in_child(unwind_while_failing);
        cr_assert(succeeded(from) || from.exit_code == NOTHING_FAILED, "from call %u", successes);
    }
    cr_assert_gt(successes, 0);
}

Test(failures, unwinds_when_each_mapping_fails)
{
    fail_each_in_turn(OS_MAP);
}

Test(failures, unwinds_when_each_open_fails)
{
    fail_each_in_turn(OS_OPEN);
}

Test(failures, unwinds_when_each_read_fails)
{
    fail_each_in_turn(OS_READ);
}
