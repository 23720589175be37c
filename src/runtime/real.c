/* The public face of the seam's search for an interposed function. */
#include <sancommon/real.h>

#include "platform/platform.h"

sc_function *sc_real_function(const char *name)
{
    return name ? (sc_function *)sci_os_next_function(name) : NULL;
}
