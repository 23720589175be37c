/* Stacks of real code: crashes, threads, constructors, plugins, and programs whose file changed. */
#include "printed.h"

#include <sancommon/jit.h>
#include <sancommon/unwind.h>

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CRASH PROGRAMS "report_crash"
#define RUN_CRASH "$EMULATOR " CRASH
/* Runs the commands that follow in a fresh folder that holds a copy of the program. */
#define WITH_COPY "d=$(mktemp -d) && trap 'rm -r $d' EXIT && cd $d && cp " CRASH " copy && "

TestSuite(real_stacks, .timeout = 120);

static const char *stack_of(const char *command)
{
    struct outcome run = run_command("%s", command);
    cr_assert(succeeded(run), "%s: %s", command, run.errors);
    return run.errors;
}

static void assert_frame_line(const char *stack, const char *function, const char *mark)
{
    char expected[64];
    struct outcome found = run_command(
        "grep -n 'line: %s ' " SOURCE_DIR "/tests/report/programs/report_crash.cpp", mark);
    snprintf(expected, sizeof expected, "report_crash.cpp:%ld:", strtol(found.output, NULL, 10));
    const char *line = strstr(stack, function), *place = line ? strstr(line, expected) : NULL;
    cr_assert(place && place < strchr(line, '\n'), "no %s at %s:\n%s", function, expected, stack);
}

Test(real_stacks, print_from_a_small_signal_stack_as_the_first_call_with_inlined_frames)
{
    const char *stack = stack_of(RUN_CRASH " inlined");
    cr_assert_eq(count_of(stack, "\n"), 3, "%s", stack);
    assert_frame_line(stack, " in inner_store", "inner");
    assert_frame_line(stack, " in outer_store", "outer");
    assert_frame_line(stack, " in main", "main");
}

Test(real_stacks, name_a_function_that_faults_on_its_first_instruction)
{
    cr_assert_str_eq(functions_in(stack_of(RUN_CRASH " first")), "faults_at_once main ");
    cr_assert_str_eq(functions_in(stack_of("PRINT_ARRAY=1 " RUN_CRASH " first")),
                     "faults_at_once main ");
}

/* Only its source tells that a static function is the library's, so without debug data it stays. */
Test(real_stacks, blame_the_caller_for_a_fault_inside_the_library)
{
    cr_assert_str_eq(functions_in(stack_of(RUN_CRASH " library")), "main ");
}

Test(real_stacks, hide_a_cpp_runtimes_frames_unless_asked)
{
    cr_assert_str_eq(functions_in(stack_of(RUN_CRASH " here")), "main ");
    const char *whole = stack_of("ALL_FRAMES=1 " RUN_CRASH " here");
    assert_contains(whole, "rt::capture<unsigned int>()");
    assert_contains(whole, "print_here");
    assert_contains(whole, " in _start ");
}

Test(real_stacks, end_at_a_threads_routine)
{
    cr_assert_str_eq(functions_in(stack_of(RUN_CRASH " thread")), "start_thread ");
}

Test(real_stacks, end_at_a_global_constructor)
{
    const char *stack = stack_of("PRINT_IN_CONSTRUCTOR=1 " RUN_CRASH " none");
    assert_contains(stack, "Global");
    assert_lacks(stack, "libc");
    assert_lacks(stack, "_start");
}

Test(real_stacks, need_no_helper_program)
{
    cr_assert_str_eq(
        functions_in(stack_of("env -i PATH= LD_LIBRARY_PATH=/none " RUN_CRASH " alone")), "main ");
}

Test(real_stacks, fall_back_to_symbols_and_then_to_module_and_offset)
{
    assert_contains(stack_of(WITH_COPY "strip -g copy && $EMULATOR ./copy inlined"),
                    " in outer_store (/");
    const char *stack = stack_of(WITH_COPY "strip copy && $EMULATOR ./copy inlined");
    cr_assert_str_eq(functions_in(stack), "? ? ");
    cr_assert_eq(count_of(stack, ") (BuildId: "), 2, "%s", stack);
    const char *offset = strrchr(stack, '+');
    struct outcome named =
        run_command("addr2line -fe " CRASH " %llx", strtoull(offset + 1, NULL, 16));
    assert_contains(named.output, "main\n");
}

