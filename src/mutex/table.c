/* Finds what is wrong with a lock table, closes a good one transitively, and draws one. */
#include "mutex/table.h"

#include "base/utf8.h"
#include "mutex/order.h"

const char *sci_lock_type_name(const sc_lock_table *table, unsigned type)
{
    return table && table->types && type < table->count ? table->types[type].name : NULL;
}

/* Returns the types that one or more edges lead to from `type`. */
static uint64_t reachable_from(const sc_lock_table *table, unsigned type)
{
    uint64_t reached = table->types[type].may_lock;
    for (uint64_t before = 0; reached != before;) {
        before = reached;
        for (unsigned via = 0; via < table->count; via++)
            if (reached >> via & 1)
                reached |= table->types[via].may_lock;
    }
    return reached;
}

static void print_type_name(struct sci_out *out, const sc_lock_table *table, unsigned type)
{
    const char *name = sci_lock_type_name(table, type);
    if (name)
        sci_out_escaped(out, name);
    else
        sci_out_format(out, "type %u", type);
}

/* Follows edges that can lead back to `start` until a type repeats, then prints that loop. */
static void print_cycle(struct sci_out *out, const sc_lock_table *table, unsigned start)
{
    uint8_t next[SC_MAX_LOCK_TYPES] = {0};
    unsigned at = start;
    for (uint64_t seen = 0; !(seen >> at & 1); at = next[at]) {
        seen |= SC_BIT(at);
        while (!(table->types[at].may_lock >> next[at] & 1) ||
               !(reachable_from(table, next[at]) >> start & 1))
            next[at]++;
    }
    sci_out_text(out, "the order has a cycle: ");
    start = at;
    do {
        print_type_name(out, table, at);
        sci_out_text(out, " -> ");
    } while ((at = next[at]) != start);
    print_type_name(out, table, at);
}

/* Returns what is wrong with one entry, or NULL. Sets *edge if the text is about one edge. */
static const char *entry_fault(const sc_lock_table *table, unsigned type, unsigned *edge)
{
    const sc_lock_type *entry = &table->types[type];
    if (!entry->name)
        return entry->may_lock || entry->flags ? " has edges or flags but no name" : NULL;
    if (entry->flags & ~(SC_LOCK_LEAF | SC_LOCK_MULTI | SC_LOCK_ANY_ORDER))
        return " has an unknown flag";
    if (entry->flags & SC_LOCK_ANY_ORDER && !(entry->flags & SC_LOCK_MULTI))
        return " is ANY_ORDER but not MULTI";
    for (*edge = 0; *edge < SC_MAX_LOCK_TYPES; ++*edge) {
        if (!(entry->may_lock >> *edge & 1))
            continue;
        if (entry->flags & SC_LOCK_LEAF)
            return " is a leaf but has an edge to ";
        if (!sci_lock_type_name(table, *edge))
            return " has an edge to undefined ";
    }
    return NULL;
}

bool sci_find_table_fault(const sc_lock_table *table, struct sci_out *out)
{
    if (!table || !table->types || table->count == 0 || table->count > SC_MAX_LOCK_TYPES) {
        if (out)
            sci_out_format(out, "a table has 1 to 64 types, not %zu",
                           table && table->types ? table->count : 0);
        return true;
    }
    for (unsigned type = 0; type < table->count; type++) {
        unsigned edge = SC_MAX_LOCK_TYPES;
        const char *fault = entry_fault(table, type, &edge);
        if (fault && out) {
            print_type_name(out, table, type);
            sci_out_text(out, fault);
            if (edge < SC_MAX_LOCK_TYPES)
                print_type_name(out, table, edge);
        }
        if (fault)
            return true;
    }
    for (unsigned type = 0; type < table->count; type++) {
        if (!(reachable_from(table, type) >> type & 1))
            continue;
        if (out)
            print_cycle(out, table, type);
        return true;
    }
    return false;
}

bool sci_close_table(sc_lock_table *table)
{
    if (sci_find_table_fault(table, NULL))
        return false;
    sci_start_lock_checker(); /* From here on, a lock can take the short path. */
    uint64_t leaves = 0;
    for (unsigned type = 0; type < table->count; type++)
        if (sci_lock_flags(table, type) & SC_LOCK_LEAF)
            leaves |= SC_BIT(type);
    for (unsigned type = 0; type < table->count; type++) {
        uint64_t allowed = leaves >> type & 1 ? 0 : reachable_from(table, type) | leaves;
        /* Relaxed: see sci_forbidden_under. */
        if (table->types[type].name)
            atomic_store_explicit(SCI_ATOMIC(table->forbidden_under[type]), ~allowed,
                                  memory_order_relaxed);
    }
    return true;
}

sc_status sc_lock_table_validate(sc_lock_table *table, sc_writer *explanation)
{
    if (sci_close_table(table))
        return SC_OK;
    if (explanation) {
        struct sci_out out;
        sci_out_begin(&out, explanation);
        sci_find_table_fault(table, &out);
        sci_out_text(&out, "\n");
        sci_out_end(&out);
    }
    return SC_BAD_LOCK_TABLE;
}

/* In a Graphviz label, '"' and '\' need a backslash and '&' starts an entity. */
static void print_label(struct sci_out *out, const char *text)
{
    while (*text) {
        uint32_t code_point;
        size_t length = sci_utf8_decode(text, &code_point);
        if (length == 0 || code_point < ' ' || (code_point >= 0x7f && code_point < 0xa0))
            sci_out_format(out, "\\\\x%02x", (uint8_t)*text);
        else if (*text == '"' || *text == '\\')
            sci_out_format(out, "\\%c", *text);
        else if (*text == '&')
            sci_out_text(out, "&amp;");
        else
            sci_out_bytes(out, text, length);
        text += SCI_MAX(length, 1);
    }
}

static void print_node(struct sci_out *out, unsigned type, const sc_lock_type *entry)
{
    sci_out_format(out, "    t%u [label=\"", type);
    print_label(out, entry->name);
    sci_out_format(out, "%s%s%s\"%s];\n", entry->flags & SC_LOCK_LEAF ? "\\nleaf" : "",
                   entry->flags & SC_LOCK_MULTI ? "\\nmulti" : "",
                   entry->flags & SC_LOCK_ANY_ORDER ? ", any order" : "",
                   entry->flags & SC_LOCK_LEAF ? ", shape=box" : "");
    for (unsigned edge = 0; edge < SC_MAX_LOCK_TYPES; edge++)
        if (entry->may_lock >> edge & 1)
            sci_out_format(out, "    t%u -> t%u;\n", type, edge);
}

sc_status sc_print_lock_table(sc_writer *writer, const sc_lock_table *table)
{
    if (!table || table->count > SC_MAX_LOCK_TYPES)
        return SC_BAD_LOCK_TABLE;
    struct sci_out out;
    sci_out_begin(&out, writer);
    sci_out_text(&out, "digraph lock_order {\n");
    for (unsigned type = 0; type < table->count; type++)
        if (sci_lock_type_name(table, type))
            print_node(&out, type, &table->types[type]);
    sci_out_text(&out, "}\n");
    return sci_out_end(&out);
}
