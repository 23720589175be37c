/* The functions of a unit, and the calls inlined into a function, by address. */
#ifndef SCI_SYMBOLIZE_DWARF_SCOPES_H
#define SCI_SYMBOLIZE_DWARF_SCOPES_H

#include "symbolize/dwarf/unit.h"

struct sci_scope {
    uint32_t entry_offset; /* In .debug_info. */
    uint32_t depth;
    uint32_t to_outer;          /* How many places back the enclosing inlined call is, or 0. */
    struct sci_scopes *inlined; /* Of a function. NULL until it is first needed. */
};

struct sci_scopes {
    struct sci_scope *items; /* In the order of their entries. NULL if those are corrupt. */
    struct sci_ranges ranges;
};

/* Sets the function that holds `address`, and the innermost call inlined there. Either may be NULL.
 * Returns false if the unit is corrupt, or has only discarded functions there. */
bool sci_scopes_find(struct sci_dwarf_unit *unit, uint64_t address,
                     const struct sci_scope **function, const struct sci_scope **call);

#endif
