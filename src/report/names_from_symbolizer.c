/* Names from ELF and DWARF, for ports that have the symbolizer. */
#include "jit/jit.h"
#include "modules/modules.h"
#include "report/names.h"

#include <sancommon/unwind.h>

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    return sc_symbolize(place, address, how, generation);
}

void sci_release_names(sc_place *place)
{
    sc_place_release(place);
}

bool sci_address_was_reused(uintptr_t address)
{
    return sci_module_was_replaced(address) || sci_jit_was_replaced(address);
}

sc_stack_id sci_capture_own_stack(sc_depot *depot)
{
    return sc_depot_capture(depot, 0);
}
