/* Prints a profile as folded stacks: the root first, frames joined by semicolons, then a count. */
#include "base/bytes.h"
#include "profile/export.h"

/* Returns the frame's calls, outermost first and joined, or NULL. */
static const char *fold_frame(struct sci_export *walk, size_t frame)
{
    size_t call_count = sci_export_symbolize(walk, frame), size = 0;
    for (size_t call = 0; call < call_count; call++)
        size += sci_string_length(sci_export_call(walk, call).function) + 1;
    char *folded = sci_export_check(walk, sci_arena_take(&walk->names, size)), *end = folded;
    for (size_t call = call_count; walk->out.status == SC_OK && call-- > 0;) {
        /* The format has no escape for a semicolon. */
        for (const char *letter = sci_export_call(walk, call).function; *letter; letter++)
            *end++ = *letter == ';' ? ':' : *letter;
        *end++ = call > 0 ? ';' : '\0';
    }
    return folded;
}

static void print_folded_stack(struct sci_export *walk)
{
    struct sci_out *out = &walk->out;
    if (sc_depot_is_cut(walk->depot, walk->stack))
        sci_out_text(out, SCI_CUT_FRAME_NAME ";");
    for (size_t frame = walk->depth; frame-- > 0;) {
        union sci_export_note *note = sci_export_frame_note(walk, frame);
        if (!note || (!note->name && !(note->name = fold_frame(walk, frame))))
            return;
        sci_out_escaped(out, note->name);
        sci_out_text(out, frame > 0 ? ";" : " ");
    }
    uint64_t count = sc_profile_get(walk->depot, walk->stack, walk->first_counter);
    sci_out_format(out, "%llu\n", (unsigned long long)count);
}

sc_status sc_print_folded(sc_writer *writer, sc_depot *depot, size_t counter)
{
    struct sci_export *walk;
    sc_status status = sci_export_begin(&walk, writer, depot, counter, 1);
    if (status != SC_OK)
        return status;
    while (sci_export_next_stack(walk))
        print_folded_stack(walk);
    return sci_export_end(walk);
}
