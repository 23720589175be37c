/* The report gate. It guards no data, so a thread that cannot have it prints all the same: one that
 * the owner is waiting for, one that has stopped the owner, and one that is reporting a crash. */
#include "output/gate.h"

#include "process/lock.h"

#include <sancommon/writer.h>

static struct sci_lock report_gate;
/* The owner's entries beyond its first. Only the owner touches it. */
static uint32_t report_reentries;
/* A crash report has waited for the present owner in vain. Relaxed: it only shortens a wait. */
static _Atomic uint32_t gate_is_jammed;

bool sci_set_crashing(bool is_crashing)
{
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return false;
    struct sci_output_thread *own = sci_output_thread_of(self);
    bool was_crashing = own->is_crashing;
    own->is_crashing = is_crashing;
    return was_crashing;
}

bool sci_may_be_crashing(struct sci_thread *self)
{
    if (sci_is_crashing(self))
        return true;
    sci_signal_mask blocked = sci_os_block_signals();
    sci_os_restore_signals(blocked);
    return sci_os_may_be_in_crash_handler(blocked);
}

/* A crash report gives up after SCI_CRASH_PATIENCE_MS, and any other waits for ever. It is slow to
 * find out whether the caller is in a crash handler, so that is left until the time has passed. */
static enum sci_lock_result acquire_report_gate(struct sci_thread *self, enum sci_report_kind kind)
{
    bool is_fatal = kind == SCI_REPORT_FATAL;
    if (!is_fatal)
        sci_lock_declare_wait(&report_gate, SCI_RANK_GATE);
    bool is_jammed = atomic_load_explicit(&gate_is_jammed, memory_order_relaxed);
    enum sci_lock_result result =
        sci_lock_acquire_within(&report_gate, SCI_RANK_GATE, is_jammed ? 0 : SCI_CRASH_PATIENCE_MS);
    if (result != SCI_LOCK_TIMED_OUT)
        return result;
    if (!is_fatal && !sci_may_be_crashing(self))
        return sci_lock_acquire_within(&report_gate, SCI_RANK_GATE, SCI_FOREVER);
    atomic_store_explicit(&gate_is_jammed, true, memory_order_relaxed);
    return result;
}

bool sci_enter_report_gate(enum sci_report_kind kind)
{
    struct sci_thread *self = sci_thread_self();
    if (self && sci_output_thread_of(self)->ungated_reports > 0)
        return false;
    enum sci_lock_result result = acquire_report_gate(self, kind);
    if (result == SCI_LOCK_TIMED_OUT)
        return false;
    report_reentries = result == SCI_LOCK_REENTERED ? report_reentries + 1 : 0;
    if (result != SCI_LOCK_REENTERED)
        atomic_store_explicit(&gate_is_jammed, false, memory_order_relaxed);
    return true;
}

void sci_leave_report_gate(void)
{
    SCI_ASSERT(sci_lock_is_held(&report_gate));
    if (report_reentries > 0)
        report_reentries--;
    else
        sci_lock_release(&report_gate, SCI_LOCK_TAKEN);
}

static void begin_report(enum sci_report_kind kind)
{
    struct sci_thread *self = sci_thread_self();
    bool has_gate = sci_enter_report_gate(kind);
    if (!self)
        return;
    struct sci_output_thread *own = sci_output_thread_of(self);
    if (!has_gate)
        own->ungated_reports++;
    if (kind == SCI_REPORT_FATAL || own->fatal_reports > 0)
        own->fatal_reports++;
}

void sc_report_begin(void)
{
    begin_report(SCI_REPORT_ORDINARY);
}

void sc_report_begin_fatal(void)
{
    begin_report(SCI_REPORT_FATAL);
}

void sc_report_end(void)
{
    struct sci_thread *self = sci_thread_self();
    if (self && sci_output_thread_of(self)->fatal_reports > 0)
        sci_output_thread_of(self)->fatal_reports--;
    if (self && sci_output_thread_of(self)->ungated_reports > 0)
        sci_output_thread_of(self)->ungated_reports--;
    else if (sci_lock_is_held(&report_gate))
        sci_leave_report_gate();
}
