/* Bad tables, big tables and drawn tables. */
#include "fixture.h"

TestSuite(lock_table, .timeout = 120);

static const char *fault_of(const sc_lock_type *entries, size_t count)
{
    static char text[256];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    sc_lock_table candidate = {.types = entries, .count = count};
    sc_status status = sc_lock_table_validate(&candidate, &writer);
    cr_assert_eq(status, text[0] ? SC_BAD_LOCK_TABLE : SC_OK);
    cr_assert_eq(sc_lock_table_validate(&candidate, NULL), status);
    return text;
}

#define FAULT(...) \
    fault_of((sc_lock_type[]){__VA_ARGS__}, sizeof((sc_lock_type[]){__VA_ARGS__}) / sizeof *types)

Test(lock_table, prints_a_cycle_as_its_path)
{
    cr_assert_str_eq(FAULT({"in", SC_BIT(1), 0}, {"a", SC_BIT(2) | SC_BIT(3), 0}, {"end", 0, 0},
                           {"b", SC_BIT(4), 0}, {"c", SC_BIT(1), 0}),
                     "the order has a cycle: a -> b -> c -> a\n");
    cr_assert_str_eq(FAULT({"a", SC_BIT(0), 0}), "the order has a cycle: a -> a\n");
    cr_assert_str_empty(FAULT({"a", SC_BIT(1) | SC_BIT(2), 0}, {"b", SC_BIT(2), 0}, {"c", 0, 0}));
}

Test(lock_table, names_each_bad_entry)
{
    cr_assert_str_eq(FAULT({"a", SC_BIT(9), 0}), "a has an edge to undefined type 9\n");
    cr_assert_str_eq(FAULT({0}, {"a", SC_BIT(0), 0}), "a has an edge to undefined type 0\n");
    cr_assert_str_eq(FAULT({"a", SC_BIT(1), SC_LOCK_LEAF}, {"b", 0, 0}),
                     "a is a leaf but has an edge to b\n");
    cr_assert_str_eq(FAULT({"a\n", 0, 8}), "a\\x0a has an unknown flag\n");
    cr_assert_str_eq(FAULT({"a", 0, SC_LOCK_ANY_ORDER}), "a is ANY_ORDER but not MULTI\n");
    cr_assert_str_eq(FAULT({NULL, 0, SC_LOCK_LEAF}), "type 0 has edges or flags but no name\n");
    cr_assert_str_empty(FAULT({0}, {"a", 0, 0}));
}

Test(lock_table, takes_64_types_and_no_more)
{
    sc_lock_type chain[65];
    for (unsigned type = 0; type < 65; type++)
        chain[type] = (sc_lock_type){"link", type < 63 ? SC_BIT(type + 1) : 0, 0};
    cr_assert_str_eq(fault_of(chain, 65), "a table has 1 to 64 types, not 65\n");
    cr_assert_str_eq(fault_of(NULL, 0), "a table has 1 to 64 types, not 0\n");
    sc_lock_table full = {.types = chain, .count = 64};
    sc_mutex first = SC_MUTEX(&full, 0), last = SC_MUTEX(&full, 63);
    cr_assert_eq(violation_of(sc_mutex_lock(&first), sc_mutex_lock(&last)), SC_VIOLATION_NONE);
    sc_mutex_unlock(&first);
    cr_assert_eq(violation_of(sc_mutex_lock(&first)), SC_VIOLATION_ORDER);
}

Test(lock_table, rejects_a_bad_table_at_first_use)
{
    static const sc_lock_type loop[] = {{"a", SC_BIT(1), 0}, {"b", SC_BIT(0), 0}};
    static sc_lock_table bad = SC_LOCK_TABLE(loop);
    static sc_mutex mutex = SC_MUTEX(&bad, 0);
    cr_assert_eq(violation_of(sc_mutex_lock(&mutex)), SC_VIOLATION_BAD_TABLE);
    char text[2048];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    cr_assert_eq(sc_print_lock_violation(&writer, &last_violation), SC_OK);
    assert_contains(text, "rule:  the order has a cycle: a -> b -> a\n");
    cr_assert_eq(sc_mutex_enrol_for_fork(&mutex), SC_BAD_LOCK_TABLE);
}

Test(lock_table, prints_as_graphviz_with_names_as_text)
{
    const sc_lock_type entries[] = {
        {"a\"\\&\n", SC_BIT(2), SC_LOCK_MULTI | SC_LOCK_ANY_ORDER}, {0}, {"é", 0, SC_LOCK_LEAF}};
    sc_lock_table drawn = SC_LOCK_TABLE(entries);
    char text[256];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    cr_assert_eq(sc_print_lock_table(&writer, &drawn), SC_OK);
    cr_assert_str_eq(text, "digraph lock_order {\n"
                           "    t0 [label=\"a\\\"\\\\&amp;\\\\x0a\\nmulti, any order\"];\n"
                           "    t0 -> t2;\n"
                           "    t2 [label=\"é\\nleaf\", shape=box];\n"
                           "}\n");
    cr_assert_eq(sc_print_lock_table(&writer, NULL), SC_BAD_LOCK_TABLE);
}
