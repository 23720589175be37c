/* Prints a profile as folded stacks: the root first, frames joined by semicolons, then a count. */
#include "base/bytes.h"
#include "profile/export.h"

/* Returns the frames of an address, outermost first and joined, or NULL. */
static const char *fold_address(struct sci_export *walk, size_t index)
{
    sci_export_seek(walk, index);
    const sc_frame *innermost = walk->frames.frame;
    size_t size = 0;
    do
        size += sci_string_length(sci_export_named(walk, walk->frames.frame).function) + 1;
    while (sci_frames_next_at_address(&walk->frames));

    char *folded = sci_export_check(walk, sci_arena_take(&walk->arena, size)), *end = folded;
    for (size_t i = (size_t)(walk->frames.frame - innermost) + 1;
         walk->out.status == SC_OK && i-- > 0;) {
        /* The format has no escape for a semicolon. */
        for (const char *letter = sci_export_named(walk, innermost + i).function; *letter; letter++)
            *end++ = *letter == ';' ? ':' : *letter;
        *end++ = i > 0 ? ';' : '\0';
    }
    return folded;
}

static void print_folded_stack(struct sci_export *walk)
{
    struct sci_out *out = &walk->out;
    if (sc_depot_is_cut(walk->counts.depot, walk->stack))
        sci_out_text(out, SCI_CUT_FRAME_NAME ";");
    for (size_t index = walk->depth; index-- > walk->first;) {
        struct sci_site *site = sci_export_site(walk, index);
        if (!site || (!site->name && !(site->name = fold_address(walk, index))))
            return;
        sci_out_escaped(out, site->name);
        sci_out_bytes(out, index > walk->first ? ";" : " ", 1);
    }
    uint64_t count = sci_count_of(walk->counts, walk->stack, walk->first_counter);
    sci_out_format(out, "%llu\n", (unsigned long long)count);
}

sc_status sci_print_folded(sc_writer *writer, struct sci_counts counts, size_t counter)
{
    struct sci_export *walk;
    sc_status status = sci_export_begin(&walk, writer, counts, counter, 1);
    if (status != SC_OK)
        return status;
    sci_export_prepare(walk, SC_STACK_MAX_DEPTH);
    while (sci_export_next_stack(walk))
        print_folded_stack(walk);
    return sci_export_end(walk);
}

sc_status sc_print_folded(sc_writer *writer, sc_depot *depot, size_t counter)
{
    return sci_print_folded(writer, sci_counts_in(depot), counter);
}
