/* The depot as the unwinder and reports see it: frames, with the marks that are also part of a
 * stack's identity. Every call is lock-free, safe in a handler, and needs little stack. */
#ifndef SCI_STACKDEPOT_DEPOT_H
#define SCI_STACKDEPOT_DEPOT_H

#include "base/base.h"

#include <sancommon/stackdepot.h>

/* A set of frames: frame i is bit i % 32 of word i / 32. */
enum { SCI_EXACT_WORDS = SC_STACK_MAX_DEPTH / 32 };

struct sci_stack_marks {
    /* The frames that are not return addresses, or NULL for none. Bits past the depth are ignored,
     * and words past it are not read. */
    const uint32_t *exact;
    uint32_t generation; /* The newest among the frames' modules. */
    bool is_cut;
};

/* sc_depot_put with marks. Zeroed marks give the same id as sc_depot_put. */
sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                 struct sci_stack_marks marks);

/* sc_depot_get that starts at frame `first`, so that a small buffer can take a stack in pieces.
 * Returns the whole stored depth. */
size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity);

#endif
