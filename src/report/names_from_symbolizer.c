/* Names from ELF and DWARF, for ports that have the symbolizer. */
#include "base/memory.h"
#include "jit/jit.h"
#include "modules/modules.h"
#include "report/frames.h"
#include "report/names.h"
#include "symbolize/symbolize.h"

#include <sancommon/unwind.h>

/* It only saves time, so it may fail. */
static void symbolize_whole_stack(struct sci_stack *stack)
{
    size_t count = stack->end - stack->first;
    struct sci_lookup *lookups = count > 1 ? sci_map(count * sizeof *lookups) : NULL;
    if (!lookups)
        return;
    for (size_t index = stack->first; index < stack->end; index++)
        lookups[index - stack->first] = (struct sci_lookup){
            .address = sci_stack_pc(stack, index) - !sci_stack_pc_is_exact(stack, index),
            .generation = stack->generation};
    sci_symbolize_together(lookups, count);
    sci_unmap(lookups, count * sizeof *lookups);
}

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation,
                           struct sci_stack *stack)
{
    sc_status status;
    if (stack && stack->wants_all_names) {
        if (sci_symbolize_if_known(place, address, how, generation, &status))
            return status;
        stack->wants_all_names = false;
        symbolize_whole_stack(stack);
    }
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