Test(real_stacks, name_the_running_build_after_its_file_is_deleted_or_replaced)
{
    cr_assert_str_eq(functions_in(stack_of(WITH_COPY "$EMULATOR ./copy delete")), "main ");
    const char *stack =
        stack_of(WITH_COPY "cp " PROGRAMS "thread_tree other && $EMULATOR ./copy replace other");
    assert_contains(stack, "report_crash.cpp:");
    assert_lacks(stack, "thread_tree");
}

static sc_depot depot;
static sc_stack_id captured;

static void capture_caller(void)
{
    captured = sc_depot_capture(&depot, 1);
}

static sc_stack_id capture_in_plugin(const char *path, const char *entry_name)
{
    void *plugin = dlopen(path, RTLD_NOW);
    cr_assert_not_null(plugin);
    void (*entry)(void (*)(void)) = (void (*)(void (*)(void)))dlsym(plugin, entry_name);
    entry(capture_caller);
    dlclose(plugin);
    return captured;
}

Test(real_stacks, name_each_of_two_plugins_after_they_are_unloaded)
{
    sc_stack_id alpha = capture_in_plugin(PROGRAMS "report_plugin-alpha.so", "alpha_entry");
    sc_stack_id omega = capture_in_plugin(PROGRAMS "report_plugin-omega.so", "omega_entry");
    cr_assert_eq(sc_print_stack(fresh_writer(NULL), &depot, alpha), SC_OK);
    assert_contains(printed, " in alpha_entry ");
    assert_lacks(printed, "omega");
    sc_print_stack(fresh_writer(NULL), &depot, omega);
    assert_contains(printed, " in omega_entry ");
    sc_print_stack(fresh_writer(&(sc_report_options){.no_symbols = true}), &depot, alpha);
    assert_contains(printed, "/report_plugin-alpha.so+0x");
    assert_lacks(printed, " in ");
}

static uintptr_t plain_word;

static OWN_FRAME void note_caller(void)
{
    plain_word = (uintptr_t)__builtin_return_address(0);
}

static void *call_plugin(const char *path, const char *entry)
{
    void *plugin = dlopen(path, RTLD_NOW);
    cr_assert_not_null(plugin, "%s", dlerror());
    ((void (*)(void (*)(void)))dlsym(plugin, entry))(note_caller);
    return plugin;
}

Test(real_stacks, give_no_name_to_a_plain_word_whose_address_has_changed_hands)
{
    void *alpha = call_plugin(PROGRAMS "report_plugin-alpha.so", "alpha_entry");
    sc_stack_id plain = sc_depot_put(&depot, &plain_word, 1);
    sc_print_stack(fresh_writer(NULL), &depot, plain);
    assert_contains(printed, " in alpha_entry ");
    dlclose(alpha);
    call_plugin(PROGRAMS "report_plugin-omega.so", "omega_entry");
    cr_assert_eq(sc_depot_put(&depot, &plain_word, 1), plain, "The address was not reused.");

    sc_print_stack(fresh_writer(NULL), &depot, plain);
    assert_contains(printed, "  (<address reused by other code>)\n");
    sc_print_stack(fresh_writer(&(sc_report_options){.json = true}), &depot, plain);
    assert_contains(printed, "\"note\":\"address reused by other code\"");
    assert_lacks(printed, "omega");
    sc_print_pcs(fresh_writer(NULL), &plain_word, 1, false);
    assert_contains(printed, " in omega_entry ");

    /* The new name is cached by now, and a longer stack fetches its names all at once. */
    plain = sc_depot_put(&depot, (uintptr_t[]){plain_word, plain_word}, 2);
    sc_print_stack(fresh_writer(NULL), &depot, plain);
    assert_lacks(printed, "omega");
}

Test(real_stacks, prefer_announced_code_to_a_cached_name)
{
    note_caller();
    uintptr_t pcs[] = {plain_word, (uintptr_t)note_caller + 1, plain_word};
    sc_print_pcs(fresh_writer(NULL), pcs, 3, false);
    assert_contains(printed, " in note_caller ");

    sc_jit_code patch = {.start = (void *)(pcs[1] - 1), .size_bytes = 1, .name = "patch"};
    cr_assert_eq(sc_jit_announce(&patch), SC_OK);
    sc_print_pcs(fresh_writer(NULL), pcs, 3, false);
    assert_contains(printed, " in patch");
    assert_lacks(printed, "note_caller");
}
