/* Reads the entries of .debug_info (DWARF 5, sections 7.5.3 to 7.5.6).
 *
 * An entry starts with the code of an abbreviation, which lists its attributes and their forms.
 * Here each abbreviation is compiled into steps that read the few attributes that matter and jump
 * over the rest, so that most entries are passed with one addition. */
#include "base/bytes.h"
#include "symbolize/dwarf.h"

/* ---- Forms ---- */

enum form_encoding {
    ENCODING_UNKNOWN,
    ENCODING_FIXED,  /* A number of `size` bytes. */
    ENCODING_OFFSET, /* The same, of the size that the format gives offsets. */
    ENCODING_LEB,
    ENCODING_SIGNED_LEB,
    ENCODING_STRING,
    ENCODING_BLOCK,     /* A length of `size` bytes, and then so many bytes. */
    ENCODING_LEB_BLOCK, /* The same with a LEB128 length. */
    ENCODING_IMPLICIT,  /* The value is in the abbreviation. */
    ENCODING_INDIRECT,  /* The form's code comes before the value. */
};

/* Aligned, so that it is copied in one piece. */
struct form {
    _Alignas(uint32_t) uint8_t encoding; /* A form_encoding. */
    uint8_t size;
    uint8_t kind; /* A sci_value_kind. */
};

static const struct form standard_forms[] = {
    [DW_FORM_addr] = {ENCODING_FIXED, SCI_DWARF_ADDRESS_BYTES, SCI_VALUE_ADDRESS},
    [DW_FORM_addrx] = {ENCODING_LEB, 0, SCI_VALUE_ADDRESS_INDEX},
    [DW_FORM_addrx1] = {ENCODING_FIXED, 1, SCI_VALUE_ADDRESS_INDEX},
    [DW_FORM_addrx2] = {ENCODING_FIXED, 2, SCI_VALUE_ADDRESS_INDEX},
    [DW_FORM_addrx3] = {ENCODING_FIXED, 3, SCI_VALUE_ADDRESS_INDEX},
    [DW_FORM_addrx4] = {ENCODING_FIXED, 4, SCI_VALUE_ADDRESS_INDEX},

    [DW_FORM_data1] = {ENCODING_FIXED, 1, SCI_VALUE_NUMBER},
    [DW_FORM_data2] = {ENCODING_FIXED, 2, SCI_VALUE_NUMBER},
    [DW_FORM_data4] = {ENCODING_FIXED, 4, SCI_VALUE_NUMBER},
    [DW_FORM_data8] = {ENCODING_FIXED, 8, SCI_VALUE_NUMBER},
    [DW_FORM_sdata] = {ENCODING_SIGNED_LEB, 0, SCI_VALUE_NUMBER},
    [DW_FORM_udata] = {ENCODING_LEB, 0, SCI_VALUE_NUMBER},
    [DW_FORM_implicit_const] = {ENCODING_IMPLICIT, 0, SCI_VALUE_NUMBER},
    [DW_FORM_sec_offset] = {ENCODING_OFFSET, 0, SCI_VALUE_NUMBER},
    [DW_FORM_rnglistx] = {ENCODING_LEB, 0, SCI_VALUE_RANGES_INDEX},

    [DW_FORM_string] = {ENCODING_STRING, 0, SCI_VALUE_STRING},
    [DW_FORM_strp] = {ENCODING_OFFSET, 0, SCI_VALUE_STRING_OFFSET},
    [DW_FORM_line_strp] = {ENCODING_OFFSET, 0, SCI_VALUE_LINE_STRING_OFFSET},
    [DW_FORM_strp_sup] = {ENCODING_OFFSET, 0, SCI_VALUE_SUPPLEMENTARY_STRING_OFFSET},
    [DW_FORM_strx] = {ENCODING_LEB, 0, SCI_VALUE_STRING_INDEX},
    [DW_FORM_strx1] = {ENCODING_FIXED, 1, SCI_VALUE_STRING_INDEX},
    [DW_FORM_strx2] = {ENCODING_FIXED, 2, SCI_VALUE_STRING_INDEX},
    [DW_FORM_strx3] = {ENCODING_FIXED, 3, SCI_VALUE_STRING_INDEX},
    [DW_FORM_strx4] = {ENCODING_FIXED, 4, SCI_VALUE_STRING_INDEX},

    [DW_FORM_ref1] = {ENCODING_FIXED, 1, SCI_VALUE_UNIT_REFERENCE},
    [DW_FORM_ref2] = {ENCODING_FIXED, 2, SCI_VALUE_UNIT_REFERENCE},
    [DW_FORM_ref4] = {ENCODING_FIXED, 4, SCI_VALUE_UNIT_REFERENCE},
    [DW_FORM_ref8] = {ENCODING_FIXED, 8, SCI_VALUE_UNIT_REFERENCE},
    [DW_FORM_ref_udata] = {ENCODING_LEB, 0, SCI_VALUE_UNIT_REFERENCE},
    [DW_FORM_ref_addr] = {ENCODING_OFFSET, 0, SCI_VALUE_REFERENCE},
    [DW_FORM_ref_sup4] = {ENCODING_FIXED, 4, SCI_VALUE_SUPPLEMENTARY_REFERENCE},
    [DW_FORM_ref_sup8] = {ENCODING_FIXED, 8, SCI_VALUE_SUPPLEMENTARY_REFERENCE},

    [DW_FORM_block] = {ENCODING_LEB_BLOCK, 0, SCI_VALUE_NONE},
    [DW_FORM_block1] = {ENCODING_BLOCK, 1, SCI_VALUE_NONE},
    [DW_FORM_block2] = {ENCODING_BLOCK, 2, SCI_VALUE_NONE},
    [DW_FORM_block4] = {ENCODING_BLOCK, 4, SCI_VALUE_NONE},
    [DW_FORM_data16] = {ENCODING_FIXED, 16, SCI_VALUE_NONE},
    [DW_FORM_exprloc] = {ENCODING_LEB_BLOCK, 0, SCI_VALUE_NONE},
    [DW_FORM_flag] = {ENCODING_FIXED, 1, SCI_VALUE_NONE},
    [DW_FORM_flag_present] = {ENCODING_FIXED, 0, SCI_VALUE_NONE},
    [DW_FORM_indirect] = {ENCODING_INDIRECT, 0, SCI_VALUE_NONE},
    [DW_FORM_loclistx] = {ENCODING_LEB, 0, SCI_VALUE_NONE},
    [DW_FORM_ref_sig8] = {ENCODING_FIXED, 8, SCI_VALUE_NONE},
};

