/* The report gate, which keeps one thread's report from mixing with another's. */
#ifndef SCI_OUTPUT_GATE_H
#define SCI_OUTPUT_GATE_H

#include "process/thread.h"

/* Returns false if the caller is to go on without the gate, and not to leave it. */
bool sci_enter_report_gate(uint32_t timeout_ms);
void sci_leave_report_gate(void);

/* If the caller holds the report gate, lets through `guest`, a thread that it is about to wait for.
 * That thread's reports then come inside the caller's, as a callback's would. 0 ends the loan. */
void sci_lend_report_gate(sci_thread_serial guest);

#endif
