/* Builds the chain of frames at an address. The line table gives the innermost position, and each
 * inlined call gives the position in the frame outside it. */
#include "symbolize/dwarf/lines.h"
#include "symbolize/dwarf/scopes.h"

/* References in a corrupt file may form a loop. Compilers need three at most. */
enum { MAX_NAME_REFERENCES = 8 };

/* Replaces `entry` with the one that it is an instance or the definition of. */
static const struct sci_dwarf_unit *follow_to_declaration(const struct sci_dwarf_unit *unit,
                                                          struct sci_dwarf_entry *entry)
{
    struct sci_dwarf_value target = entry->values[SCI_ATTRIBUTE_ORIGIN];
    if (!target.kind)
        target = entry->values[SCI_ATTRIBUTE_SPECIFICATION];
    if (target.kind == SCI_VALUE_UNIT_REFERENCE)
        target.number += unit->offset;
    else if (target.kind == SCI_VALUE_REFERENCE)
        unit = sci_unit_holding(unit->dwarf, target.number);
    else if (target.kind == SCI_VALUE_ALTERNATE_REFERENCE && unit->dwarf->alternate)
        unit = sci_unit_holding(unit->dwarf->alternate, target.number);
    else
        return NULL;
    return unit && sci_entry_at(unit, target.number, entry) ? unit : NULL;
}

/* Prefers the linkage name, which has the scope and the parameters. Spoils `entry`. */
static const char *function_name_of(const struct sci_dwarf_unit *unit,
                                    struct sci_dwarf_entry *entry)
{
    const char *plain_name = NULL;
    for (unsigned i = 0; unit && i < MAX_NAME_REFERENCES; i++) {
        const char *linkage_name = sci_unit_string(unit, entry->values[SCI_ATTRIBUTE_LINKAGE_NAME]);
        if (linkage_name)
            return linkage_name;
        if (!plain_name)
            plain_name = sci_unit_string(unit, entry->values[SCI_ATTRIBUTE_NAME]);
        unit = follow_to_declaration(unit, entry);
    }
    return plain_name;
}

static struct sci_source_frame frame_at_call(const struct sci_dwarf_unit *unit,
                                             const struct sci_dwarf_entry *call)
{
    struct sci_source_frame frame = {
        .line = (uint32_t)call->values[SCI_ATTRIBUTE_CALL_LINE].number,
        .column = (uint32_t)call->values[SCI_ATTRIBUTE_CALL_COLUMN].number,
    };
    if (call->values[SCI_ATTRIBUTE_CALL_FILE].kind)
        sci_lines_set_path(unit, call->values[SCI_ATTRIBUTE_CALL_FILE].number, &frame);
    return frame;
}

static bool has_corrupt_section(const struct sci_dwarf *dwarf)
{
    for (size_t i = 0; dwarf && i < SCI_DEBUG_SECTION_COUNT; i++) {
        if (dwarf->sections[i].is_corrupt)
            return true;
    }
    return false;
}

/* Each unit that defines an inline function may claim it. The linker kept the first's copy. */
static struct sci_dwarf_unit *find_unit_and_scopes(struct sci_dwarf *dwarf, uint64_t address,
                                                   const struct sci_scope **function,
                                                   const struct sci_scope **call)
{
    uint32_t offset = sci_unit_next_claim(dwarf, address, 0);
    for (unsigned i = 0; i < SCI_MAX_RIVALS && offset != SCI_NO_VALUE; i++) {
        struct sci_dwarf_unit *unit = sci_unit_holding(dwarf, offset);
        if (unit && sci_scopes_find(unit, address, function, call))
            return unit;
        offset = sci_unit_next_claim(dwarf, address, offset + 1);
    }
    return NULL;
}

size_t sci_dwarf_find(struct sci_dwarf *dwarf, uint64_t address, struct sci_source_frame *frames)
{
    const struct sci_scope *function, *call;
    struct sci_dwarf_unit *unit = find_unit_and_scopes(dwarf, address, &function, &call);
    if (!unit)
        return 0;
    struct sci_source_frame *frame = frames;
    *frame = (struct sci_source_frame){0};
    if (!sci_lines_find(unit, address, frame) && !function)
        return 0;

    struct sci_dwarf_entry entry;
    for (; call; call = call->to_outer ? call - call->to_outer : NULL) {
        bool is_full = frame == &frames[SCI_MAX_INLINE_FRAMES - 1];
        if (is_full && call->to_outer)
            continue;
        if (!sci_entry_at(unit, call->entry_offset, &entry))
            return 0;
        struct sci_source_frame outer = frame_at_call(unit, &entry);
        if (!is_full)
            frame++->function = function_name_of(unit, &entry);
        *frame = outer;
    }
    if (function && sci_entry_at(unit, function->entry_offset, &entry))
        frame->function = function_name_of(unit, &entry);
    if (has_corrupt_section(dwarf) || has_corrupt_section(dwarf->alternate))
        return 0;
    return (size_t)(frame - frames) + 1;
}
