/* The public calls on a port that can only follow frame pointers, and keeps no record of modules.
 */
#include "stackdepot/depot.h"
#include "unwind/frame_pointers.h"
#include "unwind/stack_reader.h"

SCI_NOINLINE size_t(sc_unwind)(uintptr_t *pcs, size_t capacity)
{
    struct sci_chain chain;
    sci_start_chain(&chain, SCI_OWN_FRAME_RECORD());
    return pcs ? sc_internal_keep_frame(sci_follow_chain(&chain, pcs, capacity)) : 0;
}

static sc_stack_id capture_from_record(sc_depot *depot, uintptr_t record, size_t skip)
{
    uintptr_t pcs[SC_CAPTURE_MAX_FRAMES + 1];
    struct sci_chain chain;
    sci_start_chain(&chain, record);
    size_t count = sci_follow_chain_after(&chain, skip, pcs, SCI_COUNT(pcs));
    uintptr_t last_sp = chain.record + 2 * SCI_WORD_BYTES;
    bool is_whole = count <= SC_CAPTURE_MAX_FRAMES &&
                    (chain.state == SCI_WALK_REACHED_ROOT ||
                     sci_is_at_stack_start(sci_own_stack(sci_thread_self(), last_sp), last_sp));
    struct sci_stack_marks marks = {.exact = sci_exact_bits(&chain.exact), .is_cut = !is_whole};
    return sci_depot_put_marked(depot, pcs, SCI_MIN(count, SC_CAPTURE_MAX_FRAMES), marks);
}

SCI_NOINLINE sc_stack_id(sc_depot_capture)(sc_depot *depot, size_t skip)
{
    return sc_internal_keep_frame_for_id(capture_from_record(depot, SCI_OWN_FRAME_RECORD(), skip));
}

SCI_NOINLINE sc_stack_id(sc_depot_capture_frame_pointers)(sc_depot *depot, size_t skip)
{
    return sc_internal_keep_frame_for_id(capture_from_record(depot, SCI_OWN_FRAME_RECORD(), skip));
}

sc_stack_id sc_depot_put_code(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    return sc_depot_put(depot, pcs, count);
}

sc_stack_id sc_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc)
{
    return sci_depot_push(depot, callers, pc, 0);
}
