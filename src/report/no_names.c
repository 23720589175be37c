/* Stands in for report/host.c where there is no loader, unwinder or terminal. */
#include "report/host.h"

sc_status sci_host_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    (void)address, (void)how, (void)generation;
    *place = (sc_place){0};
    return SC_UNSUPPORTED;
}

void sci_host_release_place(sc_place *place)
{
    (void)place;
}

sc_stack_id sci_host_capture(sc_depot *depot)
{
    (void)depot;
    return SC_STACK_NONE;
}

bool sci_host_shows_color(const sc_writer *writer)
{
    (void)writer;
    return false;
}