static struct form extension_form(uint64_t code)
{
    switch (code) {
    case DW_FORM_GNU_addr_index:
        return standard_forms[DW_FORM_addrx];
    case DW_FORM_GNU_str_index:
        return standard_forms[DW_FORM_strx];
    case DW_FORM_GNU_strp_alt:
        return standard_forms[DW_FORM_strp_sup];
    case DW_FORM_GNU_ref_alt:
        return (struct form){ENCODING_OFFSET, 0, SCI_VALUE_SUPPLEMENTARY_REFERENCE};
    default:
        return (struct form){ENCODING_UNKNOWN, 0, SCI_VALUE_NONE};
    }
}

/* The result is never ENCODING_OFFSET. */
SCI_INLINE struct form form_with_code(uint64_t code, struct sci_dwarf_format format)
{
    struct form form =
        code < SCI_COUNT(standard_forms) ? standard_forms[code] : extension_form(code);
    if (form.encoding == ENCODING_OFFSET) {
        /* Only version 2 gave references the size of an address. */
        bool is_wide = code == DW_FORM_ref_addr && format.version == 2;
        form.encoding = ENCODING_FIXED;
        form.size = is_wide ? SCI_DWARF_ADDRESS_BYTES : format.offset_bytes;
    }
    return form;
}

