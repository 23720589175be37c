/* The report gate. It guards no data, so a thread that cannot have it prints all the same: one that
 * the owner is waiting for, one that has stopped the owner, and one that is reporting a crash. */
#include "output/gate.h"

#include "process/lock.h"

#include <sancommon/writer.h>

static struct sci_lock report_gate;
/* The owner's entries beyond its first. Only the owner touches it. */
static uint32_t report_reentries;

bool sci_set_crashing(bool is_crashing)
{
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return false;
    struct sci_output_thread *own = sci_output_thread_of(self);
    bool was_crashing = own->is_crashing;
    own->is_crashing = is_crashing;
    own->has_lost_patience &= is_crashing;
    return was_crashing;
}

bool sci_enter_report_gate(uint32_t timeout_ms)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_output_thread *own =
        self ? sci_output_thread_of(self) : &(struct sci_output_thread){0};
    if (own->ungated_reports > 0)
        return false;
    if (own->is_crashing)
        timeout_ms = own->has_lost_patience ? 0 : SCI_CRASH_PATIENCE_MS;
    enum sci_lock_result result = sci_lock_acquire_within(&report_gate, SCI_RANK_GATE, timeout_ms);
    if (result == SCI_LOCK_REENTERED)
        report_reentries++;
    if (result == SCI_LOCK_ORPHANED)
        report_reentries = 0;
    if (result == SCI_LOCK_TIMED_OUT)
        own->has_lost_patience = own->is_crashing;
    return result != SCI_LOCK_TIMED_OUT;
}

void sci_leave_report_gate(void)
{
    SCI_ASSERT(sci_lock_is_held(&report_gate));
    if (report_reentries > 0)
        report_reentries--;
    else
        sci_lock_release(&report_gate, SCI_LOCK_TAKEN);
}

static void begin_report(uint32_t timeout_ms)
{
    struct sci_thread *self = sci_thread_self();
    if (!sci_enter_report_gate(timeout_ms) && self)
        sci_output_thread_of(self)->ungated_reports++;
}

void sc_report_begin(void)
{
    begin_report(SCI_FOREVER);
}

void sc_report_begin_fatal(void)
{
    begin_report(SCI_CRASH_PATIENCE_MS);
}

void sc_report_end(void)
{
    struct sci_thread *self = sci_thread_self();
    if (self && sci_output_thread_of(self)->ungated_reports > 0)
        sci_output_thread_of(self)->ungated_reports--;
    else if (sci_lock_is_held(&report_gate))
        sci_leave_report_gate();
}
