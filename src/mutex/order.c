/* The rules of the lock order, and the checker's hooks. */
#include "mutex/order.h"

#include "mutex/nesting.h"
#include "mutex/state.h"
#include "mutex/table.h"
#include "mutex/violation.h"
#include "process/hooks.h"

_Atomic size_t sci_unchecked_locks;

size_t sc_unchecked_lock_count(void)
{
    return atomic_load(&sci_unchecked_locks);
}

sc_violation_kind sci_mutex_fault(const struct sci_held_lock *wanted)
{
    sci_start_lock_checker();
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
sc_violation_kind sci_order_fault(const struct sci_held_lock *held,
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

void sci_check_wait(struct sci_thread *self, const struct sci_held_lock *wanted,
                    const struct sci_held_lock *released)
{
    sc_violation_kind fault = sci_mutex_fault(wanted);
    if (fault)
        sci_report_violation(fault, wanted, NULL);
    const struct sci_held_lock *held = sci_find_held(self, wanted->mutex);
    if (held && held != released)
        sci_report_violation(SC_VIOLATION_RELOCK, wanted, held);
    for (held = NULL; (held = sci_next_held(self, held));)
        if (held != released && (fault = sci_order_fault(held, wanted)))
            sci_report_violation(fault, wanted, held);
    if (self && !(wanted->mode & SCI_HELD_BY_FORK_HOOK))
        sci_check_mutex_nesting(self, wanted);
}

static void check_no_locks_at_thread_end(struct sci_thread *self)
{
    const struct sci_held_lock *oldest = sci_next_held(self, NULL);
    if (oldest)
        sci_report_violation(SC_VIOLATION_THREAD_END, NULL, oldest);
}

/* In a forked child, nobody else reads or waits for the mutexes that this thread holds. */
static void forget_other_holders(void)
{
    for (struct sci_held_lock *held = NULL; (held = sci_next_held(sci_fork_survivor, held));) {
        uint32_t state = sci_mutex_state(held->mutex);
        atomic_store(SCI_ATOMIC(held->mutex->state),
                     state & SCI_READERS ? SCI_READER : state & SCI_WRITER);
    }
}

static bool holds_mutex_at(struct sci_thread *self, uintptr_t address)
{
    return sci_find_held(self, (const sc_mutex *)address) != NULL;
}

void sci_start_lock_checker(void)
{
    static const struct sci_process_hooks hooks = {.reset_child = forget_other_holders,
                                                   .end_thread = check_no_locks_at_thread_end};
    static const struct sci_lock_checker checker = {.check_wait = sci_check_lock_nesting,
                                                    .forget = sci_forget_nestings,
                                                    .holds_mutex_at = holds_mutex_at};
    if (atomic_load(&sci_lock_checker))
        return;
    sci_set_hooks(SCI_HOOKS_HELD_MUTEXES, &hooks);
    atomic_store(&sci_lock_checker, &checker);
}
