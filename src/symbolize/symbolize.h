/* What reports and profiles use of the symbolizer, beside its public calls. */
#ifndef SCI_SYMBOLIZE_SYMBOLIZE_H
#define SCI_SYMBOLIZE_SYMBOLIZE_H

#include <sancommon/symbolize.h>

struct sci_lookup {
    uintptr_t address;     /* Exact: a return address has been moved back. */
    const sc_place *place; /* Set by sci_recall_together. */
    uint32_t generation;

    /* Private. */
    uint32_t file_position;
    const struct sci_module *module;
    bool is_unshared; /* No other module has had the address. */
};

/* Gives the addresses of one stack, which share a generation, copies of their cached answers, for
 * the cost of one lock. The copies go to `room`, which is aligned for a place. An address gets
 * NULL, and is left to sc_symbolize, if its answer does not fit, if it is not in a module's code,
 * or if other code has ever been there. Returns false, with `place` of no use, if files must be
 * read first. */
bool sci_recall_together(struct sci_lookup *lookups, size_t count, void *room, size_t room_bytes);

/* Leaves the answers for these addresses in the cache. It works them out in the order of the debug
 * data, so that each part of that is read once. It spoils the array, in which addresses may repeat.
 */
void sci_symbolize_together(struct sci_lookup *lookups, size_t count);

#endif
