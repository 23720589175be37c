/* Names from ELF and DWARF, for ports that have the symbolizer. */
#include "jit/jit.h"
#include "modules/modules.h"
#include "report/frames.h"
#include "report/names.h"
#include "symbolize/place.h"
#include "symbolize/symbolize.h"

#include <sancommon/unwind.h>

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    return sc_symbolize(place, address, how, generation);
}

void sci_release_names(sc_place *place)
{
    sc_place_release(place);
}

/* It only saves time, so it may fail. The storage holds the lookups, and then their answers. */
void sci_name_stack(struct sci_stack *stack, sc_place *storage)
{
    enum { ROOM_PER_ADDRESS_BYTES = 4096 };
    size_t count = stack->end - stack->first;
    if (count < 2 || stack->end > SC_STACK_MAX_DEPTH ||
        !sci_place_reserve(storage,
                           SCI_MIN(stack->end * ROOM_PER_ADDRESS_BYTES, SCI_MAX_SPARE_PLACE_BYTES)))
        return;
    struct sci_lookup *lookups = storage->storage;
    for (size_t index = stack->first; index < stack->end; index++)
        lookups[index] = (struct sci_lookup){.address = sci_stack_exact_pc(stack, index),
                                             .generation = stack->generation};
    size_t room_bytes = storage->storage_bytes - stack->end * sizeof *lookups;
    if (sci_recall_together(lookups + stack->first, count, lookups + stack->end, room_bytes))
        stack->names = lookups;
    else
        sci_symbolize_together(lookups + stack->first, count);
}

bool sci_address_was_reused(uintptr_t address)
{
    return sci_module_was_replaced(address) || sci_jit_was_replaced(address);
}

sc_stack_id sci_capture_own_stack(sc_depot *depot)
{
    return sc_depot_capture(depot, 0);
}
