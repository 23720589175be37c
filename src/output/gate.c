/* The report gate. It guards no data, so a fork need not take it: a child that finds it held by a
 * thread left behind takes it over. */
#include "output/gate.h"

#include "process/lock.h"

#include <sancommon/writer.h>

enum { GATE_LOAN_POLL_MS = 16 };

static struct sci_lock report_gate;
/* The owner's entries beyond its first. Only the owner touches it. */
static uint32_t report_reentries;
static _Atomic sci_thread_serial report_guest; /* See sci_lend_report_gate. */

static bool is_calling_thread(sci_thread_serial serial)
{
    struct sci_thread *self = sci_thread_self();
    return self && self->serial == serial;
}

void sci_lend_report_gate(sci_thread_serial guest)
{
    if (is_calling_thread(report_gate.owner))
        report_guest = guest;
}

static enum sci_lock_result acquire_report_gate(uint32_t timeout_ms)
{
    if (timeout_ms != SCI_FOREVER)
        return sci_lock_acquire_within(&report_gate, timeout_ms);
    enum sci_lock_result result;
    do
        result = sci_lock_acquire_within(&report_gate,
                                         is_calling_thread(report_guest) ? 0 : GATE_LOAN_POLL_MS);
    while (result == SCI_LOCK_TIMED_OUT && !is_calling_thread(report_guest));
    return result;
}

bool sci_enter_report_gate(uint32_t timeout_ms)
{
    enum sci_lock_result result = acquire_report_gate(timeout_ms);
    if (result == SCI_LOCK_REENTERED)
        report_reentries++;
    if (result == SCI_LOCK_ORPHANED) {
        report_reentries = 0;
        report_guest = 0;
    }
    return result != SCI_LOCK_TIMED_OUT;
}

void sci_leave_report_gate(void)
{
    if (report_reentries > 0)
        report_reentries--;
    else
        sci_lock_release(&report_gate, SCI_LOCK_TAKEN);
}

void sc_report_begin(void)
{
    sci_enter_report_gate(SCI_FOREVER);
}

void sc_report_end(void)
{
    /* Entering once more shows that this thread is the owner. */
    if (!sci_enter_report_gate(0))
        return;
    if (report_reentries > 0)
        report_reentries--;
    sci_leave_report_gate();
}
