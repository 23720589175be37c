/* Whole programs: one that names its own crash, and examples/symbolize. */
#include "support/child.h"
#include "symbolize/plugins.h"

#include <criterion/criterion.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

TestSuite(programs, .timeout = 120);

#define SELF BUILD_DIR "/tests/programs/symbols_self-"
#define SELF_SOURCE SOURCE_DIR "/tests/symbolize/programs/symbols_self.c"
#define SYMBOLIZE BUILD_DIR "/examples/symbolize"

static void assert_frame(const char *stack, const char *function, const char *mark)
{
    char pattern[200];
    snprintf(pattern, sizeof pattern, "symbols_self.c:%u:", line_with(SELF_SOURCE, mark));
    const char *frame = strstr(stack, function), *place = strstr(stack, pattern);
    cr_assert(frame && place > frame && place < strchr(frame, '\n'), "%s", stack);
}

static void assert_inlined_fault(struct outcome run)
{
    cr_assert(succeeded(run), "signal %d: %s", run.signal, run.errors);
    assert_frame(run.output, " in inlined_store ", "/* STORE */");
    assert_frame(run.output, " in void crash::site<std::vector<int, std::allocator<int> > >(",
                 "/* CALL */");
    assert_contains(run.output, " in main ");
}

Test(programs, names_a_fault_in_inlined_code_on_a_small_alternate_stack)
{
    assert_inlined_fault(run_command(SELF "sha1 inlined"));
}

Test(programs, names_a_fault_on_the_first_instruction)
{
    struct outcome run = run_command(SELF "sha1 first");
    const char *name = strstr(run.output, " in fault_at_once ");
    cr_assert(name && name < strchr(run.output, '\n'), "%s", run.output);
}

Test(programs, needs_no_path_no_library_and_no_other_process)
{
    assert_inlined_fault(run_command("PATH= LD_LIBRARY_PATH=/missing " SELF "sha1 confined"));
}

Test(programs, needs_neither_statx_nor_fstat)
{
    assert_inlined_fault(run_command(SELF "sha1 no-statx"));
    assert_inlined_fault(run_command(SELF "none no-statx"));
}

Test(programs, names_exported_functions_when_no_file_can_be_reached)
{
    enter_scratch_folder();
    struct outcome run = run_command(SELF "none no-files");
    cr_assert(succeeded(run), "signal %d: %s", run.signal, run.errors);
    assert_contains(run.output, " in void crash::site<");
    assert_contains(run.output, " in main (");
}

Test(programs, prints_module_and_offset_when_stripped)
{
    enter_scratch_folder();
    shell("strip " SELF "sha1 -o stripped");
    struct outcome run = run_command("PATH= ./stripped confined");
    cr_assert_geq(count_of(run.output, "/stripped+0x"), 2, "%s", run.output);
    assert_contains(run.output, "(BuildId: ");
}

Test(programs, names_the_running_build_after_it_is_deleted_or_replaced)
{
    static const char *const builds[] = {SELF "sha1", SELF "none"};
    enter_scratch_folder();
    for (size_t i = 0; i < 2; i++) {
        assert_inlined_fault(run_command("cp %s app && ./app inlined 'rm app'", builds[i]));
        assert_inlined_fault(
            run_command("cp %s app && ./app inlined 'rm app && cp " SYMBOLIZE " app'", builds[i]));
    }
}

Test(programs, example_prints_two_lines_a_frame_and_a_blank_line)
{
    uint64_t offset = offset_of_call(PLUGINS "dwarf5.so");
    struct outcome run =
        run_command("printf '\\357\\273\\2770x%" PRIx64 "\\n0\\nnonsense\\n %" PRIx64
                    "\\r\\n' | " SYMBOLIZE " " PLUGINS "dwarf5.so",
                    offset, offset);
    char *chain, *expected;
    cr_assert_gt(asprintf(&chain, "inner\n%s:%u:25\nmiddle\n%s:%u:20\nouter\n%s:%u:12\n\n",
                          PLUGIN_SOURCE, line_with(PLUGIN_SOURCE, "/* INNER */"), PLUGIN_SOURCE,
                          line_with(PLUGIN_SOURCE, "/* MIDDLE */"), PLUGIN_SOURCE,
                          line_with(PLUGIN_SOURCE, "/* OUTER */")),
                 0);
    cr_assert_gt(asprintf(&expected, "%s??\n??:0:0\n\n??\n??:0:0\n\n%s", chain, chain), 0);
    cr_assert(succeeded(run));
    cr_assert_str_eq(run.output, expected);
    free(chain);
    free(expected);
}

Test(programs, example_escapes_control_bytes_in_names)
{
    enter_scratch_folder();
    shell("objcopy --redefine-sym 'outer=a\nb\033' " PLUGINS "nodebug.so lib.so");
    struct outcome run = run_command("echo %" PRIx64 " | " SYMBOLIZE " lib.so",
                                     offset_of_call(PLUGINS "nodebug.so"));
    cr_assert_str_eq(run.output, "a\\x0ab\\x1b\n??:0:0\n\n");
}

Test(programs, example_says_what_is_wrong_with_its_arguments)
{
    struct outcome run = run_command(SYMBOLIZE);
    cr_assert_eq(run.exit_code, 2);
    assert_contains(run.errors, "usage");
    run = run_command(SYMBOLIZE " /missing");
    cr_assert_eq(run.exit_code, 1);
    assert_contains(run.errors, "/missing");
    assert_contains(run_command(SYMBOLIZE " /").errors, "not a regular file");
    assert_contains(run_command(SYMBOLIZE " " SELF_SOURCE).errors, "not a 64-bit");
    assert_contains(run_command(SYMBOLIZE " " PLUGINS "mixed.so.o").errors, "until it is linked");
}

static const char *name_of_symbol_like(const char *pattern)
{
    return run_command("nm lib.so | awk '/%s/ { print \"0x\" $1 }' | " SYMBOLIZE " lib.so", pattern)
        .output;
}

/* gcc 12 numbers the parts of these names in one way, and later compilers in another. One of the
 * two names fits both numberings. */
Test(programs, reads_a_name_as_its_compiler_meant_it_or_leaves_it_mangled)
{
    enter_scratch_folder();
    shell("echo 'struct P; inline auto lam = [](P *) {}; template <class T> struct A {"
          "A(T t) { f(t), g(0); } void f(T) {} void g(P *) {} }; A a(lam);' |"
          "g++ -g -std=c++17 -x c++ -fPIC -shared -nostdlib - -o lib.so &&"
          "objcopy --remove-section .comment lib.so");
    const char *f = "A<lam::{lambda(P*)#1}>::f(lam::{lambda(P*)#1})",
               *g = "A<lam::{lambda(P*)#1}>::g(P*)";
    assert_contains(name_of_symbol_like("1fE"), f);
    assert_contains(name_of_symbol_like("1gE"), g);
    shell("strip -g lib.so");
    const char *name = name_of_symbol_like("1fE");
    cr_assert(strstr(name, f) || strstr(name, "_ZN1A"), "%s", name);
    name = name_of_symbol_like("1gE");
    cr_assert(strstr(name, g) || strstr(name, "_ZN1A"), "%s", name);
}
