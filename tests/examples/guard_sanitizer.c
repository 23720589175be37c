/* The guard sanitizer, on planted bugs and on correct programs. */
#include "examples/preload.h"

#include <criterion/criterion.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

TestSuite(guard_sanitizer, .timeout = 120);

static const char *report;

static void assert_line(const char *heading, const char *marker)
{
    assert_contains(section_of(report, heading), marked_line("heap_bugs", marker));
}

static void find_bug(const char *options, const char *command, const char *error,
                     const char *offset)
{
    struct outcome run = run_preloaded("guard_sanitizer", options, command);
    cr_assert(run.exited && run.exit_code == 1, "%s", run.errors);
    report = run.errors;
    assert_contains(section_of(report, "ERROR: guard_sanitizer: "), error);
    assert_contains(report, offset);
    assert_line("allocated by thread T1 here:", "allocation");
    assert_line("Thread T4/", "supervision");
    assert_line("Thread T3/", "creation");
    assert_line("Thread T1/", "creation");
}

Test(guard_sanitizer, names_the_three_lines_of_a_use_after_free)
{
    find_bug("", "heap_bugs use-after-free", "heap-use-after-free", "offset 5 in a 32-byte block");
    assert_line("accessed by thread T4 here:\n    #0", "stale read");
    assert_line("freed by thread T2 here:", "first free");
    assert_line("Thread T2/", "creation");
}

Test(guard_sanitizer, names_them_in_a_program_that_has_no_descriptor_left)
{
    find_bug("", "heap_bugs use-after-free no_descriptors", "heap-use-after-free", "offset 5 ");
}

Test(guard_sanitizer, counts_realloc_as_a_free)
{
    find_bug("", "heap_bugs use-after-realloc", "heap-use-after-free", "offset 5 ");
    assert_line("freed by thread T2 here:", "move");
}

Test(guard_sanitizer, names_both_frees_of_a_double_free)
{
    find_bug("", "heap_bugs double-free", "double-free", "offset 0 ");
    assert_line("freed again by thread T4 here:", "last free");
    assert_line("freed by thread T2 here:", "first free");
}

Test(guard_sanitizer, stops_at_a_write_past_either_end)
{
    find_bug("", "heap_bugs overflow", "heap-buffer-overflow", "offset 32 in a 32-byte block");
    assert_line("accessed by thread T4 here:", "write past the end");
    find_bug("underflow=1", "heap_bugs underflow", "heap-buffer-overflow", "offset -1 ");
    assert_line("accessed by thread T4 here:", "write before the start");
}

Test(guard_sanitizer, finds_a_write_to_the_padding_at_the_free)
{
    find_bug("", "heap_bugs padding", "heap-buffer-overflow", "offset 10 in a 10-byte block");
    assert_line("found when freed by thread T4 here:", "last free");
    find_bug("", "heap_bugs underflow", "heap-buffer-overflow", "offset -1 ");
}

Test(guard_sanitizer, finds_a_write_to_the_padding_of_an_unfreed_block_at_any_end)
{
    const char *ends[] = {"heap_bugs unfreed", "heap_bugs unfreed exec", "heap_bugs unfreed kill"};
    for (size_t i = 0; i < 3; i++) {
        struct outcome run = run_preloaded("guard_sanitizer", "", ends[i]);
        cr_assert(run.exited && run.exit_code == 1, "%s", ends[i]);
        assert_contains(run.errors, "offset 10 in a 10-byte block\n\nfound at exit by thread T0");
    }
    cr_assert(succeeded(run_preloaded("guard_sanitizer", "", "heap_bugs none exec")));
    cr_assert_eq(run_preloaded("guard_sanitizer", "", "heap_bugs none kill").signal, SIGTERM);
}

Test(guard_sanitizer, guards_blocks_of_any_alignment)
{
    const char *commands[] = {"heap_bugs memalign", "heap_bugs aligned_alloc"};
    for (size_t i = 0; i < 2; i++)
        assert_contains(run_preloaded("guard_sanitizer", "", commands[i]).errors,
                        "offset 8192 in a 8192-byte block");
}

Test(guard_sanitizer, stops_copying_a_large_block_that_grows_in_small_steps)
{
    struct outcome run = run_preloaded("guard_sanitizer", "", "heap_bugs creep");
    cr_assert(succeeded(run), "%s", run.errors);
    cr_assert_eq(number_after(run.output, "moves: "), 65536 / 2048 - 1);
    assert_contains(section_of(run.errors, "incomplete: "), "realloc");
    assert_contains(run_preloaded("guard_sanitizer", "", "heap_bugs double").errors,
                    "offset 1048576 in a 1048576-byte block");
}

Test(guard_sanitizer, keeps_room_when_one_stack_hoards_blocks)
{
    find_bug("", "heap_bugs hoard", "heap-buffer-overflow", "offset 32 in a 32-byte block");
    cr_assert_eq(count_of(report, "incomplete: "), 1);
    assert_contains(report, "max_live");
    find_bug("warn=0", "heap_bugs hoard", "heap-buffer-overflow", "offset 32 ");
    assert_lacks(report, "incomplete: ");
}

