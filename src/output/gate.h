/* The report gate, which keeps one thread's report from mixing with another's. */
#ifndef SCI_OUTPUT_GATE_H
#define SCI_OUTPUT_GATE_H

#include "process/thread.h"

enum { SCI_CRASH_PATIENCE_MS = 2000 };

struct sci_output_thread {
    uint32_t ungated_reports; /* Its open sc_report_begin calls that went on without the gate. */
    bool is_crashing;
    /* The frame that called the check handler, and a word in it. See check.c. */
    uintptr_t check_frame, check_mark;
};

SCI_DEFINE_THREAD_PART(output, struct sci_output_thread, sci_output_thread_of)

/* Entries nest. Returns false if the caller is to go on without the gate, and not to leave it. */
bool sci_enter_report_gate(uint32_t timeout_ms);
void sci_leave_report_gate(void);

/* Says whether the calling thread is reporting a crash, and returns what it said before. Such a
 * thread waits two seconds for the gate, once, since the owner may never return. The lock checker
 * lets it print whatever it holds. */
bool sci_set_crashing(bool is_crashing);
/* True if it has said so, or blocks a signal of a crash, as that signal's handler does. Slow. */
bool sci_may_be_crashing(struct sci_thread *self);

#endif
