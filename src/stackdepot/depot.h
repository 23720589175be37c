/* The depot as the rest of the library sees it: stacks with marks, and cursors.
 * Every call is lock-free, safe in a handler, and needs little stack. */
#ifndef SCI_STACKDEPOT_DEPOT_H
#define SCI_STACKDEPOT_DEPOT_H

#include "base/base.h"

#include <sancommon/stackdepot.h>

/* A set of frames: frame i, counted from the innermost, is bit i % 32 of word i / 32. */
enum { SCI_EXACT_WORDS = SC_STACK_MAX_DEPTH / 32 };

/* What is part of a stack's identity besides its frames. */
struct sci_stack_marks {
    /* The frames that are not return addresses, or NULL for none, which is quicker. Bits past the
     * depth are ignored, and words past it are not read. */
    const uint32_t *exact;
    uint32_t generation; /* The newest among the frames' modules. */
    bool is_cut;
};

/* A node of the tree, as a put goes through it: see store.h. The root is all zeros. */
struct sci_cursor_node {
    const struct sci_depot_tail *tail;
    sc_stack_id number;
    uint32_t left; /* The tail's frames below the node. */
};

/* The way to the last stack that was put or read through it, which the next mostly shares.
 * It works zeroed, with any depots in turn, for one call at a time. It stays usable if a call is
 * abandoned half way, as by a fork. Its fields are the depot's. */
struct sci_depot_cursor {
    /* The last `depth` frames, innermost first, and their nodes. The root comes after those. */
    uintptr_t pcs[SC_STACK_MAX_DEPTH];
    struct sci_cursor_node nodes[SC_STACK_MAX_DEPTH + 1];
    uint32_t depth;
    uint64_t store_serial;
};

/* sc_depot_put with marks. Zeroed marks give the same id as sc_depot_put. */
sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                 struct sci_stack_marks marks);

/* The same, for a caller that knows how this stack differs from its last. The `kept_count`
 * outermost frames must be those of the last put through `cursor`, and 0 is always right. Their
 * marks may differ, and that put may have failed or gone to another depot. All of `pcs` must be
 * there, but only the other frames are usually read. `count` is at most SC_STACK_MAX_DEPTH. */
sc_stack_id sci_depot_put_from(sc_depot *depot, struct sci_depot_cursor *cursor,
                               const uintptr_t *pcs, size_t count, size_t kept_count,
                               const struct sci_stack_marks *marks);

/* Puts the stack `callers`, which may be SC_STACK_NONE, with the return address `pc` as a new
 * innermost frame. It keeps the marks of `callers`, with the newer of the two generations.
 * Returns SC_STACK_NONE if `callers` was never issued, or there is no room. */
sc_stack_id sci_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc, uint32_t generation);

/* sc_depot_get that starts at frame `first`, so that a small buffer can take a stack in pieces.
 * Returns the whole stored depth. A call takes time in proportion to `first` plus `capacity`. */
size_t sci_depot_read(sc_depot *depot, sc_stack_id id, size_t first, uintptr_t *pcs,
                      size_t capacity);

#endif
