/* Says where, and on which thread, a lock violation or a failed check happened. The words are as
 * good as the linked components allow. */
#ifndef SCI_OUTPUT_FATAL_H
#define SCI_OUTPUT_FATAL_H

#include "output/out.h"

struct sc_lock_violation;

/* Prints the call that returns to `return_address`: by name if reports are linked. */
void sci_out_call_site(struct sci_out *out, uintptr_t return_address);
/* Prints the calling thread: as a registry knows it, or else by its OS id. */
void sci_out_own_thread(struct sci_out *out);
/* Prints its stack from the frame of `return_address` outwards, if reports are linked. */
void sci_out_own_stack(struct sci_out *out, uintptr_t return_address);
/* Prints the violation and returns true, if reports are linked and the writer asks for JSON. */
bool sci_out_violation_json(struct sci_out *out, const struct sc_lock_violation *violation);

/* Prints the calling thread as `T3 "worker"` and returns true, or prints nothing. */
typedef bool sci_thread_printer(struct sci_out *out);
void sci_set_thread_printer(sci_thread_printer *printer);

/* What reports lend to the functions above. */
struct sci_fatal_printers {
    void (*call_site)(struct sci_out *out, uintptr_t return_address);
    void (*own_stack)(struct sci_out *out, uintptr_t return_address);
    bool (*violation_json)(struct sci_out *out, const struct sc_lock_violation *violation);
};

/* A violation may come before any report, and before any constructor, so no call can set this.
 * Instead fatal.c defines it weakly as NULL, and reports define it again in a file that all their
 * users link. Only fatal.c may read it: a reference from another file would pull reports in. */
extern SCI_HIDDEN const struct sci_fatal_printers *sci_fatal_printers;

#endif
