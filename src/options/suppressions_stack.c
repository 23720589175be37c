/* Matches a whole stack against suppressions. Only its users link the symbolizer. */
#include "options/suppressions.h"
#include "stackdepot/depot.h"

#include <sancommon/symbolize.h>

static bool place_is_suppressed(sc_suppressions *suppressions, const char *kind,
                                const sc_place *place)
{
    for (size_t i = 0; i < place->frame_count; i++) {
        const sc_frame *frame = &place->frames[i];
        if (sc_suppressions_match(suppressions, kind, frame->function) ||
            sc_suppressions_match(suppressions, kind, frame->file))
            return true;
    }
    return sc_suppressions_match(suppressions, kind, place->module);
}

bool sc_suppressions_match_stack(sc_suppressions *suppressions, const char *kind, sc_depot *depot,
                                 sc_stack_id stack)
{
    if (!suppressions->first)
        return false;
    sc_place place = {0};
    uintptr_t pc;
    bool matched = false;
    for (size_t i = 0; !matched && i < sci_depot_read(depot, stack, i, &pc, 1); i++) {
        unsigned how = sc_depot_is_exact(depot, stack, i) ? SC_EXACT_PC : SC_RETURN_ADDRESS;
        sc_symbolize(&place, pc, how, sc_depot_generation(depot, stack));
        matched = place_is_suppressed(suppressions, kind, &place);
    }
    sc_place_release(&place);
    return matched;
}
