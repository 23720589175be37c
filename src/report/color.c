/* Decides whether the reader of a report wants colour. */
#include "base/bytes.h"
#include "output/out.h"
#include "report/names.h"

bool sci_writer_wants_color(const sc_writer *writer)
{
    sci_fd fd = sci_writer_fd(writer);
    if (fd == SCI_NO_FD || !sci_os_is_terminal(fd))
        return false;
    /* By its convention, an empty NO_COLOR counts as unset. */
    const char *refusal = sci_os_environment("NO_COLOR"), *terminal = sci_os_environment("TERM");
    return !(refusal && *refusal) && !(terminal && sci_string_equals(terminal, "dumb"));
}
