/* The leak checker, on blocks that are lost and on blocks that only seem so. */
#include "examples/preload.h"

#include <criterion/criterion.h>

TestSuite(leak_checker, .timeout = 120);

static struct outcome check(const char *options, const char *command, int status)
{
    struct outcome run = run_preloaded("leak_checker", options, command);
    cr_assert(run.exited && run.exit_code == status, "%d: %s", run.exit_code, run.errors);
    return run;
}

Test(leak_checker, tells_direct_from_indirect_leaks_and_names_their_lines_and_threads)
{
    struct outcome run = check("", "leaky loses", 23);
    cr_assert_str_eq(run.output, "buffered\n");
    assert_contains(
        section_of(run.errors, "Direct leak of 100 byte(s) in 1 object(s) allocated from:\n    #0"),
        marked_line("leaky", "head"));
    assert_contains(section_of(run.errors, "Indirect leak of 200 byte(s) in 1 object(s)"),
                    marked_line("leaky", "tail"));
    const char *threaded = section_of(run.errors, "Direct leak of 3000 byte(s) in 3 object(s)");
    assert_contains(threaded, marked_line("leaky", "in thread"));
    assert_contains(threaded, "was created by T0");
    assert_contains(run.errors, "SUMMARY: leak_checker: 3300 byte(s) leaked in 5 allocation(s).\n");
}

Test(leak_checker, finds_cycles_and_a_block_that_only_the_allocator_points_into)
{
    const char *report = check("", "leaky loses_cycles", 23).errors;
    cr_assert_eq(count_of(report, "Indirect leak of 16 byte(s)"), 2);
    assert_contains(report, "Direct leak of 24 byte(s)");
    assert_contains(check("", "leaky loses_last_block", 23).errors, "Direct leak of 40008 byte(s)");
}

Test(leak_checker, finds_blocks_whose_stale_pointers_lay_where_a_live_block_is_now)
{
    assert_contains(check("", "leaky loses_from_small_array", 23).errors, " leaked in 8 ");
    assert_contains(check("", "leaky loses_from_large_array", 23).errors, " leaked in 1000 ");
}

Test(leak_checker, makes_no_pointer_to_a_lost_block_out_of_a_stale_one_on_the_stack)
{
    assert_contains(check("", "leaky_main", 23).errors, " leaked in 8 ");
}

Test(leak_checker, stays_silent_about_blocks_that_are_held_in_awkward_places)
{
    for (unsigned i = 0; i < 5; i++)
        cr_assert_str_empty(check("", "leaky keeps", 0).errors);
    cr_assert_str_empty(check("", "leaky keeps_in_environment", 0).errors);
    cr_assert_str_empty(check("", "leaky keeps_in_last_result", 0).errors);
}

Test(leak_checker, follows_pointers_in_the_programs_own_mappings_unless_told_not_to)
{
    cr_assert_str_empty(check("", "leaky keeps_in_mappings", 0).errors);
    cr_assert_str_empty(check("", "leaky keeps_in_mappings_past_main", 0).errors);
    assert_contains(check("scan_mappings=0", "leaky keeps_in_mappings", 23).errors,
                    " 120 byte(s) leaked in 4 ");
}

Test(leak_checker, keeps_track_of_mappings_whatever_advice_the_program_gives)
{
    cr_assert_str_empty(check("", "leaky keeps_in_advised_mappings", 0).errors);
}

Test(leak_checker, reads_only_the_used_pages_of_a_mapping_even_after_setuid)
{
    cr_assert_str_empty(check("", "leaky keeps_in_sparse_mapping", 0).errors);
}

Test(leak_checker, passes_over_the_dead_frames_of_stacks_that_the_program_mapped)
{
    assert_contains(check("", "leaky loses_on_mapped_stacks", 23).errors,
                    " 900 byte(s) leaked in 6 ");
}

Test(leak_checker, takes_no_other_mapping_for_the_programs_own)
{
    const char *report = check("", "leaky loses_beside_mappings", 23).errors;
    assert_contains(report, "Indirect leak of 40 byte(s)");
    assert_contains(report, " leaked in 2 allocation(s).");
}

Test(leak_checker, finds_leaks_that_the_real_allocator_lists_in_a_mapping)
{
    struct outcome run = run_command("exec env LD_PRELOAD=" RUNTIMES
                                     "/leak_checker.so:%s/listing_allocator.so %s/leaky loses",
                                     BUILD_DIR "/tests/programs", BUILD_DIR "/tests/programs");
    assert_contains(run.errors, " 3300 byte(s) leaked in 5 ");
}

Test(leak_checker, says_why_it_makes_no_check_rather_than_report_a_false_leak)
{
    cr_assert_str_eq(
        check("", "leaky keeps_in_deaf_thread", 0).errors,
        "incomplete: leak_checker made no check, since a thread could not be stopped\n");
    assert_contains(check("", "leaky ends_inside_realloc", 0).errors, "inside the allocator");
}

Test(leak_checker, still_checks_after_a_module_is_bound_deeply)
{
    assert_contains(check("", "leaky binds_deeply", 23).errors, "SUMMARY: ");
}

Test(leak_checker, holds_a_child_of_a_threaded_parent_only_to_its_own_blocks)
{
    struct outcome run = check("", "leaky forks_among_threads", 0);
    cr_assert_str_eq(run.output, "child 0\nchild 23\n");
    assert_contains(run.errors, " 300 byte(s) leaked in 2 allocation(s).");
}

Test(leak_checker, suppresses_a_leak_with_all_that_it_points_to)
{
    run_command("printf 'leak:lose_in_thread\\r\\n' >%s/one", scratch_folder());
    assert_contains(check("suppressions=one", "leaky loses", 23).errors,
                    " 300 byte(s) leaked in 2 ");
    run_command("echo 'leak:leaky.c' >%s/all", scratch_folder());
    cr_assert_str_empty(check("suppressions=all", "leaky loses", 0).errors);
}

Test(leak_checker, matches_the_allocator_though_it_has_no_frame)
{
    run_command("echo 'leak:^malloc$' >%s/used", scratch_folder());
    cr_assert_str_empty(check("suppressions=used", "leaky loses", 0).errors);
    run_command("echo 'leak:calloc' >%s/unused", scratch_folder());
    assert_contains(check("suppressions=unused", "leaky loses", 23).errors, " 3300 byte(s) leaked");
}

Test(leak_checker, takes_a_status_and_a_limit_and_checks_at_underscore_exit)
{
    assert_contains(check("exitcode=0", "leaky loses", 0).errors, "SUMMARY: ");
    const char *report = check("exitcode=5:max_leaks=1", "leaky loses _exit", 5).errors;
    cr_assert_eq(count_of(report, "allocated from:"), 1);
    assert_contains(report, "incomplete: only 1 leaks are shown");
}
