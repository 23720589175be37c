/* What reports add to a lock violation or a failed check. output/fatal.h and mutex/violation.h say
 * what each of these does. */
#ifndef SCI_REPORT_FATAL_H
#define SCI_REPORT_FATAL_H

#include "output/out.h"

#include <sancommon/lock_violation.h>

void sci_fatal_place(struct sci_out *out, uintptr_t return_address);
void sci_fatal_stack(struct sci_out *out, uintptr_t return_address);
bool sci_fatal_violation_json(struct sci_out *out, const sc_lock_violation *violation);

#endif
