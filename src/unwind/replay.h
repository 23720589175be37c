/* Tests the guess on a thread's trail, in much less time than a walk takes. */
#ifndef SCI_UNWIND_REPLAY_H
#define SCI_UNWIND_REPLAY_H

#include "unwind/walk.h"

/* `first` is a frame of the calling thread, and its pc is a return address. Returns the id that a
 * capture from there would, if that is the guess, and moves the trail on. Or else returns
 * SC_STACK_NONE. */
sc_stack_id sci_replay_guess(sc_depot *depot, const struct sci_frame *first, size_t skip);

#endif
