/* Raises and words lock violations. */
#ifndef SCI_MUTEX_VIOLATION_H
#define SCI_MUTEX_VIOLATION_H

#include "base/out.h"
#include "mutex/held.h"

/* Calls the handler and aborts. `wanted` and `conflict` may be NULL. */
_Noreturn void sci_report_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                                    const struct sci_held_lock *conflict);

enum sci_violation_part { SCI_VIOLATION_TITLE, SCI_VIOLATION_RULE, SCI_VIOLATION_FIX };

/* Prints one line's worth of text, with no newline. */
void sci_print_violation_part(struct sci_out *out, const sc_lock_violation *violation,
                              enum sci_violation_part part);

/* Prints the violation and returns true, if the writer asks for JSON. See SCI_OPTIONAL. */
extern SCI_HIDDEN bool (*sci_print_violation_json)(struct sci_out *out,
                                                   const sc_lock_violation *violation);

#endif
