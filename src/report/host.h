/* All that reports need beyond the four core components and the core of the platform interface.
 * A port with no unwinder or symbolizer builds a file of src/reduced in place of host.c. */
#ifndef SCI_REPORT_HOST_H
#define SCI_REPORT_HOST_H

#include "base/base.h"

#include <sancommon/stackdepot.h>
#include <sancommon/symbolize.h>
#include <sancommon/writer.h>

/* As sc_symbolize and sc_place_release. SC_UNSUPPORTED, with `place` zeroed, prints addresses. */
sc_status sci_host_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation);
void sci_host_release_place(sc_place *place);

/* Stores the calling thread's stack, or returns SC_STACK_NONE. */
sc_stack_id sci_host_capture(sc_depot *depot);

/* True if the writer's reader wants colour without being asked. */
bool sci_host_shows_color(const sc_writer *writer);

#endif
