/* The text and JSON of thread histories and ancestries. */
#include "printed.h"
#include "support/failures.h"
#include "support/random.h"

#include <sancommon/process.h>

#include <stdio.h>
#include <string.h>

#define FRAME(pc) "    #0 0x" #pc "  (<unknown module>)\n"

TestSuite(history, .timeout = 120);
TestSuite(ancestry, .timeout = 120);

static const sc_report_options as_json = {.json = true};
static sc_depot depot;
static sc_registry threads;

static sc_thread_id add_thread(sc_thread_id parent, uintptr_t call, const char *name)
{
    sc_thread_spec spec = {.parent = parent, .name = name};
    spec.stack = sc_depot_put(&depot, (uintptr_t[]){call + 1}, call != 0);
    sc_thread_id id;
    cr_assert_eq(sc_registry_add(&threads, &spec, &id), SC_OK);
    return id;
}

/* The OS ids are above any that Linux gives, so that none is the test's own. */
static sc_thread_id run_thread(sc_thread_id parent, uintptr_t call, const char *name)
{
    sc_thread_id id = add_thread(parent, call, name);
    cr_assert_eq(sc_registry_start(&threads, id, 5000000 + (uint64_t)sc_thread_number(id)), SC_OK);
    return id;
}

static void join_thread(sc_thread_id id)
{
    cr_assert_eq(sc_registry_finish(&threads, id), SC_OK);
    cr_assert_eq(sc_registry_join(&threads, id), SC_OK);
}

static const char *print_history(const sc_report_options *options)
{
    cr_assert_eq(sc_print_thread_history(fresh_writer(options), &threads, &depot), SC_OK);
    return printed;
}

Test(history, groups_threads_by_stack_in_order_of_their_first)
{
    sc_thread_id main_thread = run_thread(SC_THREAD_NONE, 0, "main");
    sc_thread_id worker = run_thread(main_thread, 0xb0, "worker");
    sc_registry_finish(&threads, run_thread(worker, 0xa0, NULL));
    join_thread(run_thread(main_thread, 0xb0, "worker"));
    add_thread(main_thread, 0xa0, NULL);
    sc_thread_id loose = run_thread(worker, 0xa0, NULL);
    sc_registry_detach(&threads, loose);
    sc_registry_finish(&threads, loose);
    cr_assert_str_eq(print_history(NULL),
                     "Thread T0/5000000 (main) was created by T-1\n"
                     "    <empty stack>\n\n"
                     "Thread T1/5000001 (worker) was created by T0/5000000 (main)\n"
                     "Thread T3/5000003 (worker) was created by T0/5000000 (main) [joined]\n"
                     "    #0 0xb0  (<unknown module>)\n\n"
                     "Thread T2/5000002 was created by T1/5000001 (worker) [finished]\n"
                     "Thread T4/0 was created by T0/5000000 (main) [not started]\n"
                     "Thread T5/5000005 was created by T1/5000001 (worker) [detached]\n" FRAME(a0));
}

Test(history, is_empty_for_an_unused_registry)
{
    cr_assert_str_empty(print_history(NULL));
    cr_assert_str_eq(print_history(&as_json), "{\"groups\":[],\"dropped\":0}");
    cr_assert_eq(sc_print_thread_history(fresh_writer(NULL), NULL, &depot), SC_INVALID_ARGUMENT);
}

/* T0 creates T1 and is dropped. T3 may get its slot. */
static sc_thread_id drop_a_parent(void)
{
    threads.max_ended = 1;
    sc_thread_id parent = run_thread(SC_THREAD_NONE, 0, "parent");
    run_thread(parent, 0xa0, "child");
    join_thread(parent);
    join_thread(run_thread(SC_THREAD_NONE, 0, NULL));
    add_thread(SC_THREAD_NONE, 0, "heir");
    return parent;
}

