/* Stopping the world, and roots. Most of the checks are in programs/stopping.c. */
#include "host/scenarios.h"

#include <sancommon/world.h>

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

TestSuite(world, .timeout = 120);

Test(world, holds_threads_that_block_or_wait_for_signals_or_that_no_hook_saw)
{
    assert_plays("stopping", "every_kind");
}

Test(world, does_not_wait_for_a_main_thread_that_has_ended)
{
    assert_plays("stopping", "after_main_has_ended");
}

Test(world, names_threads_that_do_not_answer_or_do_not_leave_the_guard)
{
    assert_plays("stopping", "unwilling");
}

Test(world, is_not_shown_if_the_threads_cannot_be_listed)
{
    assert_plays("stopping", "without_descriptors");
}

Test(world, lets_a_parked_thread_run_on_to_free_a_lock_that_one_in_the_guard_needs)
{
    assert_plays("stopping", "waits_for_parked_thread");
}

Test(world, neither_cuts_a_sleep_short_nor_keeps_its_limit_from_passing)
{
    assert_plays("stopping", "sleeps");
}

Test(world, resumes_a_sleep_in_a_round_that_does_not_stop_its_thread)
{
    assert_plays("stopping", "sleeps_through_rounds");
}

#ifdef __x86_64__
Test(world, resumes_the_right_sleep_where_proc_does_not_name_it)
{
    assert_plays("stopping", "sleeps_after_setuid");
}
#endif

Test(world, stops_many_times_while_threads_allocate_lock_print_fork_load_and_exit)
{
    char scenario[32];
    snprintf(scenario, sizeof scenario, "busy %u", repeats(1000));
    assert_plays("stopping", scenario);
}

Test(world, has_roots_in_modules_stacks_tls_keys_and_results)
{
    assert_plays("stopping", "roots");
}

static sc_range seen[4];
static size_t seen_count;

static void note_range(void *unused, sc_range range)
{
    (void)unused;
    seen[seen_count++ % 4] = range;
}

Test(world, reads_only_what_can_be_read)
{
    size_t page = (size_t)getpagesize();
    char *pages = mmap(NULL, 5 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    uintptr_t base = (uintptr_t)pages;
    mprotect(pages + 2 * page, page, PROT_NONE);
    sc_visit_readable((sc_range){base + 1, base + 5 * page - 1}, note_range, NULL);
    sc_visit_readable((sc_range){base + 2 * page, base + 3 * page}, note_range, NULL);
    sc_visit_readable((sc_range){UINTPTR_MAX - 2, UINTPTR_MAX}, note_range, NULL);
    cr_assert_eq(seen_count, 2);
    cr_assert(seen[0].start == base + 8 && seen[0].end == base + 2 * page);
    cr_assert(seen[1].start == base + 3 * page && seen[1].end == base + 5 * page - 8);
    char copy[16];
    cr_assert_eq(sc_read_memory(base + 2 * page - 5, copy, sizeof copy), 5);
}

static bool count_own_segment(void *count, const sc_segment *segment)
{
    uintptr_t data = (uintptr_t)&seen_count, code = (uintptr_t)note_range;
    bool has_data = data >= segment->range.start && data < segment->range.end;
    bool has_code = code >= segment->range.start && code < segment->range.end;
    if (has_data || has_code) {
        cr_assert(segment->is_writable == has_data && segment->is_executable == has_code);
        cr_assert(strstr(segment->module, "/tests/host/run") &&
                  segment->module_range.start <= code);
        ++*(unsigned *)count;
    }
    return true;
}

Test(world, lists_the_segments_of_the_modules)
{
    unsigned count = 0;
    cr_assert_eq(sc_visit_modules(count_own_segment, &count), SC_OK);
    cr_assert_eq(count, 2);
}
