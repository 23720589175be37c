/* What the rest of the library may ask of the unwinder, besides the public calls. */
#ifndef SCI_UNWIND_UNWIND_H
#define SCI_UNWIND_UNWIND_H

#include "modules/modules.h"

#include <sancommon/stackdepot.h>

/* `generation` is the least that names this frame. Returns false to stop the walk. */
typedef bool sci_frame_visitor(uintptr_t pc, bool is_exact, sci_generation generation,
                               void *context);

/* Visits each frame, however many there are, from `ucontext` or, if that is NULL, from the caller.
 * Returns true if it reached a root. Safe wherever sc_unwind is. */
bool sci_unwind_each(const void *ucontext, sci_frame_visitor *visit, void *context);

/* sc_depot_capture from a live frame of this thread, as sci_caller_frame gave it. */
struct sci_frame;
sc_stack_id sci_depot_capture_from(sc_depot *depot, const struct sci_frame *frame, size_t skip);

#endif
