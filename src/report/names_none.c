/* For ports with no loader, unwinder or terminal: reports show bare addresses. */
#include "report/names.h"

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    (void)address, (void)how, (void)generation;
    *place = (sc_place){0};
    return SC_UNSUPPORTED;
}

void sci_release_names(sc_place *place)
{
    (void)place;
}

void sci_name_stack(struct sci_stack *stack, sc_place *storage)
{
    (void)stack, (void)storage;
}

bool sci_address_was_reused(uintptr_t address)
{
    (void)address;
    return false;
}

sc_stack_id sci_capture_own_stack(sc_depot *depot)
{
    (void)depot;
    return SC_STACK_NONE;
}

bool sci_writer_wants_color(const sc_writer *writer)
{
    (void)writer;
    return false;
}
