/* The walk behind the profile formats. See export.h. */
#include "profile/export.h"

#include "base/bytes.h"
#include "symbolize/symbolize.h"

sc_status sci_export_begin(struct sci_export **begun, sc_writer *writer, struct sci_counts counts,
                           size_t first_counter, size_t counter_count)
{
    size_t available = counts.counter_count;
    if (counter_count == 0 || first_counter >= available ||
        counter_count > available - first_counter)
        return SC_INVALID_ARGUMENT;
    struct sci_export *walk = *begun = sci_map(sizeof *walk);
    if (!walk)
        return SC_NO_MEMORY;
    walk->counts = counts;
    walk->first_counter = first_counter;
    walk->counter_count = counter_count;
    walk->frames.options = sci_report_options(writer);
    sci_out_begin(&walk->out, writer);
    sci_out_widen(&walk->out);
    return SC_OK;
}

sc_status sci_export_end(struct sci_export *walk)
{
    sc_status status = sci_out_end(&walk->out);
    if (status == SC_OK)
        status = walk->frames.failure;
    sci_frames_release(&walk->frames);
    sci_hash_table_release(&walk->sites);
    sci_arena_release(&walk->arena);
    sci_unmap(walk, sizeof *walk);
    return status;
}

/* Moves to the next stack with a count, and hides nothing of it. */
static bool read_counted_stack(struct sci_export *walk)
{
    sc_depot *depot = walk->counts.depot;
    while (walk->out.status == SC_OK && (walk->stack = sc_depot_next(depot, walk->stack))) {
        for (size_t i = 0; i < walk->counter_count; i++) {
            if (sci_count_of(walk->counts, walk->stack, walk->first_counter + i) > 0) {
                walk->depth = sc_depot_get(depot, walk->stack, walk->pcs, SC_STACK_MAX_DEPTH);
                walk->generation = sc_depot_generation(depot, walk->stack);
                walk->first = walk->hidden_inlined_count = 0;
                return true;
            }
        }
    }
    return false;
}

static bool site_keys_are_equal(struct sci_site_key a, struct sci_site_key b)
{
    return a.pc == b.pc && a.generation == b.generation &&
           a.hidden_inlined_count == b.hidden_inlined_count && a.is_exact == b.is_exact;
}

static struct sci_site *find_or_add_site(struct sci_export *walk, size_t index, bool *is_new)
{
    struct sci_site_key key = {walk->pcs[index], walk->generation,
                               index == walk->first ? walk->hidden_inlined_count : 0,
                               sc_depot_is_exact(walk->counts.depot, walk->stack, index)};
    uint64_t hash = key.pc + key.generation * SCI_GOLDEN_RATIO;
    uint64_t *list = sci_export_check(walk, sci_hash_table_add(&walk->sites, hash));
    *is_new = false;
    if (!list)
        return NULL;
    struct sci_site *newest = (struct sci_site *)(uintptr_t)*list, *site;
    for (site = newest; site; site = site->next)
        if (site_keys_are_equal(site->key, key))
            return site;
    site = sci_export_check(walk, sci_arena_take(&walk->arena, sizeof *site));
    if (site) {
        *site = (struct sci_site){.key = key, .next = newest};
        *list = (uintptr_t)site;
        *is_new = true;
    }
    return site;
}

struct sci_site *sci_export_site(struct sci_export *walk, size_t index)
{
    bool is_new;
    return find_or_add_site(walk, index, &is_new);
}

void sci_export_prepare(struct sci_export *walk, size_t depth)
{
    if (walk->frames.options->no_symbols)
        return;
    struct sci_array lookups = {0};
    while (read_counted_stack(walk)) {
        for (size_t index = 0; index < SCI_MIN(depth, walk->depth); index++) {
            bool is_new;
            const struct sci_site *site = find_or_add_site(walk, index, &is_new);
            struct sci_lookup *lookup = is_new ? sci_array_add(&lookups, sizeof *lookup, 1) : NULL;
            if (lookup)
                *lookup = (struct sci_lookup){.address = site->key.pc - !site->key.is_exact,
                                              .generation = site->key.generation};
        }
    }
    sci_symbolize_together(lookups.items, lookups.count);
    sci_array_release(&lookups);
}

/* The iterator never hides a whole stack, so it gets the address above one that has no name. */
static void judge_site(struct sci_export *walk, struct sci_site *site)
{
    const uintptr_t pcs[] = {site->key.pc, 0};
    sci_frames_start(&walk->frames, (struct sci_stack){.pcs = pcs,
                                                       .first_is_exact = site->key.is_exact,
                                                       .generation = site->key.generation,
                                                       .end = SCI_COUNT(pcs)});
    site->is_hidden = walk->frames.stack.first > 0;
    site->inlined_count_to_hide = (uint32_t)walk->frames.hidden_inlined_count;
    site->is_judged = true;
}

bool sci_export_next_stack(struct sci_export *walk)
{
    if (!read_counted_stack(walk))
        return false;
    for (size_t index = 0; index < walk->depth; index++) {
        struct sci_site *site = sci_export_site(walk, index);
        if (!site)
            return false;
        if (!site->is_judged)
            judge_site(walk, site);
        if (!site->is_hidden) {
            walk->first = index;
            walk->hidden_inlined_count = site->inlined_count_to_hide;
            break;
        }
    }
    return true;
}

void sci_export_seek(struct sci_export *walk, size_t index)
{
    walk->frames.stack = sci_stack_in_depot(walk->counts.depot, walk->stack);
    walk->frames.stack.first = walk->first;
    walk->frames.hidden_inlined_count = walk->hidden_inlined_count;
    sci_frames_seek(&walk->frames, index);
}

sc_frame sci_export_named(struct sci_export *walk, const sc_frame *frame)
{
    sc_frame named = *frame;
    if (named.function)
        return named;
    const sc_place *place = &walk->frames.place;
    const char *module = place->module     ? sci_base_name(place->module)
                         : place->unloaded ? "unloaded code"
                                           : "unknown";
    size_t size = sci_string_length(module) + sizeof "[]";
    char *name = sci_export_check(walk, sci_arena_take(&walk->arena, size));
    if (name)
        sc_snprintf(name, size, *module == '[' ? "%s" : "[%s]", module);
    named.function = name ? name : "";
    return named;
}
