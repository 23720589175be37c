/* Matches names against suppressions, and prints the ones that were used. */
#include "options/suppressions.h"

/* Only the latest star is ever tried at another length, so the time is at most the product of the
 * two lengths. A pattern with no anchor has an unwritten star at that end. */
static bool pattern_matches(const char *pattern, const char *name)
{
    bool anchored = *pattern == '^';
    pattern += anchored;
    const char *after_star = anchored ? NULL : pattern, *star_end = name;
    while (*pattern) {
        bool wants_end = pattern[0] == '$' && !pattern[1];
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = name;
        } else if (!*name) {
            return wants_end;
        } else if (!wants_end && *pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++star_end;
        } else {
            return false;
        }
    }
    return true;
}

bool sc_suppressions_match(sc_suppressions *suppressions, const char *kind, const char *name)
{
    if (!name || !*name)
        return false;
    struct sci_text wanted = sci_text_of(kind);
    for (struct sci_suppression_list *list = suppressions->first; list; list = list->next) {
        for (struct sci_suppression *rule = list->rules; rule < list->rules + list->count; rule++) {
            if (sci_text_choice(wanted, rule->kind) == 0 && pattern_matches(rule->pattern, name)) {
                atomic_fetch_add_explicit(&rule->hits, 1, memory_order_relaxed);
                return true;
            }
        }
    }
    return false;
}

sc_status sc_print_suppressions(sc_writer *writer, sc_suppressions *suppressions)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    const char *heading = "Suppressions used:\n";
    for (struct sci_suppression_list *list = suppressions->first; list; list = list->next) {
        for (struct sci_suppression *rule = list->rules; rule < list->rules + list->count; rule++) {
            size_t hits = atomic_load_explicit(&rule->hits, memory_order_relaxed);
            if (hits == 0)
                continue;
            sci_out_format(&out, "%s%7zu ", heading, hits);
            sci_out_escaped(&out, rule->kind);
            sci_out_text(&out, ":");
            sci_out_escaped(&out, rule->pattern);
            sci_out_text(&out, "\n");
            heading = "";
        }
    }
    return sci_out_end(&out);
}
