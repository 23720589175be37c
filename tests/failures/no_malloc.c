/* No public call allocates, whatever the context and even as the first call. */
#include "support/child.h"

#include <criterion/criterion.h>

#define PROGRAM BUILD_DIR "/tests/programs/no_malloc"

TestSuite(no_malloc, .timeout = 120);

Test(no_malloc, holds_for_first_calls_on_any_thread_in_a_handler_and_in_a_destructor)
{
    struct outcome run = run_command("cd $(mktemp -d) && trap 'rm -r $PWD' EXIT && " PROGRAM);
    cr_assert(succeeded(run), "%s", run.errors);
}

Test(no_malloc, would_catch_an_allocation_inside_libc)
{
    struct outcome run = run_command(PROGRAM " allocate");
    cr_assert_not(succeeded(run));
    assert_contains(run.errors, "the library allocated");
}

/* A declaration starts its line. Typedefs, templates and inline functions have no symbol.
 * What serves the interposers' macros may call libc's allocator, and tests/host counts those calls.
 */
Test(no_malloc, is_checked_for_every_function_that_a_public_header_declares)
{
    struct outcome run = run_command(
        "called=$(nm -u " PROGRAM ".o); grep -h '^[a-zA-Z]' " SOURCE_DIR "/include/sancommon/*.h | "
        "grep -Ev '^(typedef|template|static)' | grep -o 'sc_[a-z_0-9]*(' | tr -d '(' | "
        "grep -v ^sc_internal_ | "
        "while read name; do "
        "echo \"$called\" | grep -qw $name && echo $name called || echo $name >&2; done");
    cr_assert_str_empty(run.errors, "tests/failures/programs/no_malloc.c never calls:\n%s",
                        run.errors);
    cr_assert_gt(count_of(run.output, " called\n"), 100);
}
