/* What reports and profiles use of the symbolizer, beside its public calls. */
#ifndef SCI_SYMBOLIZE_SYMBOLIZE_H
#define SCI_SYMBOLIZE_SYMBOLIZE_H

#include <sancommon/symbolize.h>

/* As sc_symbolize, but returns false rather than read a module's files. */
bool sci_symbolize_if_known(sc_place *place, uintptr_t address, unsigned how, uint32_t generation,
                            sc_status *status);

struct sci_lookup {
    uintptr_t address; /* Exact: a return address has been moved back. */
    uint32_t generation;

    /* Private. */
    uint32_t file_position;
    const struct sci_module *module;
};

/* Leaves the answers for these addresses in the cache. It works them out in the order of the debug
 * data, so that each part of that is read once. It spoils the array, in which addresses may repeat.
 */
void sci_symbolize_together(struct sci_lookup *lookups, size_t count);

#endif
