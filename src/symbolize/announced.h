/* Names code that a JIT announced. */
#ifndef SCI_SYMBOLIZE_ANNOUNCED_H
#define SCI_SYMBOLIZE_ANNOUNCED_H

#include "modules/modules.h"

#include <sancommon/symbolize.h>

/* If `address` was announced code in a stack of that generation, fills `place`, sets *status and
 * returns true. A return address has been moved back already. It takes no lock. */
bool sci_symbolize_announced(sc_place *place, uintptr_t address, unsigned how,
                             sci_generation generation, sc_status *status);

#endif
