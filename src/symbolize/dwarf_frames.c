/* Builds the chain of frames at an address. The line table gives the innermost position, and each
 * inlined call gives the position in the frame outside it. */
#include "symbolize/dwarf.h"

/* References in a corrupt file may form a loop. Compilers need three at most. */
enum { MAX_NAME_REFERENCES = 8 };

struct scopes_found {
    struct sci_unit unit;    /* The one that claims the address, and has the line table. */
    struct sci_unit entries; /* The same, or its split unit. */
    const struct sci_scope *function, *innermost_call; /* Either may be NULL. */
};

/* ---- Names ---- */

/* Replaces `entry` with the one that it is an instance or the definition of, and `unit` to match.
 */
static bool follow_to_declaration(struct sci_unit *unit, struct sci_entry *entry)
{
    struct sci_dwarf_value target = sci_entry_value(entry, SCI_AT_ABSTRACT_ORIGIN);
    if (!target.kind)
        target = sci_entry_value(entry, SCI_AT_SPECIFICATION);
    if (target.kind == SCI_VALUE_UNIT_REFERENCE)
        return sci_entry_at(unit, unit->offset + target.number, entry);

    struct sci_elf_object *file = unit->file;
    if (target.kind == SCI_VALUE_SUPPLEMENTARY_REFERENCE)
        file = sci_supplementary_file(unit->query->binary, file);
    else if (target.kind != SCI_VALUE_REFERENCE)
        return false;
    if (!file || unit->is_split)
        return false;
    bool is_near = file == unit->file && target.number >= unit->offset && target.number < unit->end;
    return (is_near || sci_unit_holding(unit->query, file, target.number, unit)) &&
           sci_entry_at(unit, target.number, entry);
}

/* Prefers the linkage name, which has the scope and the parameters. Spoils `entry`. */
static const char *function_name_of(const struct sci_unit *first_unit, struct sci_entry *entry)
{
    struct sci_unit unit = *first_unit;
    const char *plain_name = NULL;
    for (unsigned i = 0; i < MAX_NAME_REFERENCES; i++) {
        const char *linkage_name =
            sci_unit_string(&unit, sci_entry_value(entry, SCI_AT_LINKAGE_NAME));
        if (linkage_name)
            return linkage_name;
        if (!plain_name)
            plain_name = sci_unit_string(&unit, sci_entry_value(entry, SCI_AT_NAME));
        if (!follow_to_declaration(&unit, entry))
            break;
    }
    return plain_name;
}

/* ---- Scopes ---- */

/* An inner scope's entry comes after those around it. */
static const struct sci_scope *innermost_scope(const struct sci_range_table *table,
                                               uint64_t address)
{
    const struct sci_scope *scopes = table->records, *last = NULL;
    for (const struct sci_range *range = sci_range_holding(table, address); range;
         range = sci_range_outside(range, address)) {
        if (!last || &scopes[range->value] > last)
            last = &scopes[range->value];
    }
    return last;
}

static const struct sci_scope *scope_with_extent(const struct sci_range_table *table,
                                                 struct sci_span extent)
{
    const struct sci_scope *scopes = table->records;
    const struct sci_range *range = sci_range_holding(table, extent.start);
    while (range && (range->low != extent.start || range->high != extent.end))
        range = sci_range_outside(range, extent.start);
    return range ? &scopes[range->value] : NULL;
}

/* Returns false if the entries are corrupt, or have only discarded functions at the address. */
static bool find_scopes(struct scopes_found *found)
{
    const struct sci_dwarf_query *query = found->unit.query;
    const struct sci_range_table *functions = sci_functions_of(&found->entries);
    found->innermost_call = NULL;
    found->function = functions ? innermost_scope(functions, query->address) : NULL;
    if (!found->function)
        return functions != NULL;
    if (query->has_strays)
        found->function = scope_with_extent(functions, query->symbol);
    const struct sci_range_table *calls =
        found->function ? sci_calls_inlined_in(&found->entries, found->function) : NULL;
    if (calls)
        found->innermost_call = innermost_scope(calls, query->address);
    return calls != NULL;
}

/* Each unit that defines an inline function may claim it. The linker kept the first's copy. */
static bool find_unit_and_scopes(const struct sci_dwarf_query *query, struct scopes_found *found)
{
    uint32_t offset = sci_dwarf_next_claim(query, 0);
    for (unsigned i = 0; i < SCI_MAX_CLAIMS && offset != SCI_NO_VALUE; i++) {
        if (sci_unit_at(query, query->file, offset, &found->unit)) {
            if (!found->unit.dwo_name.kind || !sci_split_unit_of(&found->unit, &found->entries))
                found->entries = found->unit;
            if (find_scopes(found))
                return true;
        }
        offset = sci_dwarf_next_claim(query, offset + 1);
    }
    return false;
}

const char *sci_dwarf_producer(const struct sci_dwarf_query *query)
{
    struct scopes_found found;
    struct sci_entry root;
    if (!find_unit_and_scopes(query, &found) || !found.function ||
        !sci_entry_at(&found.entries, found.entries.root_offset, &root))
        return NULL;
    return sci_unit_string(&found.entries, sci_entry_value(&root, SCI_AT_PRODUCER));
}

/* ---- The chain ---- */

static struct sci_source_frame frame_at_call(const struct sci_unit *unit,
                                             const struct sci_entry *call)
{
    struct sci_source_frame frame = {
        .line = (uint32_t)sci_entry_value(call, SCI_AT_CALL_LINE).number,
        .column = (uint32_t)sci_entry_value(call, SCI_AT_CALL_COLUMN).number,
    };
    struct sci_dwarf_value file = sci_entry_value(call, SCI_AT_CALL_FILE);
    if (file.kind)
        sci_set_source_path(unit, file.number, &frame);
    return frame;
}

size_t sci_dwarf_find(const struct sci_dwarf_query *query, struct sci_source_frame *frames)
{
    struct scopes_found found;
    if (!find_unit_and_scopes(query, &found))
        return 0;
    struct sci_source_frame *frame = frames;
    *frame = (struct sci_source_frame){0};
    if (!sci_find_line(&found.unit, frame) && !found.function)
        return 0;
    /* Without its split unit, nothing says whether the line is that of a function that was inlined.
     * So the line gets a frame with no name, and the symbol another. */
    if (!found.function && found.entries.dwo_name.kind && !found.entries.is_split)
        *++frame = (struct sci_source_frame){0};

    struct sci_entry entry;
    for (const struct sci_scope *call = found.innermost_call; call;
         call = call->to_outer ? call - call->to_outer : NULL) {
        bool is_full = frame == &frames[SCI_MAX_INLINE_FRAMES - 1];
        if (is_full && call->to_outer)
            continue;
        if (!sci_entry_at(&found.entries, call->offset, &entry))
            return 0;
        struct sci_source_frame outer = frame_at_call(&found.unit, &entry);
        if (!is_full)
            frame++->function = function_name_of(&found.entries, &entry);
        *frame = outer;
    }
    if (found.function && !query->skips_outermost_name &&
        sci_entry_at(&found.entries, found.function->offset, &entry))
        frame->function = function_name_of(&found.entries, &entry);
    return (size_t)(frame - frames) + 1;
}