static struct sci_dwarf_value read_value(struct sci_cursor *cursor, struct form form,
                                         struct sci_dwarf_format format)
{
    if (SCI_UNLIKELY(form.encoding == ENCODING_INDIRECT))
        form = form_with_code(sci_cursor_leb(cursor), format);
    struct sci_dwarf_value value = {.kind = form.kind};
    switch (form.encoding) {
    case ENCODING_FIXED:
        value.number = sci_cursor_number(cursor, form.size);
        break;
    case ENCODING_LEB:
        value.number = sci_cursor_leb(cursor);
        break;
    case ENCODING_SIGNED_LEB:
        value.number = sci_cursor_signed_leb(cursor);
        break;
    case ENCODING_STRING:
        value.number = (uintptr_t)sci_cursor_string(cursor);
        break;
    case ENCODING_BLOCK:
        sci_cursor_skip(cursor, sci_cursor_number(cursor, form.size));
        break;
    case ENCODING_LEB_BLOCK:
        sci_cursor_skip(cursor, sci_cursor_leb(cursor));
        break;
    default:
        sci_cursor_fail(cursor);
    }
    return value;
}

struct sci_dwarf_value sci_read_form(struct sci_cursor *cursor, uint64_t code,
                                     struct sci_dwarf_format format)
{
    return read_value(cursor, form_with_code(code, format), format);
}

/* ---- Abbreviations ---- */

enum { MAX_ABBREVIATION_BYTES = 512, MAX_ABBREVIATION_STEPS = 48 };

struct attribute_step {
    struct form form;
    uint16_t skipped_bytes; /* Before the value. */
    uint8_t attribute;      /* A sci_attribute. */
    uint32_t implicit_value;
};

struct abbreviation {
    uint32_t code;
    uint32_t first_step;
    uint16_t trailing_bytes; /* After the last step. */
    uint8_t step_count;
    uint8_t tag; /* A DW_TAG_, or 0 if no attribute of such an entry matters. */
    bool has_children, has_code;
};

struct sci_abbreviations {
    const struct attribute_step *steps;
    size_t count;
    struct abbreviation items[];
};

static bool tag_matters(uint64_t tag)
{
    return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine ||
           tag == DW_TAG_compile_unit || tag == DW_TAG_partial_unit || tag == DW_TAG_skeleton_unit;
}

static enum sci_attribute attribute_with_code(uint64_t code)
{
    static const uint8_t standard_attributes[] = {
        [DW_AT_name] = SCI_AT_NAME,
        [DW_AT_linkage_name] = SCI_AT_LINKAGE_NAME,
        [DW_AT_abstract_origin] = SCI_AT_ABSTRACT_ORIGIN,
        [DW_AT_specification] = SCI_AT_SPECIFICATION,
        [DW_AT_low_pc] = SCI_AT_LOW_PC,
        [DW_AT_high_pc] = SCI_AT_HIGH_PC,
        [DW_AT_ranges] = SCI_AT_RANGES,
        [DW_AT_call_file] = SCI_AT_CALL_FILE,
        [DW_AT_call_line] = SCI_AT_CALL_LINE,
        [DW_AT_call_column] = SCI_AT_CALL_COLUMN,
        [DW_AT_stmt_list] = SCI_AT_STMT_LIST,
        [DW_AT_comp_dir] = SCI_AT_COMP_DIR,
        [DW_AT_producer] = SCI_AT_PRODUCER,
        [DW_AT_str_offsets_base] = SCI_AT_STR_OFFSETS_BASE,
        [DW_AT_addr_base] = SCI_AT_ADDR_BASE,
        [DW_AT_rnglists_base] = SCI_AT_RNGLISTS_BASE,
        [DW_AT_dwo_name] = SCI_AT_DWO_NAME,
    };
    switch (code) {
    case DW_AT_MIPS_linkage_name:
        return SCI_AT_LINKAGE_NAME;
    case DW_AT_GNU_addr_base:
        return SCI_AT_ADDR_BASE;
    case DW_AT_GNU_ranges_base:
        return SCI_AT_RNGLISTS_BASE;
    case DW_AT_GNU_dwo_name:
        return SCI_AT_DWO_NAME;
    case DW_AT_GNU_dwo_id:
        return SCI_AT_DWO_ID;
    default:
        return code < SCI_COUNT(standard_attributes) ? standard_attributes[code] : SCI_AT_OTHER;
    }
}

