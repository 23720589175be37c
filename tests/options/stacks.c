/* Suppressions against whole stacks. */
#include "support/child.h"
#include "support/failures.h"

#include <sancommon/report.h>
#include <sancommon/suppressions.h>
#include <sancommon/unwind.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <string.h>

#define OWN_FRAME __attribute__((noinline))

TestSuite(suppressed_stacks, .timeout = 120);

static sc_depot depot;
static sc_stack_id stack;

static bool is_suppressed_by(const char *line)
{
    sc_suppressions known = {0};
    cr_assert_eq(sc_suppressions_parse(&known, line, strlen(line), NULL), SC_OK);
    bool matched = sc_suppressions_match_stack(&known, "leak", &depot, stack);
    sc_suppressions_destroy(&known);
    return matched;
}

static OWN_FRAME void runtime_hook(void)
{
    stack = sc_depot_capture(&depot, 0);
}

static OWN_FRAME void users_function(void)
{
    runtime_hook();
}

Test(suppressed_stacks, match_by_function_file_or_module)
{
    users_function();
    cr_assert(is_suppressed_by("leak:^users_function$"));
    cr_assert(is_suppressed_by("leak:tests/options/stacks.c$"));
    cr_assert(is_suppressed_by("leak:tests/options/run$"));
    cr_assert_not(is_suppressed_by("race:users_function\nleak:other\nleak:<unknown module>"));
}

Test(suppressed_stacks, match_hidden_frames_however_reports_look)
{
    users_function();
    cr_assert(is_suppressed_by("leak:runtime_hook"));
    const char *prefixes[] = {"runtime_", NULL};
    sc_set_report_options(&(sc_report_options){.hidden_prefixes = prefixes});
    cr_assert(is_suppressed_by("leak:runtime_hook") && is_suppressed_by("leak:users_function"));
    sc_set_report_options(&(sc_report_options){.no_symbols = true});
    cr_assert(is_suppressed_by("leak:runtime_hook"));
}

Test(suppressed_stacks, take_an_address_in_no_module_for_an_unknown_module)
{
    stack = sc_depot_put(&depot, (uintptr_t[]){(uintptr_t)users_function + 1, 0x1234}, 2);
    cr_assert(is_suppressed_by("leak:<unknown module>"));
}

Test(suppressed_stacks, take_an_unloaded_plugin_for_itself_and_for_an_unknown_module)
{
    void *plugin = dlopen(BUILD_DIR "/tests/programs/report_plugin-alpha.so", RTLD_NOW);
    ((void (*)(void (*)(void)))dlsym(plugin, "alpha_entry"))(users_function);
    cr_assert_not(is_suppressed_by("leak:<unknown module>"));
    dlclose(plugin);
    cr_assert(is_suppressed_by("leak:<unknown module>") && is_suppressed_by("leak:alpha_entry"));
}

static OWN_FRAME void lambda(void) __asm__("_ZZ4growISt6vectorIiSaIiEEEvRT_ENKUlvE_clEv");

static void lambda(void)
{
    runtime_hook();
}

#define TEN_TIMES(text) text text text text text text text text text text
static OWN_FRAME void with_long_name(void) __asm__("_Z1f" TEN_TIMES(TEN_TIMES("yyy")) "1AIS_IiEE");

static void with_long_name(void)
{
    runtime_hook();
}

Test(suppressed_stacks, match_a_function_in_gnus_spelling_or_llvms)
{
    lambda();
    cr_assert(is_suppressed_by("leak:std::allocator<int> > >*::{lambda()#1}::operator()"));
    cr_assert(is_suppressed_by("leak:std::allocator<int>>>*::'lambda'()::operator()"));
    cr_assert_not(is_suppressed_by("leak:'lambda0'()"));
    with_long_name();
    cr_assert(is_suppressed_by("leak:^f(unsigned long long, *A<A<int>>)$"));
}

static void add_line(sc_suppressions *known, const char *line)
{
    cr_assert_eq(sc_suppressions_parse(known, line, strlen(line), NULL), SC_OK);
}

Test(suppressed_stacks, match_after_a_miss_once_the_kind_or_the_lines_differ)
{
    sc_suppressions known = {0};
    add_line(&known, "race:'lambda'()");
    lambda();
    for (int round = 0; round < 2; round++) {
        cr_assert_not(sc_suppressions_match_stack(&known, "leak", &depot, stack));
        cr_assert(sc_suppressions_match_stack(&known, "race", &depot, stack));
    }
    add_line(&known, "leak:^runtime_hook$");
    cr_assert(sc_suppressions_match_stack(&known, "leak", &depot, stack));
    sc_suppressions_destroy(&known);
}

Test(suppressed_stacks, match_a_function_after_a_miss_in_the_same_file)
{
    sc_suppressions known = {0};
    add_line(&known, "leak:^users_function$");
    lambda();
    cr_assert_not(sc_suppressions_match_stack(&known, "leak", &depot, stack));
    users_function();
    cr_assert(sc_suppressions_match_stack(&known, "leak", &depot, stack));
    sc_suppressions_destroy(&known);
}

Test(suppressed_stacks, match_after_a_miss_for_want_of_memory)
{
    const char *line = "leak:^f(unsigned long long, *A<A<int>>)$";
    sc_suppressions known = {0};
    add_line(&known, line);
    with_long_name();
    cr_assert(is_suppressed_by(line)); /* Its names are now cached, but for LLVM's spelling. */
    fail_from(OS_MAP, 0);
    bool matched = sc_suppressions_match_stack(&known, "leak", &depot, stack);
    cr_assert(stop_failing(OS_MAP) && !matched);
    cr_assert(sc_suppressions_match_stack(&known, "leak", &depot, stack));
    sc_suppressions_destroy(&known);
}