Test(guard_sanitizer, stays_silent_without_a_bug)
{
    struct outcome run = run_preloaded("guard_sanitizer", "", "heap_bugs");
    cr_assert(succeeded(run));
    cr_assert_str_empty(run.errors);
}

Test(guard_sanitizer, serves_the_whole_malloc_family_to_threads_and_children)
{
    const char *settings[] = {"", "max_freed=1:underflow=1", "one_in=3:max_live=5:warn=0"};
    for (size_t i = 0; i < 3; i++)
        cr_assert_str_empty(run_workload("guard_sanitizer", settings[i], "heap_workload fork"));
}

Test(guard_sanitizer, starts_the_real_allocator_before_there_is_a_second_thread)
{
    struct outcome run =
        run_command("exec env LD_PRELOAD=" RUNTIMES "/guard_sanitizer.so:%s/lazy_allocator.so "
                    "%s/heap_workload threads 1",
                    BUILD_DIR "/tests/programs", BUILD_DIR "/tests/programs");
    cr_assert(run.exited && run.exit_code == 3, "signal %d: %s", run.signal, run.errors);
}

Test(guard_sanitizer, leaves_other_faults_to_the_program)
{
    cr_assert_eq(run_preloaded("guard_sanitizer", "", "heap_bugs wild").signal, SIGSEGV);
    cr_assert_eq(run_preloaded("guard_sanitizer", "", "heap_bugs raise").signal, SIGSEGV);
}

Test(guard_sanitizer, reports_a_free_of_the_middle_of_a_block)
{
    find_bug("", "heap_bugs bad-free", "bad-free", "offset 16 in a 32-byte block");
    assert_line("found when freed by thread T4 here:", "last free");
}

static const char *run_habit(const char *options, const char *command)
{
    return run_workload("guard_sanitizer", options, command);
}

static void assert_still_finds_bug(const char *habit)
{
    char command[64];
    snprintf(command, sizeof command, "heap_habits %s bug", habit);
    assert_contains(run_preloaded("guard_sanitizer", "", command).errors, "heap-use-after-free");
}

Test(guard_sanitizer, lets_a_program_protect_its_own_blocks)
{
    cr_assert_str_empty(run_habit("", "heap_habits protect"));
    assert_still_finds_bug("protect");
}

Test(guard_sanitizer, moves_a_sparse_block_without_filling_its_untouched_pages)
{
    run_habit("", "heap_habits sparse");
    run_habit("", "heap_habits zeros");
}

Test(guard_sanitizer, leaves_most_of_a_limited_address_space_and_says_so)
{
    assert_contains(run_habit("", "heap_habits limit"), "incomplete: ");
}

Test(guard_sanitizer, leaves_most_mappings_and_says_so)
{
    assert_contains(run_habit("", "heap_habits mappings"), "incomplete: ");
}

Test(guard_sanitizer, follows_its_blocks_into_a_plugin_that_binds_to_libc_first)
{
    cr_assert_str_empty(run_habit("", "heap_habits deepbind"));
    assert_still_finds_bug("deepbind");
}

Test(guard_sanitizer, stands_aside_for_a_program_with_its_own_allocator)
{
    assert_contains(section_of(run_habit("", "heap_habits-own_allocator aligned"), "incomplete: "),
                    "its own malloc");
    cr_assert_str_empty(run_habit("", "heap_habits aligned"));
}

Test(guard_sanitizer, samples_other_blocks_in_each_run_unless_it_is_given_a_seed)
{
    const char *seeded = run_habit("one_in=4:seed=1", "heap_habits sample");
    cr_assert_str_eq(run_habit("one_in=4:seed=1", "heap_habits sample"), seeded);
    cr_assert(strcmp(run_habit("one_in=4:seed=2", "heap_habits sample"), seeded) != 0);
    cr_assert(strcmp(run_habit("one_in=4", "heap_habits sample"),
                     run_habit("one_in=4", "heap_habits sample")) != 0);
    cr_assert(count_of(seeded, "G") > 24 && count_of(seeded, "G") < 72, "%s", seeded);
    for (size_t process = 0; process < 3; process++)
        cr_assert(strncmp(seeded + process * 65, seeded + (process + 1) % 3 * 65, 64) != 0);
}

Test(guard_sanitizer, prints_a_seed_that_finds_the_bug_again)
{
    const char *errors = "";
    for (int run = 0; run < 200 && !*errors; run++)
        errors = run_preloaded("guard_sanitizer", "one_in=4", "heap_habits none bug").errors;
    char options[64];
    snprintf(options, sizeof options, "one_in=4:seed=%llu", number_after(errors, "seed="));
    for (int run = 0; run < 5; run++)
        cr_assert_eq(run_preloaded("guard_sanitizer", options, "heap_habits none bug").exit_code,
                     1);
}

Test(guard_sanitizer, fits_its_report_to_a_pipe_unless_it_has_a_log)
{
    const char *errors = run_preloaded("guard_sanitizer", "", "heap_habits far").errors;
    cr_assert_lt(strlen(errors), 65536);
    assert_contains(errors, "\nincomplete: ");
    run_preloaded("guard_sanitizer", "log_path=log", "heap_habits far");
    const char *whole = run_command("cat %s/log.*", scratch_folder()).output;
    cr_assert_gt(strlen(whole), 65536);
    assert_lacks(whole, "incomplete: ");
}