static bool compile_steps(struct sci_cache *cache, struct sci_cursor *cursor,
                          struct sci_dwarf_format format, struct abbreviation *abbreviation)
{
    for (;;) {
        uint64_t name = sci_cursor_leb(cursor), form_code = sci_cursor_leb(cursor);
        if (name == 0 && form_code == 0)
            return !sci_cursor_failed(cursor);
        struct form form = form_with_code(form_code, format);
        enum sci_attribute attribute = abbreviation->tag ? attribute_with_code(name) : SCI_AT_OTHER;
        bool is_implicit = form.encoding == ENCODING_IMPLICIT;
        uint32_t implicit_value = is_implicit ? (uint32_t)sci_cursor_signed_leb(cursor) : 0;
        if (attribute == SCI_AT_OTHER && (is_implicit || form.encoding == ENCODING_FIXED)) {
            abbreviation->trailing_bytes += form.size;
            continue;
        }
        struct attribute_step *step = sci_scratch_add(cache, SCI_SCRATCH_STEPS, sizeof *step, 1);
        if (!step || abbreviation->step_count++ == MAX_ABBREVIATION_STEPS)
            return false;
        *step = (struct attribute_step){form, abbreviation->trailing_bytes, (uint8_t)attribute,
                                        implicit_value};
        abbreviation->trailing_bytes = 0;
        abbreviation->has_code |= attribute == SCI_AT_LOW_PC || attribute == SCI_AT_RANGES;
    }
}

/* Leaves the abbreviations and their steps in the scratch arrays. */
static bool compile_abbreviations(struct sci_elf_object *file, uint64_t offset,
                                  struct sci_dwarf_format format)
{
    struct sci_cache *cache = file->cache;
    cache->scratch[SCI_SCRATCH_ABBREVIATIONS].count = cache->scratch[SCI_SCRATCH_STEPS].count = 0;
    for (;;) {
        struct sci_cursor cursor =
            sci_section_view(&file->sections[SCI_DEBUG_ABBREV], offset, MAX_ABBREVIATION_BYTES);
        const uint8_t *start = cursor.at;
        uint32_t code = (uint32_t)sci_cursor_leb(&cursor);
        if (code == 0)
            return true;
        struct abbreviation *added =
            sci_scratch_add(cache, SCI_SCRATCH_ABBREVIATIONS, sizeof *added, 1);
        if (!added)
            return false;
        uint64_t tag = sci_cursor_leb(&cursor);
        *added = (struct abbreviation){
            .code = code,
            .first_step = (uint32_t)cache->scratch[SCI_SCRATCH_STEPS].count,
            .tag = (uint8_t)(tag_matters(tag) ? tag : 0),
            .has_children = sci_cursor_byte(&cursor) != DW_CHILDREN_no,
        };
        if (!compile_steps(cache, &cursor, format, added))
            return false;
        offset += (size_t)(cursor.at - start);
    }
}

const struct sci_abbreviations *sci_abbreviations_at(struct sci_elf_object *file, uint64_t offset,
                                                     struct sci_dwarf_format format)
{
    if (offset > UINT32_MAX)
        return NULL;
    /* Units of different formats may share a table, and need different steps. */
    struct sci_cache *cache = file->cache;
    struct sci_cache_key key = {SCI_CACHED_ABBREVIATIONS, file->serial,
                                offset << 16 | (uint64_t)format.version << 8 | format.offset_bytes};
    struct sci_abbreviations *table = sci_cache_find(cache, key);
    if (table || !compile_abbreviations(file, offset, format))
        return table;
    const struct sci_array *items = &cache->scratch[SCI_SCRATCH_ABBREVIATIONS];
    const struct sci_array *steps = &cache->scratch[SCI_SCRATCH_STEPS];
    size_t items_bytes = items->count * sizeof *table->items;
    size_t steps_bytes = steps->count * sizeof *table->steps;
    table =
        steps_bytes ? sci_cache_take(cache, key, sizeof *table + items_bytes + steps_bytes) : NULL;
    if (!table)
        return NULL;
    table->count = items->count;
    sci_copy(table->items, items->items, items_bytes);
    table->steps = sci_copy(table->items + table->count, steps->items, steps_bytes);
    return sci_cache_publish(cache, table);
}

