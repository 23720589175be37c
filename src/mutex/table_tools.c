/* Validates a lock table on request, and draws it. */
#include "mutex/table.h"

#include "base/utf8.h"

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
