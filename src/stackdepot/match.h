/* Hashes a stack, and compares it with a stored one. The hash only finds candidates. */
#ifndef SCI_STACKDEPOT_MATCH_H
#define SCI_STACKDEPOT_MATCH_H

#include "stackdepot/store.h"

SCI_INLINE uint64_t sci_depot_mix(uint64_t value)
{
    return (value ^ (value >> 32)) * UINT64_C(0x9e3779b97f4a7c15);
}

SCI_INLINE uint32_t sci_depot_finish_hash(uint64_t frames_hash, sci_depot_label label)
{
    return sci_hash_index(frames_hash + label, 32);
}

/* Each set has one shape, so that equal sets compare equal. */
uint32_t sci_depot_shape_of_exact_set(const uint32_t *exact, size_t depth);

SCI_INLINE sci_depot_label sci_depot_label_of(size_t depth, struct sci_stack_marks marks)
{
    sci_depot_label label = depth;
    if (SCI_UNLIKELY(marks.is_cut))
        label |= SCI_SHAPE_CUT;
    if (SCI_UNLIKELY(marks.generation))
        label |= (uint64_t)marks.generation << 32 | SCI_SHAPE_HAS_MARKS;
    if (SCI_UNLIKELY(marks.exact))
        label |= sci_depot_shape_of_exact_set(marks.exact, depth);
    return label;
}

/* Takes any count, and uses vectors if the store does. */
uint64_t sci_depot_hash_frames(const struct sci_depot_store *store, const uintptr_t *pcs,
                               size_t count);

/* Says whether the chain at `block` holds just the key's frames from `pcs` on, in whole nodes. */
bool sci_depot_chain_holds(struct sci_depot_store *store, sci_depot_ref block, const uintptr_t *pcs,
                           const struct sci_depot_key *key);

/* Says whether a record from the index is the key's stack. */
bool sci_depot_record_holds(struct sci_depot_store *store, sci_depot_ref ref,
                            const struct sci_depot_key *key);

#endif