static SCI_NOINLINE const struct abbreviation *search_abbreviations(const struct sci_unit *unit,
                                                                    uint64_t code)
{
    const struct sci_abbreviations *table = unit->abbreviations;
    for (size_t i = 0; i < table->count && sci_cache_spend(unit->file->cache, 1); i++) {
        if (table->items[i].code == code)
            return &table->items[i];
    }
    return NULL;
}

/* Compilers number abbreviations from 1, in order. Returns NULL for an unknown code. */
SCI_INLINE const struct abbreviation *abbreviation_with_code(const struct sci_unit *unit,
                                                             uint64_t code)
{
    const struct sci_abbreviations *table = unit->abbreviations;
    if (SCI_LIKELY(code - 1 < table->count && table->items[code - 1].code == code))
        return &table->items[code - 1];
    return search_abbreviations(unit, code);
}

/* ---- Entries ----
 * These take the cursor by value and return it, so that a walk can keep its own in registers. */

/* Reads the attributes that follow an entry's code. */
static struct sci_cursor read_attributes(const struct sci_unit *unit,
                                         const struct abbreviation *abbreviation,
                                         struct sci_cursor cursor, struct sci_entry *entry)
{
    const struct attribute_step *step = &unit->abbreviations->steps[abbreviation->first_step];
    sci_fill(entry->kinds, SCI_VALUE_NONE, sizeof entry->kinds);
    for (size_t left = abbreviation->step_count; left > 0; left--, step++) {
        sci_cursor_skip(&cursor, step->skipped_bytes);
        struct sci_dwarf_value value = {step->implicit_value, SCI_VALUE_NUMBER};
        if (step->form.encoding != ENCODING_IMPLICIT)
            value = read_value(&cursor, step->form, unit->format);
        entry->numbers[step->attribute] = value.number;
        entry->kinds[step->attribute] = (uint8_t)value.kind;
    }
    sci_cursor_skip(&cursor, abbreviation->trailing_bytes);
    return cursor;
}

static struct sci_cursor skip_steps(const struct sci_unit *unit,
                                    const struct abbreviation *abbreviation,
                                    struct sci_cursor cursor)
{
    const struct attribute_step *step = &unit->abbreviations->steps[abbreviation->first_step];
    for (size_t left = abbreviation->step_count; left > 0; left--, step++) {
        sci_cursor_skip(&cursor, step->skipped_bytes);
        if (step->form.encoding == ENCODING_FIXED)
            sci_cursor_skip(&cursor, step->form.size);
        else if (step->form.encoding != ENCODING_IMPLICIT)
            read_value(&cursor, step->form, unit->format);
    }
    return cursor;
}

bool sci_entry_at(const struct sci_unit *unit, uint64_t offset, struct sci_entry *entry)
{
    if (offset < unit->root_offset || offset >= unit->end)
        return false;
    /* An entry does not state its size, and nearly all are small. */
    for (uint64_t size = 256; size <= SCI_MAX_NAME_BYTES; size *= 16) {
        struct sci_cursor cursor = sci_section_view(&unit->file->sections[SCI_DEBUG_INFO], offset,
                                                    SCI_MIN(size, unit->end - offset));
        const struct abbreviation *abbreviation =
            abbreviation_with_code(unit, sci_cursor_leb(&cursor));
        if (!abbreviation)
            return false;
        cursor = read_attributes(unit, abbreviation, cursor, entry);
        if (!sci_cursor_failed(&cursor))
            return true;
    }
    return false;
}

/* ---- Scopes ----
 * A tree of entries is walked in one flat pass, so nesting costs no stack. */

struct scope_table {
    struct sci_range_table table;
    bool is_corrupt;
};

struct scope_walk {
    const struct sci_unit *unit;
    uint32_t end; /* The offset at which the walk's cursor ends. */
    /* The scope whose children are being read. Its index counts from 1, and is 0 if there is none.
     */
    uint32_t open_index, open_depth;
};

