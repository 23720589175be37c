/* Prints the functions with the greatest counts of their own. */
#include "base/bytes.h"
#include "base/sort.h"
#include "profile/export.h"

/* So that twenty functions fit a pipe. */
enum { LONGEST_FUNCTION_NAME_BYTES = 2000 };

struct function_count {
    const char *name;
    uint64_t count;
};

static bool function_name_precedes(const void *a, const void *b)
{
    const char *first = ((const struct function_count *)a)->name;
    const char *second = ((const struct function_count *)b)->name;
    for (; *first && *first == *second; second++)
        first++;
    return (uint8_t)*first < (uint8_t)*second;
}

static bool function_count_precedes(const void *a, const void *b)
{
    const struct function_count *first = a, *second = b;
    return first->count != second->count ? first->count > second->count
                                         : function_name_precedes(a, b);
}

/* Returns the entry of the address that the stack ends in, or NULL. A site's id is the number of
 * its entry, from 1. */
static struct function_count *innermost_entry(struct sci_export *walk, struct sci_array *entries)
{
    struct sci_site *site = sci_export_site(walk, walk->first);
    if (site && !site->id) {
        sci_export_seek(walk, walk->first);
        while (sci_frames_next_at_address(&walk->frames))
            continue;
        const char *name = sci_export_named(walk, walk->frames.frame).function;
        size_t size = sci_string_length(name) + 1;
        char *kept = sci_arena_take(&walk->arena, size);
        struct function_count *entry = kept ? sci_array_add(entries, sizeof *entry, 1) : NULL;
        if (!sci_export_check(walk, entry))
            return NULL;
        *entry = (struct function_count){.name = sci_copy(kept, name, size)};
        site->id = (uint32_t)entries->count;
    }
    return site && entries->items ? (struct function_count *)entries->items + site->id - 1 : NULL;
}

/* Moves the counts of each name to one of its entries, and sorts the greatest first. */
static void rank_functions(struct function_count *functions, size_t count)
{
    sci_sort(functions, count, sizeof *functions, function_name_precedes);
    for (size_t i = 1; i < count; i++) {
        if (sci_string_equals(functions[i].name, functions[i - 1].name)) {
            functions[i].count += functions[i - 1].count;
            functions[i - 1].count = 0;
        }
    }
    sci_sort(functions, count, sizeof *functions, function_count_precedes);
}

static void print_function_count(struct sci_out *out, struct function_count function,
                                 uint64_t total)
{
    /* In integers, since the program may trap on an inexact result. */
    uint64_t scale = total / (UINT64_MAX / 2000) + 1, whole = total / scale;
    unsigned tenths = (unsigned)((function.count / scale * 1000 + whole / 2) / whole);
    sci_out_format(out, "%5u.%u%% %10llu  ", tenths / 10, tenths % 10,
                   (unsigned long long)function.count);
    char name[LONGEST_FUNCTION_NAME_BYTES + 1];
    bool is_cut = sc_snprintf(name, sizeof name, "%s", function.name) >= sizeof name;
    sci_out_escaped(out, name);
    sci_out_text(out, is_cut ? "...\n" : "\n");
}

sc_status sc_print_top_functions(sc_writer *writer, sc_depot *depot, size_t counter, size_t limit)
{
    struct sci_export *walk;
    sc_status status = sci_export_begin(&walk, writer, sci_counts_in(depot), counter, 1);
    if (status != SC_OK)
        return status;
    sci_export_prepare(walk, 1);
    struct sci_array entries = {0};
    uint64_t total = 0;
    struct function_count *entry;
    while (sci_export_next_stack(walk) && (entry = innermost_entry(walk, &entries))) {
        uint64_t count = sc_profile_get(depot, walk->stack, counter);
        entry->count += count;
        total += SCI_MIN(count, UINT64_MAX - total);
    }
    struct function_count *functions = entries.items;
    rank_functions(functions, entries.count);
    for (size_t i = 0; i < SCI_MIN(limit, entries.count) && functions[i].count > 0; i++)
        print_function_count(&walk->out, functions[i], total);
    sci_array_release(&entries);
    return sci_export_end(walk);
}
