/* Stores a frame-pointer stack. It records modules only if something else links them. */
#include "modules/records.h"
#include "stackdepot/depot.h"
#include "unwind/frame_pointers.h"

#include <sancommon/unwind.h>

SCI_OPTIONAL sci_generation (*sci_generation_of_code)(uintptr_t, struct sci_span *);

static sci_generation newest_generation(const uintptr_t *pcs, size_t count)
{
    sci_generation newest = SCI_GENERATION_NOW;
    struct sci_span same = {0};
    for (size_t i = 0; sci_generation_of_code && i < count; i++) {
        if (sci_span_holds(same, pcs[i] - 1))
            continue;
        sci_generation generation = sci_generation_of_code(pcs[i] - 1, &same);
        newest = SCI_MAX(newest, generation);
    }
    return newest;
}

SCI_NOINLINE sc_stack_id sc_depot_capture_frame_pointers(sc_depot *depot, size_t skip)
{
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES + 1];
    uint32_t exact[SC_CAPTURE_MAX_FRAMES / 32 + 1] = {0};
    size_t found = sci_follow_frame_records((uintptr_t)__builtin_frame_address(0), skip, pcs,
                                            SCI_COUNT(pcs), exact);
    size_t count = SCI_MIN(found, SC_CAPTURE_MAX_FRAMES);
    struct sci_stack_marks marks = {exact, newest_generation(pcs, count), count < found};
    return sci_depot_put_marked(depot, pcs, count, marks);
}