static struct sci_cursor add_scope(struct scope_walk *walk, const struct abbreviation *abbreviation,
                                   struct sci_cursor cursor, struct sci_scope scope)
{
    struct sci_cache *cache = walk->unit->file->cache;
    struct sci_entry entry;
    cursor = read_attributes(walk->unit, abbreviation, cursor, &entry);
    uint32_t index = (uint32_t)cache->scratch[SCI_SCRATCH_RECORDS].count;
    scope.end = walk->end - (abbreviation->has_children ? 0 : (uint32_t)sci_cursor_left(&cursor));
    scope.to_outer = walk->open_index ? index + 1 - walk->open_index : 0;
    if (sci_table_add_record(cache, &scope, sizeof scope) == SCI_NO_VALUE ||
        !sci_add_entry_ranges(walk->unit, &entry, index))
        return (struct sci_cursor){0};
    if (abbreviation->has_children) {
        walk->open_index = index + 1;
        walk->open_depth = scope.depth;
    }
    return cursor;
}

static void close_scope(struct scope_walk *walk, uint32_t end)
{
    struct sci_scope *scopes = walk->unit->file->cache->scratch[SCI_SCRATCH_RECORDS].items;
    struct sci_scope *closed = &scopes[walk->open_index - 1];
    closed->end = end;
    walk->open_index = closed->to_outer ? walk->open_index - closed->to_outer : 0;
    walk->open_depth = (closed - closed->to_outer)->depth;
}

/* Collects the scopes with `tag` in the tree of entries from `offset` to `end`. */
static bool walk_entries(const struct sci_unit *unit, uint32_t offset, uint32_t end, uint8_t tag)
{
    struct sci_cursor cursor =
        sci_section_stream(&unit->file->sections[SCI_DEBUG_INFO], offset, end - offset);
    struct scope_walk walk = {.unit = unit, .end = end};
    uint32_t depth = 0;
    do {
        uint32_t entry_offset = end - (uint32_t)sci_cursor_left(&cursor);
        uint64_t code = sci_cursor_leb(&cursor);
        if (code == 0) {
            if (--depth == walk.open_depth && walk.open_index)
                close_scope(&walk, end - (uint32_t)sci_cursor_left(&cursor));
            continue;
        }
        const struct abbreviation *abbreviation = abbreviation_with_code(unit, code);
        if (!abbreviation || !sci_cache_spend(unit->file->cache, 1u + abbreviation->step_count))
            return false;
        /* A call with no code of its own is still a link in the chain of those inlined into it. */
        if (abbreviation->tag == tag && (abbreviation->has_code || tag != DW_TAG_subprogram)) {
            struct sci_scope scope = {.offset = entry_offset, .depth = depth};
            cursor = add_scope(&walk, abbreviation, cursor, scope);
        } else {
            if (abbreviation->step_count)
                cursor = skip_steps(unit, abbreviation, cursor);
            sci_cursor_skip(&cursor, abbreviation->trailing_bytes);
        }
        depth += abbreviation->has_children;
    } while (depth > 0 && sci_cursor_left(&cursor) > 0);
    return !sci_cursor_failed(&cursor);
}

static const struct sci_range_table *scopes_under(const struct sci_unit *unit, uint32_t offset,
                                                  uint32_t end, uint8_t tag)
{
    struct sci_cache *cache = unit->file->cache;
    struct sci_cache_key key = {SCI_CACHED_SCOPES, unit->file->serial, (uint64_t)offset << 8 | tag};
    struct scope_table *scopes = sci_cache_find(cache, key);
    if (!scopes) {
        sci_table_begin(cache);
        bool is_sound = walk_entries(unit, offset, end, tag);
        if (!is_sound)
            sci_table_begin(cache);
        scopes = sci_table_take(cache, key, sizeof *scopes, sizeof(struct sci_scope));
        if (scopes)
            scopes->is_corrupt = !is_sound;
        sci_cache_publish(cache, scopes);
    }
    return scopes && !scopes->is_corrupt ? &scopes->table : NULL;
}

const struct sci_range_table *sci_functions_of(const struct sci_unit *unit)
{
    return scopes_under(unit, unit->root_offset, unit->end, DW_TAG_subprogram);
}

const struct sci_range_table *sci_calls_inlined_in(const struct sci_unit *unit,
                                                   const struct sci_scope *function)
{
    return scopes_under(unit, function->offset, function->end, DW_TAG_inlined_subroutine);
}
