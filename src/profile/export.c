/* The walk behind the profile formats. A scratch depot serves as the table of frames already met,
 * since it maps any few words to a zeroed payload. */
#include "profile/export.h"

#include "base/bytes.h"
#include "stackdepot/depot.h"

sc_status sci_export_begin(struct sci_export **begun, sc_writer *writer, sc_depot *depot,
                           size_t first_counter, size_t counter_count)
{
    size_t available = depot->payload_bytes / sizeof(uint64_t);
    if (counter_count == 0 || first_counter >= available ||
        counter_count > available - first_counter)
        return SC_INVALID_ARGUMENT;
    struct sci_export *walk = *begun = sci_map(sizeof *walk);
    if (!walk)
        return SC_NO_MEMORY;
    walk->depot = depot;
    walk->first_counter = first_counter;
    walk->counter_count = counter_count;
    walk->notes.payload_bytes = sizeof(union sci_export_note);
    sci_out_begin(&walk->out, writer);
    return SC_OK;
}

sc_status sci_export_end(struct sci_export *walk)
{
    sc_status status = sci_out_end(&walk->out);
    if (status == SC_OK)
        status = walk->naming_status;
    sc_place_release(&walk->place);
    sc_depot_destroy(&walk->notes);
    sci_arena_release(&walk->names);
    sci_unmap(walk, sizeof *walk);
    return status;
}

bool sci_export_next_stack(struct sci_export *walk)
{
    sc_depot *depot = walk->depot;
    while (walk->out.status == SC_OK && (walk->stack = sc_depot_next(depot, walk->stack))) {
        for (size_t i = 0; i < walk->counter_count; i++) {
            if (sc_profile_get(depot, walk->stack, walk->first_counter + i) > 0) {
                walk->depth = sc_depot_get(depot, walk->stack, walk->pcs, SC_STACK_MAX_DEPTH);
                walk->generation = sc_depot_generation(depot, walk->stack);
                return true;
            }
        }
    }
    return false;
}

void *sci_export_check(struct sci_export *walk, void *memory)
{
    if (!memory && walk->out.status == SC_OK)
        walk->out.status = SC_NO_MEMORY;
    return memory;
}

union sci_export_note *sci_export_note(struct sci_export *walk, const uintptr_t *key, size_t words)
{
    sc_stack_id id = sc_depot_put(&walk->notes, key, words);
    return sci_export_check(walk, sc_depot_payload(&walk->notes, id));
}

static unsigned export_frame_kind(struct sci_export *walk, size_t frame)
{
    return sc_depot_is_exact(walk->depot, walk->stack, frame) ? SC_EXACT_PC : SC_RETURN_ADDRESS;
}

union sci_export_note *sci_export_frame_note(struct sci_export *walk, size_t frame)
{
    uintptr_t key[] = {walk->pcs[frame], export_frame_kind(walk, frame), walk->generation};
    return sci_export_note(walk, key, SCI_COUNT(key));
}

size_t sci_export_symbolize(struct sci_export *walk, size_t frame)
{
    sc_status status = sc_symbolize(&walk->place, walk->pcs[frame], export_frame_kind(walk, frame),
                                    walk->generation);
    if (status == SC_NO_MEMORY || status == SC_IO_ERROR)
        walk->naming_status = status;
    return SCI_MAX(walk->place.frame_count, 1);
}

sc_frame sci_export_call(struct sci_export *walk, size_t call)
{
    const sc_place *place = &walk->place;
    sc_frame named = call < place->frame_count ? place->frames[call] : (sc_frame){0};
    if (named.function)
        return named;
    const char *module = place->module     ? place->module
                         : place->unloaded ? "unloaded code"
                                           : "unknown";
    for (const char *letter = module; *letter; letter++)
        if (*letter == '/')
            module = letter + 1;
    size_t size = sci_string_length(module) + sizeof "[]";
    char *name = sci_export_check(walk, sci_arena_take(&walk->names, size));
    if (name)
        sc_snprintf(name, size, *module == '[' ? "%s" : "[%s]", module);
    named.function = name ? name : "";
    return named;
}