Test(history, says_what_was_dropped)
{
    drop_a_parent();
    assert_contains(print_history(NULL), "Thread T1/5000001 (child) was created by T0 [dropped]\n");
    assert_contains(printed, "<empty stack>\n\n<1 ended thread dropped>\n");
    cr_assert_str_eq(
        print_history(&as_json),
        "{\"groups\":[{\"threads\":[{\"number\":1,\"os_id\":5000001,\"name\":\"child\","
        "\"state\":\"running\",\"kind\":\"regular\",\"parent\":0,"
        "\"parent_dropped\":true}],\"stack\":{\"frames\":[{\"pc\":\"0xa0\","
        "\"note\":\"unknown module\"}],\"cut\":false}},"
        "{\"threads\":[{\"number\":2,\"os_id\":5000002,\"state\":\"joined\","
        "\"kind\":\"regular\"},{\"number\":3,\"name\":\"heir\",\"state\":\"created\","
        "\"kind\":\"regular\"}],\"stack\":{\"frames\":[],\"cut\":false}}],"
        "\"dropped\":1}");
}

Test(history, equals_a_quadratic_model_for_random_threads)
{
    enum { COUNT = 700 };
    static char expected[COUNT * 100];
    uint64_t seed = 1;
    for (uint32_t stack_count = 1; stack_count < 4 * COUNT; stack_count *= 3) {
        sc_thread_id ids[COUNT + 1] = {SC_THREAD_NONE};
        uint32_t calls[COUNT], parents[COUNT];
        for (uint32_t i = 0; i < COUNT; i++) {
            calls[i] = 1 + random_below(&seed, stack_count);
            parents[i] = random_below(&seed, i + 1);
            ids[i + 1] = add_thread(ids[parents[i]], calls[i], NULL);
        }
        char *end = expected;
        for (uint32_t first = 0; first < COUNT; first++) {
            uint32_t call = calls[first];
            for (uint32_t i = first; call && i < COUNT; i++)
                if (calls[i] == call) {
                    end += sprintf(end, "Thread T%u/0 was created by T%d%s [not started]\n", i,
                                   (int)parents[i] - 1, parents[i] ? "/0" : "");
                    calls[i] = 0;
                }
            if (call)
                end += sprintf(end, "    #0 0x%x  (<unknown module>)\n\n", call);
        }
        end[-1] = '\0';
        cr_assert_str_eq(print_history(NULL), expected);
        cr_assert(is_json(print_history(&as_json)));
        sc_registry_destroy(&threads);
    }
}

Test(history, prints_a_forged_line_and_escape_codes_as_text)
{
    add_thread(SC_THREAD_NONE, 0, "a\nThread T9 was created by T0\033[31m\r\302\233");
    cr_assert_str_eq(print_history(NULL),
                     "Thread T0/0 (a\\x0aThread T9 was created by T0\\x1b[31m\\x0d\\xc2\\x9b) "
                     "was created by T-1 [not started]\n    <empty stack>\n");
}

Test(history, cuts_a_long_name_between_characters)
{
    for (int padding = 55; padding < SC_THREAD_NAME_BYTES; padding++) {
        char name[2 * SC_THREAD_NAME_BYTES];
        sprintf(name, "%*s€€€€€€", padding, "");
        add_thread(SC_THREAD_NONE, 0, name);
    }
    assert_lacks(print_history(NULL), "\\x");
    cr_assert_eq(count_of(printed, "\342"), count_of(printed, "€"));
    cr_assert_eq(count_of(printed, "...)"), SC_THREAD_NAME_BYTES - 55);
}

Test(history, is_valid_json_whatever_the_names_hold)
{
    uint64_t seed = 2;
    for (size_t i = 0; i < 500; i++) {
        char name[40] = "";
        for (size_t at = 0; at < sizeof name - 1; at++)
            name[at] = (char)(1 + random_below(&seed, 255));
        add_thread(SC_THREAD_NONE, i % 3, name);
    }
    cr_assert(is_json(print_history(&as_json)));
}

