/* What reports need beyond the core components: names for addresses, and the caller's stack.
 * Each port builds one names_*.c file. */
#ifndef SCI_REPORT_NAMES_H
#define SCI_REPORT_NAMES_H

#include "base/base.h"

#include <sancommon/stackdepot.h>
#include <sancommon/symbolize.h>
#include <sancommon/writer.h>

struct sci_stack;

/* As sc_symbolize and sc_place_release, for an exact address. SC_UNSUPPORTED, with `place` zeroed,
 * prints addresses. */
sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation);
void sci_release_names(sc_place *place);

/* Prepares to name all of a stack's addresses, which is quicker together than one by one. It may
 * set stack->names. Those, and the frames that an iterator takes from them, point into `storage`,
 * and last until that is released. */
void sci_name_stack(struct sci_stack *stack, sc_place *storage);

/* True if other code is known to have had the address before the code that has it now. */
bool sci_address_was_reused(uintptr_t address);

/* Stores the calling thread's stack, or returns SC_STACK_NONE. */
sc_stack_id sci_capture_own_stack(sc_depot *depot);

/* True if the writer's reader wants colour without being asked. */
bool sci_writer_wants_color(const sc_writer *writer);

#endif
