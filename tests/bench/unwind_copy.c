/* Built twice, as two shared objects that each hold their own copy of the library. So neither of
 * our two measured calls fills the other's caches or memo. */
#include "unwind_methods.h"

#include <sancommon/unwind.h>

#ifdef CAPTURES
static sc_depot depot;
static _Thread_local sc_stack_id last_id __attribute__((tls_model("initial-exec")));

size_t take_by_capture(uintptr_t *pcs)
{
    (void)pcs;
    last_id = sc_depot_capture(&depot, 0);
    return 0;
}

size_t read_last_capture(uintptr_t *pcs)
{
    return sc_depot_get(&depot, last_id, pcs, MAX_FRAMES);
}
#else
size_t take_by_unwind(uintptr_t *pcs)
{
    return keep_frame(sc_unwind(pcs, MAX_FRAMES));
}
#endif