Test(history, is_marked_and_lists_every_thread_when_memory_fails)
{
    sc_thread_id parent = add_thread(SC_THREAD_NONE, 0, NULL);
    add_thread(parent, 0xa0, NULL);
    add_thread(parent, 0xa0, NULL);
    print_history(NULL);
    size_t mapped_bytes = sc_mapped_bytes();
    for (unsigned successes = 0; successes < 2; successes++) {
        fail_from(OS_MAP, successes);
        cr_assert_eq(sc_print_thread_history(fresh_writer(NULL), &threads, &depot), SC_NO_MEMORY);
        cr_assert_eq(count_of(printed, "was created by T0/0 "), 2, "%s", printed);
        assert_contains(printed, "\n<out of memory: threads are not sorted or grouped>\n");
        sc_print_thread_history(fresh_writer(&as_json), &threads, &depot);
        cr_assert(stop_failing(OS_MAP));
        cr_assert(is_json(printed), "%s", printed);
        assert_contains(printed, "\"note\":\"out of memory: ");
        cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
    }
}

static sc_status discard_text(void *context, const char *bytes, size_t size)
{
    (void)context, (void)bytes, (void)size;
    return SC_OK;
}

static sc_status print_again_inside(void *outer, const char *bytes, size_t size)
{
    sc_writer inner = sc_writer_to_callback(discard_text, NULL);
    cr_assert_eq(sc_print_pcs(&inner, (uintptr_t[]){9, 8, 7, 6}, 4, false), SC_OK);
    return sc_printf(outer, "%.*s", (int)size, bytes);
}

Test(history, is_whole_when_it_is_long_and_its_writer_prints_too)
{
    enum { COUNT = 2000 };
    for (unsigned i = 0; i < COUNT; i++)
        add_thread(SC_THREAD_NONE, 0, "n");
    sc_writer writer = sc_writer_to_callback(print_again_inside, fresh_writer(NULL));
    cr_assert_eq(sc_print_thread_history(&writer, &threads, &depot), SC_OK);
    cr_assert_eq(count_of(printed, "/0 (n) was created by T-1 "), COUNT);
    size_t mapped_bytes = sc_mapped_bytes();
    cr_assert_eq(count_of(print_history(NULL), "/0 (n) was created by T-1 "), COUNT);
    cr_assert_eq(sc_mapped_bytes(), mapped_bytes);
}

Test(ancestry, goes_from_a_thread_to_the_first_and_leaves_out_the_others)
{
    sc_thread_id first = run_thread(SC_THREAD_NONE, 0, "main");
    run_thread(first, 0xa0, "uncle");
    sc_thread_id last = run_thread(run_thread(first, 0xb0, NULL), 0xc0, NULL);
    cr_assert_eq(sc_print_thread_ancestry(fresh_writer(NULL), &threads, &depot, last), SC_OK);
    cr_assert_str_eq(printed, "Thread T3/5000003 was created by T2/5000002\n"
                              "    #0 0xc0  (<unknown module>)\n\n"
                              "Thread T2/5000002 was created by T0/5000000 (main)\n"
                              "    #0 0xb0  (<unknown module>)\n\n"
                              "Thread T0/5000000 (main) was created by T-1\n"
                              "    <empty stack>\n");
    sc_print_thread_ancestry(fresh_writer(&as_json), &threads, &depot, last);
    cr_assert(is_json(printed));
    cr_assert_eq(count_of(printed, "\"threads\""), 3);
}

Test(ancestry, ends_at_a_dropped_parent)
{
    drop_a_parent();
    sc_thread_id child = sc_registry_find_os_id(&threads, 5000001);
    cr_assert_eq(sc_print_thread_ancestry(fresh_writer(NULL), &threads, &depot, child), SC_OK);
    cr_assert_str_eq(printed, "Thread T1/5000001 (child) was created by T0 [dropped]\n" FRAME(a0));
}

Test(ancestry, says_why_it_has_nothing_for_a_bad_id)
{
    sc_thread_id dropped = drop_a_parent();
    cr_assert_eq(sc_print_thread_ancestry(fresh_writer(NULL), &threads, &depot, dropped),
                 SC_STALE_THREAD);
    cr_assert_str_eq(printed, "<1 ended thread dropped>\n");
    cr_assert_eq(sc_print_thread_ancestry(fresh_writer(NULL), &threads, &depot, SC_THREAD_NONE),
                 SC_UNKNOWN_THREAD);
    cr_assert_str_eq(printed, "<unknown thread>\n");
    cr_assert_eq(sc_print_thread_ancestry(NULL, NULL, &depot, dropped), SC_INVALID_ARGUMENT);
}
