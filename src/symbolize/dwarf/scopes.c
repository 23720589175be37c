/* Walks a tree of entries in one flat pass, so nesting costs no stack. */
#include "symbolize/dwarf/scopes.h"

struct scope_walk {
    const struct sci_dwarf_unit *unit;
    struct sci_array *scopes;
    size_t open; /* One more than the index of the scope whose children are being read, or 0. */
};

/* Reads the entry at the cursor, and returns the cursor after it. */
static SCI_NOINLINE struct sci_cursor add_scope(struct scope_walk *walk,
                                                const struct sci_abbreviation *abbreviation,
                                                struct sci_cursor cursor, struct sci_scope scope)
{
    struct sci_store *store = walk->unit->dwarf->store;
    struct sci_dwarf_entry entry;
    sci_entry_read(walk->unit, abbreviation, &cursor, &entry);
    uint32_t index = (uint32_t)walk->scopes->count;
    struct sci_scope *added = sci_store_add(store, walk->scopes, sizeof *added, 1);
    if (!added || !sci_entry_add_ranges(walk->unit, &entry, &store->new_ranges, index))
        return (struct sci_cursor){0};
    scope.to_outer = walk->open ? (uint32_t)(index + 1 - walk->open) : 0;
    *added = scope;
    if (abbreviation->has_children)
        walk->open = index + 1;
    return cursor;
}

static void close_scope_at_depth(struct scope_walk *walk, uint32_t depth)
{
    const struct sci_scope *scopes = walk->scopes->items;
    if (walk->open && scopes[walk->open - 1].depth == depth) {
        uint32_t to_outer = scopes[walk->open - 1].to_outer;
        walk->open = to_outer ? walk->open - to_outer : 0;
    }
}

/* Takes the cursor by value, so that the walk can keep its own in registers. */
static struct sci_cursor skip_attribute_steps(const struct sci_dwarf_unit *unit,
                                              const struct sci_abbreviation *abbreviation,
                                              struct sci_cursor cursor)
{
    for (size_t i = 0; i < abbreviation->step_count; i++) {
        const struct sci_attribute_step *step = &abbreviation->steps[i];
        sci_cursor_skip(&cursor, step->skipped_bytes);
        if (step->form.encoding <= SCI_ENCODING_MAX_FIXED)
            sci_cursor_skip(&cursor, step->form.encoding);
        else if (step->form.encoding != SCI_ENCODING_IMPLICIT)
            sci_form_read(&cursor, step->form, unit->format);
    }
    return cursor;
}

/* A call with no code of its own is still a link in the chain of those inlined into it. */
static bool is_wanted_scope(const struct sci_abbreviation *abbreviation, enum sci_entry_tag tag)
{
    return abbreviation->tag == tag && (abbreviation->has_code || tag == SCI_TAG_INLINED_CALL);
}

/* Collects the scopes with `tag` in the tree whose root is at `offset`. */
static bool walk_entries(const struct sci_dwarf_unit *unit, uint32_t offset, enum sci_entry_tag tag)
{
    struct sci_cursor cursor = sci_section_view(&unit->dwarf->sections[SCI_DEBUG_INFO],
                                                unit->offset, unit->end - unit->offset);
    sci_cursor_skip(&cursor, offset - unit->offset);
    struct scope_walk walk = {.unit = unit, .scopes = &unit->dwarf->store->new_records};
    uint32_t depth = 0;
    do {
        uint32_t entry_offset = unit->end - (uint32_t)sci_cursor_left(&cursor);
        uint64_t code = sci_cursor_leb(&cursor);
        if (code == 0) {
            close_scope_at_depth(&walk, --depth);
            continue;
        }
        const struct sci_abbreviation *abbreviation = sci_unit_abbreviation(unit, code);
        if (!abbreviation || !sci_store_spend(unit->dwarf->store, 1u + abbreviation->step_count))
            return false;
        if (is_wanted_scope(abbreviation, tag)) {
            struct sci_scope scope = {.entry_offset = entry_offset, .depth = depth};
            cursor = add_scope(&walk, abbreviation, cursor, scope);
        } else {
            if (abbreviation->step_count)
                cursor = skip_attribute_steps(unit, abbreviation, cursor);
            sci_cursor_skip(&cursor, abbreviation->trailing_bytes);
        }
        depth += abbreviation->has_children;
    } while (depth > 0 && sci_cursor_left(&cursor) > 0);
    return !sci_cursor_failed(&cursor);
}

static struct sci_scopes *collect_scopes(const struct sci_dwarf_unit *unit, uint32_t offset,
                                         enum sci_entry_tag tag)
{
    struct sci_store *store = unit->dwarf->store;
    struct sci_scopes *scopes = sci_store_take(store, sizeof *scopes);
    store->new_records.count = store->new_ranges.count = 0;
    if (scopes && walk_entries(unit, offset, tag)) {
        scopes->items = sci_store_take_records(store, sizeof *scopes->items);
        scopes->ranges = sci_ranges_take(store);
    }
    return scopes;
}

/* An inner scope's entry comes after those around it. */
static struct sci_scope *innermost_scope(const struct sci_scopes *scopes, uint64_t address)
{
    struct sci_scope *last = NULL;
    for (const struct sci_range *range = sci_ranges_find(scopes->ranges, address); range;
         range = sci_ranges_find_outer(range, address)) {
        if (!last || &scopes->items[range->value] > last)
            last = &scopes->items[range->value];
    }
    return last;
}

static struct sci_scope *function_with_extent(const struct sci_scopes *functions,
                                              struct sci_span extent)
{
    const struct sci_range *range = sci_ranges_find(functions->ranges, extent.start);
    while (range && (range->low != extent.start || range->high != extent.end))
        range = sci_ranges_find_outer(range, extent.start);
    return range ? &functions->items[range->value] : NULL;
}

bool sci_scopes_find(struct sci_dwarf_unit *unit, uint64_t address,
                     const struct sci_scope **function, const struct sci_scope **call)
{
    *function = *call = NULL;
    if (!unit->functions)
        unit->functions = collect_scopes(unit, unit->root_offset, SCI_TAG_FUNCTION);
    if (!unit->functions || !unit->functions->items)
        return false;
    struct sci_scope *found = innermost_scope(unit->functions, address);
    if (!found)
        return true;
    if (unit->dwarf->has_strays &&
        !(found = function_with_extent(unit->functions, unit->dwarf->symbol)))
        return false;
    if (!found->inlined)
        found->inlined = collect_scopes(unit, found->entry_offset, SCI_TAG_INLINED_CALL);
    if (!found->inlined || !found->inlined->items)
        return false;
    *function = found;
    *call = innermost_scope(found->inlined, address);
    return true;
}
