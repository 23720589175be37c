/* Matches a whole stack against suppressions. Only its users link the symbolizer. */
#include "options/suppressions.h"
#include "report/frames.h"

bool sc_suppressions_match_stack(sc_suppressions *suppressions, const char *kind, sc_depot *depot,
                                 sc_stack_id stack)
{
    if (!suppressions->first)
        return false;
    struct sci_frames frames = {.options = sci_report_options(NULL)};
    bool matched = false;
    sci_frames_start(&frames, sci_stack_in_depot(depot, stack));
    while (!matched && sci_frames_next(&frames))
        matched = sc_suppressions_match(suppressions, kind, frames.frame->function) ||
                  sc_suppressions_match(suppressions, kind, frames.frame->file) ||
                  sc_suppressions_match(suppressions, kind, frames.place.module);
    sci_frames_release(&frames);
    return matched;
}
