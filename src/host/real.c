/* The public face of the platform interface's search for an interposed function. */
#include <sancommon/real.h>

#include "platform/os.h"

sc_function *sc_real_function(const char *name)
{
    return name ? (sc_function *)sci_os_next_function(name) : NULL;
}
