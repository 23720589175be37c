/* The plain frame-pointer walk, for its two public calls. */
#ifndef SCI_UNWIND_FRAME_POINTERS_H
#define SCI_UNWIND_FRAME_POINTERS_H

#include "base/base.h"

/* Lists return addresses from the frame record at `record`, less the first `skip`. If `exact` is
 * not NULL, it marks there the frames that no call returns to. */
size_t sci_follow_frame_records(uintptr_t record, size_t skip, uintptr_t *pcs, size_t capacity,
                                uint32_t *exact);

#endif
