/* Names for ports with a loader but no symbolizer. A frame gets its module, and the symbol that
 * the loader knows there now. */
#include "base/memory.h"
#include "platform/os.h"
#include "report/names.h"

#include <sancommon/unwind.h>

/* A name whose demangled form does not fit stays mangled. */
struct loader_frame {
    sc_frame frame;
    char demangled[4 * SCI_PAGE_BYTES - sizeof(sc_frame)];
};

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    (void)generation;
    struct sci_code_name name;
    *place = (sc_place){.storage = place->storage};
    if (!sci_os_name_code(address, &name))
        return SC_NOT_FOUND;
    place->module = name.module;
    place->module_offset = name.module_offset;
    if (!name.symbol || how & SC_MODULE_ONLY)
        return SC_OK;

    struct loader_frame *named = place->storage ? place->storage : sci_map(sizeof *named);
    if (!named)
        return SC_NO_MEMORY;
    size_t length = sc_demangle(name.symbol, named->demangled, sizeof named->demangled);
    bool is_demangled = length > 0 && length < sizeof named->demangled;
    named->frame = (sc_frame){.function = is_demangled ? named->demangled : name.symbol,
                              .raw_function = name.symbol};
    place->storage = named;
    place->frames = &named->frame;
    place->frame_count = 1;
    place->symbol_offset = name.symbol_offset;
    return SC_OK;
}

void sci_release_names(sc_place *place)
{
    sci_unmap(place->storage, sizeof(struct loader_frame));
    *place = (sc_place){0};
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
    return sc_depot_capture(depot, 0);
}
