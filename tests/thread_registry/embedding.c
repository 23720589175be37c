/* The registry inside plugins and inside malloc. Each program checks itself. */
#include "support/child.h"

#include <criterion/criterion.h>

TestSuite(embedding, .timeout = 120);

static void assert_host_passes(const char *scenario)
{
    struct outcome run =
        run_command("cd " BUILD_DIR "/tests/programs && $EMULATOR ./registry_host %s", scenario);
    cr_assert(succeeded(run), "signal %d: %s", run.signal, run.errors);
}

Test(embedding, works_in_32_copies_on_old_and_new_threads)
{
    assert_host_passes("copies");
}

Test(embedding, never_reenters_a_malloc_hook)
{
    assert_host_passes("hook");
}

Test(embedding, can_be_unloaded_while_threads_that_used_it_live_on)
{
    assert_host_passes("unload");
}

Test(embedding, finds_stack_bounds_in_a_static_program)
{
    cr_assert(succeeded(run_command("$EMULATOR " BUILD_DIR "/tests/programs/registry_static")));
}
