/* Ties reports to the symbolizer, the unwinder and the terminal. */
#include "report/host.h"

#include "base/bytes.h"
#include "base/out.h"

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

bool sci_host_shows_color(const sc_writer *writer)
{
    sci_fd fd = sci_writer_fd(writer);
    if (fd == SCI_NO_FD || !sci_os_is_terminal(fd))
        return false;
    /* By its convention, an empty NO_COLOR counts as unset. */
    const char *refusal = sci_os_environment("NO_COLOR"), *terminal = sci_os_environment("TERM");
    return !(refusal && *refusal) && !(terminal && sci_string_equals(terminal, "dumb"));
}
