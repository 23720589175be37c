/* Compiles a table of abbreviations (DWARF 5, section 7.5.3). */
#include "symbolize/dwarf/abbreviations.h"

#include "base/bytes.h"

enum { MAX_ABBREVIATION_BYTES = 512, MAX_ABBREVIATION_STEPS = 48 };

static enum sci_entry_tag entry_tag_of(uint64_t code)
{
    switch (code) {
    case 0x11: /* compile_unit */
    case 0x3c: /* partial_unit */
    case 0x4a: /* skeleton_unit */
        return SCI_TAG_UNIT;
    case 0x2e: /* subprogram */
        return SCI_TAG_FUNCTION;
    case 0x1d: /* inlined_subroutine */
        return SCI_TAG_INLINED_CALL;
    default:
        return SCI_TAG_OTHER;
    }
}

static enum sci_attribute attribute_of(uint64_t code)
{
    static const uint8_t attributes[] = {
        [0x03] = SCI_ATTRIBUTE_NAME,          [0x10] = SCI_ATTRIBUTE_LINE_TABLE,
        [0x11] = SCI_ATTRIBUTE_LOW_PC,        [0x12] = SCI_ATTRIBUTE_HIGH_PC,
        [0x1b] = SCI_ATTRIBUTE_FOLDER,        [0x31] = SCI_ATTRIBUTE_ORIGIN,
        [0x47] = SCI_ATTRIBUTE_SPECIFICATION, [0x55] = SCI_ATTRIBUTE_RANGES,
        [0x57] = SCI_ATTRIBUTE_CALL_COLUMN,   [0x58] = SCI_ATTRIBUTE_CALL_FILE,
        [0x59] = SCI_ATTRIBUTE_CALL_LINE,     [0x6e] = SCI_ATTRIBUTE_LINKAGE_NAME,
        [0x72] = SCI_ATTRIBUTE_STRINGS_BASE,  [0x73] = SCI_ATTRIBUTE_ADDRESSES_BASE,
        [0x74] = SCI_ATTRIBUTE_RANGES_BASE,
    };
    enum { LINKAGE_NAME_BEFORE_VERSION_4 = 0x2007 };
    if (code == LINKAGE_NAME_BEFORE_VERSION_4)
        return SCI_ATTRIBUTE_LINKAGE_NAME;
    return code < sizeof attributes ? attributes[code] : SCI_ATTRIBUTE_OTHER;
}

static bool compile_steps(struct sci_cursor *cursor, struct sci_dwarf_format format,
                          struct sci_abbreviation *abbreviation, struct sci_attribute_step *steps)
{
    for (;;) {
        uint64_t name = sci_cursor_leb(cursor), form = sci_cursor_leb(cursor);
        if (name == 0 && form == 0)
            return !sci_cursor_failed(cursor);
        struct sci_attribute_step step = {
            .skipped_bytes = abbreviation->trailing_bytes,
            .form = sci_form_of(form, format),
            .attribute = abbreviation->tag ? (uint8_t)attribute_of(name) : SCI_ATTRIBUTE_OTHER,
        };
        bool is_implicit = step.form.encoding == SCI_ENCODING_IMPLICIT;
        if (is_implicit)
            step.implicit_value = (uint32_t)sci_cursor_long_leb(cursor, true);
        if (!step.attribute && (is_implicit || step.form.encoding <= SCI_ENCODING_MAX_FIXED)) {
            if (!is_implicit)
                abbreviation->trailing_bytes += step.form.encoding;
            continue;
        }
        if (abbreviation->step_count == MAX_ABBREVIATION_STEPS)
            return false;
        steps[abbreviation->step_count++] = step;
        abbreviation->trailing_bytes = 0;
        abbreviation->has_code |=
            step.attribute == SCI_ATTRIBUTE_LOW_PC || step.attribute == SCI_ATTRIBUTE_RANGES;
    }
}

static bool add_abbreviation(struct sci_store *store, struct sci_cursor *cursor, uint32_t code,
                             struct sci_dwarf_format format)
{
    struct sci_attribute_step steps[MAX_ABBREVIATION_STEPS];
    struct sci_abbreviation *added = sci_store_add(store, &store->new_records, sizeof *added, 1);
    if (!added)
        return false;
    *added = (struct sci_abbreviation){.code = code};
    added->tag = (uint8_t)entry_tag_of(sci_cursor_leb(cursor));
    added->has_children = sci_cursor_byte(cursor);
    if (!compile_steps(cursor, format, added, steps))
        return false;
    if (added->step_count == 0)
        return true;
    struct sci_attribute_step *kept = sci_store_take(store, added->step_count * sizeof *steps);
    added->steps = kept ? sci_copy(kept, steps, added->step_count * sizeof *steps) : NULL;
    return kept != NULL;
}

static bool compile_abbreviations(struct sci_dwarf *dwarf, uint64_t offset,
                                  struct sci_dwarf_format format)
{
    dwarf->store->new_records.count = 0;
    for (;;) {
        struct sci_cursor cursor =
            sci_section_view(&dwarf->sections[SCI_DEBUG_ABBREV], offset, MAX_ABBREVIATION_BYTES);
        const uint8_t *start = cursor.at;
        uint32_t code = (uint32_t)sci_cursor_leb(&cursor);
        if (code == 0)
            return true;
        if (!add_abbreviation(dwarf->store, &cursor, code, format))
            return false;
        offset += (size_t)(cursor.at - start);
    }
}

const struct sci_abbreviations *sci_abbreviations_at(struct sci_dwarf *dwarf, uint64_t offset,
                                                     struct sci_dwarf_format format)
{
    const struct sci_abbreviations **shared =
        &dwarf->abbreviations[sci_hash_index(offset, SCI_SHARED_ABBREVIATION_BITS)];
    if (*shared && (*shared)->offset == offset &&
        sci_compare(&(*shared)->format, &format, sizeof format) == 0)
        return *shared;
    struct sci_abbreviations *table = sci_store_take(dwarf->store, sizeof *table);
    if (!table || !compile_abbreviations(dwarf, offset, format))
        return NULL;
    *table = (struct sci_abbreviations){
        .offset = offset,
        .format = format,
        .items = sci_store_take_records(dwarf->store, sizeof *table->items),
        .count = dwarf->store->new_records.count,
    };
    return *shared = table->items ? table : NULL;
}
