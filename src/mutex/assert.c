/* Assertions about the calling thread's locks. */
#include "mutex/order.h"
#include "mutex/violation.h"

static void assert_mutex_held(const sc_mutex *mutex, bool shared_will_do, uintptr_t place)
{
    const struct sci_held_lock *record = sci_find_held(sci_thread_self(), mutex);
    if (record ? shared_will_do || !(record->mode & SCI_HELD_SHARED) : sci_unrecorded_holds > 0)
        return;
    struct sci_held_lock call = sci_describe_call(mutex, shared_will_do, place);
    sci_report_violation(SC_VIOLATION_NOT_HELD, &call, record);
}

SCI_NOINLINE void sc_mutex_assert_held(const sc_mutex *mutex)
{
    assert_mutex_held(mutex, false, SCI_CALLER());
}

SCI_NOINLINE void sc_mutex_assert_read_held(const sc_mutex *mutex)
{
    assert_mutex_held(mutex, true, SCI_CALLER());
}

SCI_NOINLINE void sc_mutex_assert_may_lock(const sc_mutex *mutex)
{
    struct sci_held_lock wanted = sci_describe_call(mutex, false, SCI_CALLER());
    sci_check_acquisition(sci_thread_self(), &wanted, true);
}

SCI_NOINLINE void sc_assert_no_locks_held(void)
{
    const struct sci_held_lock *oldest = sci_oldest_held(sci_thread_self());
    if (oldest)
        sci_report_violation(SC_VIOLATION_LOCKS_HELD,
                             &(struct sci_held_lock){.place = SCI_CALLER()}, oldest);
}
