/* Raises and words lock violations. */
#ifndef SCI_MUTEX_VIOLATION_H
#define SCI_MUTEX_VIOLATION_H

#include "mutex/held.h"
#include "output/out.h"

/* Calls the handler and aborts. `wanted` and `conflict` may be NULL. */
_Noreturn void sci_report_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                                    const struct sci_held_lock *conflict);

/* The same in two steps, for a caller that has more to fill in. */
sc_lock_violation sci_describe_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                                         const struct sci_held_lock *conflict);
_Noreturn void sci_raise_violation(sc_lock_violation *violation);

enum sci_violation_part { SCI_VIOLATION_TITLE, SCI_VIOLATION_RULE, SCI_VIOLATION_FIX };

/* Prints one line's worth of text, with no newline. */
void sci_print_violation_part(struct sci_out *out, const sc_lock_violation *violation,
                              enum sci_violation_part part);

#endif
