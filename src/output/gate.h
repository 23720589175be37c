/* The report gate, which keeps one thread's report from mixing with another's. */
#ifndef SCI_OUTPUT_GATE_H
#define SCI_OUTPUT_GATE_H

#include "process/thread.h"

enum { SCI_CRASH_PATIENCE_MS = 2000 };

struct sci_output_thread {
    uint32_t ungated_reports; /* Its open sc_report_begin calls that went on without the gate. */
    uint16_t fatal_reports;   /* Its open ones from an sc_report_begin_fatal inwards. */
    bool is_crashing;
    uintptr_t check_canary; /* An address on the stack, or 0. See check.c. */
};

SCI_DEFINE_THREAD_PART(output, struct sci_output_thread, sci_output_thread_of)

enum sci_report_kind {
    SCI_REPORT_ORDINARY,
    SCI_REPORT_FATAL /* It waits for the gate no longer than SCI_CRASH_PATIENCE_MS. */
};

/* Entries nest. Returns false if the caller is to go on without the gate, and not to leave it. */
bool sci_enter_report_gate(enum sci_report_kind kind);
void sci_leave_report_gate(void);

/* Marks the calling thread as reporting a crash, or as not, and returns the old mark. Such a
 * thread waits two seconds for the gate, once, since the owner may never return. The lock checker
 * lets it print whatever it holds. */
bool sci_set_crashing(bool is_crashing);

/* True if the thread is so marked, or is inside sc_report_begin_fatal. `self` may be NULL. */
static inline bool sci_is_crashing(struct sci_thread *self)
{
    return self &&
           (sci_output_thread_of(self)->is_crashing || sci_output_thread_of(self)->fatal_reports);
}

/* True also if it seems to be in the handler of a crash. Slow. */
bool sci_may_be_crashing(struct sci_thread *self);

#endif
