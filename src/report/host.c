/* Ties reports to the symbolizer and the unwinder. */
#include "report/host.h"

#include <sancommon/unwind.h>

sc_status sci_host_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    return sc_symbolize(place, address, how, generation);
}

void sci_host_release_place(sc_place *place)
{
    sc_place_release(place);
}

sc_stack_id sci_host_capture(sc_depot *depot)
{
    return sc_depot_capture(depot, 0);
}
