/* Says where and on which thread something went wrong. */
#ifndef SCI_BASE_PLACE_H
#define SCI_BASE_PLACE_H

#include "base/out.h"

/* Prints the call that returns to `return_address`: by name if reports are linked. */
void sci_out_place(struct sci_out *out, uintptr_t return_address);
/* Prints the calling thread: as a registry knows it, or else by its OS id. */
void sci_out_own_thread(struct sci_out *out);
/* Prints its stack from the frame of `return_address` outwards, if reports are linked. */
void sci_out_own_stack(struct sci_out *out, uintptr_t return_address);

/* Defined by the report component. See SCI_OPTIONAL. */
extern SCI_HIDDEN void (*sci_print_place)(struct sci_out *out, uintptr_t return_address);
extern SCI_HIDDEN void (*sci_print_own_stack)(struct sci_out *out, uintptr_t return_address);

#endif
