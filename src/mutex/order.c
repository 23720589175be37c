/* The rules of the lock order. */
#include "mutex/order.h"

#include "mutex/exclusion.h"
#include "mutex/table.h"
#include "mutex/violation.h"

struct sci_held_lock sci_describe_call(const sc_mutex *mutex, bool shared, uintptr_t place)
{
    return (struct sci_held_lock){.mutex = (sc_mutex *)mutex,
                                  .table = mutex->table,
                                  .place = place,
                                  .type = sci_mutex_type(mutex),
                                  .mode = shared ? SCI_HELD_SHARED : 0};
}

sc_violation_kind sci_mutex_fault(const struct sci_held_lock *wanted)
{
    if (!wanted->table)
        return SC_VIOLATION_UNINITIALIZED;
    if (wanted->type < SC_MAX_LOCK_TYPES && sci_forbidden_under(wanted->table, wanted->type))
        return SC_VIOLATION_NONE;
    if (!sci_close_table(wanted->table))
        return SC_VIOLATION_BAD_TABLE;
    return sci_lock_type_name(wanted->table, wanted->type) ? SC_VIOLATION_NONE
                                                           : SC_VIOLATION_UNDEFINED_TYPE;
}

/* Between two tables, only the rule for leaves applies. */
static sc_violation_kind order_fault(const struct sci_held_lock *held,
                                     const struct sci_held_lock *wanted)
{
    const sc_lock_table *table = held->table;
    unsigned flags = sci_lock_flags(table, held->type);
    if (table == wanted->table && held->type == wanted->type) {
        if (!(flags & SC_LOCK_MULTI))
            return SC_VIOLATION_SAME_TYPE;
        bool ascends = (uintptr_t)held->mutex < (uintptr_t)wanted->mutex;
        return ascends || flags & SC_LOCK_ANY_ORDER ? SC_VIOLATION_NONE
                                                    : SC_VIOLATION_ADDRESS_ORDER;
    }
    if (flags & SC_LOCK_LEAF)
        return SC_VIOLATION_UNDER_LEAF;
    if (table != wanted->table || sci_may_lock_under(table, held->type, wanted->type))
        return SC_VIOLATION_NONE;
    return sci_may_lock_under(table, wanted->type, held->type) ? SC_VIOLATION_ORDER
                                                               : SC_VIOLATION_UNRELATED;
}

void sci_check_acquisition(struct sci_thread *self, const struct sci_held_lock *wanted, bool waits)
{
    sc_violation_kind fault = sci_mutex_fault(wanted);
    if (fault)
        sci_report_violation(fault, wanted, NULL);
    uint32_t count = self ? self->locals.held_count : 0;
    const struct sci_held_lock *same = waits ? sci_find_held(self, wanted->mutex) : NULL;
    if (same)
        sci_report_violation(SC_VIOLATION_RELOCK, wanted, same);
    for (uint32_t index = 0; waits && index < count; index++)
        if (self->held[index].mutex && (fault = order_fault(&self->held[index], wanted)))
            sci_report_violation(fault, wanted, &self->held[index]);
    if (count == SCI_MAX_HELD_LOCKS)
        sci_report_violation(SC_VIOLATION_TOO_MANY, wanted, NULL);
}
