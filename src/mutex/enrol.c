/* Takes a runtime's mutexes around fork. They form a list in lock order. It only grows, by single
 * stores, so a fork reads it with no lock. The hook's holds have no lock records, since there may
 * be any number of them. Signals are blocked while it takes or releases one, so that a handler
 * always knows whether to pass through the mutex or to wait for it. */
#include "mutex/enrol.h"

#include "base/memory.h"
#include "mutex/nesting.h"
#include "mutex/order.h"
#include "mutex/state.h"
#include "mutex/table.h"
#include "mutex/violation.h"
#include "process/fork.h"
#include "process/lock.h"

static const struct sci_process_hooks enrolment_hooks;

struct enrolment {
    struct sci_held_lock lock; /* First, for sci_next_enrolled. */
    _Atomic(struct enrolment *) next;
    _Atomic(struct sci_thread *) taken_by;
};

static _Atomic(struct enrolment *) enrolments;
_Atomic size_t sci_fork_hook_hold_count;
static struct sci_lock enrolment_lock;
static struct sci_arena enrolment_arena;

/* A type forbids a subset of what each type under it forbids, so its mask is the smaller number. */
static bool is_taken_before(const struct sci_held_lock *a, const struct sci_held_lock *b)
{
    if (a->table != b->table)
        return (uintptr_t)a->table < (uintptr_t)b->table;
    uint64_t a_rank = sci_forbidden_under(a->table, a->type);
    uint64_t b_rank = sci_forbidden_under(b->table, b->type);
    if (a_rank != b_rank)
        return a_rank < b_rank;
    return a->type != b->type ? a->type < b->type : (uintptr_t)a->mutex < (uintptr_t)b->mutex;
}

static sc_status add_enrolment(const struct sci_held_lock *lock)
{
    _Atomic(struct enrolment *) *link = &enrolments;
    while (*link && is_taken_before(&(*link)->lock, lock))
        link = &(*link)->next;
    if (*link && (*link)->lock.mutex == lock->mutex)
        return SC_ALREADY_EXISTS;
    struct enrolment *added = sci_arena_take(&enrolment_arena, sizeof *added);
    if (!added)
        return SC_NO_MEMORY;
    added->lock = *lock;
    added->next = *link;
    *link = added;
    return SC_OK;
}

SCI_NOINLINE sc_status sc_mutex_enrol_for_fork(sc_mutex *mutex)
{
    if (!mutex)
        return SC_INVALID_ARGUMENT;
    struct sci_held_lock lock = sci_describe_call(mutex, false, SCI_CALLER());
    sc_violation_kind fault = sci_mutex_fault(&lock);
    if (fault)
        return fault == SC_VIOLATION_BAD_TABLE ? SC_BAD_LOCK_TABLE : SC_INVALID_ARGUMENT;
    sci_set_hooks(SCI_HOOKS_ENROLLED_MUTEXES, &enrolment_hooks);
    enum sci_lock_result taken = sci_lock_acquire(&enrolment_lock, SCI_RANK_ENROLMENT);
    if (!sci_lock_was_acquired(taken))
        return SC_REENTERED;
    if (taken == SCI_LOCK_ORPHANED)
        enrolment_arena = (struct sci_arena){0};
    sc_status status = add_enrolment(&lock);
    sci_lock_release(&enrolment_lock, taken);
    return status;
}

const struct sci_held_lock *sci_next_enrolled(const struct sci_held_lock *lock)
{
    struct enrolment *next = lock ? ((const struct enrolment *)lock)->next : enrolments;
    return next ? &next->lock : NULL;
}

/* True if the table lets a thread that holds `outer` wait for `inner`. */
static bool table_allows(const struct sci_held_lock *outer, const struct sci_held_lock *inner)
{
    return outer->table == inner->table && !sci_order_fault(outer, inner);
}

/* Unlike a lock call, a fork may take a type that the table does not relate to one that is held. */
static void check_fork_order(struct sci_thread *self, const struct sci_held_lock *enrolled)
{
    for (const struct sci_held_lock *held = NULL; (held = sci_next_held(self, held));) {
        bool is_foreign_leaf = held->table != enrolled->table && sci_order_fault(held, enrolled);
        if (is_foreign_leaf || table_allows(enrolled, held))
            sci_report_violation(SC_VIOLATION_FORK, enrolled, held);
    }
    sci_check_mutex_nesting(self, enrolled);
}

static void note_taken(struct enrolment *entry, struct sci_thread *self)
{
    sci_race_acquire(entry->lock.mutex);
    entry->taken_by = self;
    sci_fork_hook_hold_count++;
}

static void wait_for_enrolled(const struct enrolment *entry, sci_signal_mask signals)
{
    if (sci_wait_for_mutex(entry->lock.mutex, false, &signals))
        return;
    sci_os_restore_signals(signals);
    sci_report_violation(SC_VIOLATION_HOLDER_STOPPED, &entry->lock, NULL);
}

static void release_enrolled(void)
{
    struct sci_thread *self = sci_thread_self();
    sci_signal_mask signals = sci_os_block_signals();
    for (struct enrolment *entry = enrolments; entry; entry = entry->next) {
        if (entry->taken_by != self)
            continue;
        entry->taken_by = NULL;
        sci_fork_hook_hold_count--;
        sc_mutex *mutex = entry->lock.mutex;
        /* A fork handler of the host's may have locked it meanwhile, and still hold it. */
        struct sci_held_lock *record = sci_find_held(self, mutex);
        if (record)
            record->mode &= ~(uint32_t)SCI_HELD_BY_FORK_HOOK;
        if (record && !(record->mode & SCI_HELD_SHARED))
            continue;
        sci_race_release(mutex);
        sci_wake_mutex_waiters(mutex, sci_replace_writer(mutex, record ? SCI_READER : 0));
    }
    sci_os_restore_signals(signals);
}

/* No order is known between tables, or within an ANY_ORDER type, and a wait there could deadlock.
 * So this only tries such a mutex, and returns the first that it cannot get. */
static struct enrolment *take_enrolled_in_order(struct sci_thread *self, bool out_of_order,
                                                sci_signal_mask signals)
{
    const struct sci_held_lock *last = NULL;
    for (struct enrolment *entry = enrolments; entry; entry = entry->next) {
        const struct sci_held_lock *lock = &entry->lock;
        if (entry->taken_by == self || sci_find_held(self, lock->mutex))
            continue;
        out_of_order |= last && last->table != lock->table;
        if (!sci_spin_for_mutex(lock->mutex, false)) {
            if (out_of_order || (last && table_allows(lock, last)))
                return entry;
            wait_for_enrolled(entry, signals);
        }
        note_taken(entry, self);
        last = lock;
    }
    return NULL;
}

static void take_enrolled(void)
{
    struct sci_thread *self = sci_thread_self();
    for (struct enrolment *entry = enrolments; entry; entry = entry->next)
        if (!sci_find_held(self, entry->lock.mutex))
            check_fork_order(self, &entry->lock);
    sci_signal_mask signals = sci_os_block_signals();
    for (struct enrolment *busy = NULL;
         (busy = take_enrolled_in_order(self, busy != NULL, signals));) {
        release_enrolled();
        wait_for_enrolled(busy, signals);
        note_taken(busy, self);
    }
    sci_os_restore_signals(signals);
}

/* The waiters were left behind. So was the holder, if the mutex was enrolled during the fork. */
static void free_enrolled_in_child(void)
{
    struct sci_thread *self = sci_fork_survivor;
    size_t hold_count = 0;
    for (struct enrolment *entry = enrolments; self && entry; entry = entry->next) {
        if (entry->taken_by == self) {
            entry->lock.mutex->state = SCI_WRITER;
            hold_count++;
        } else if (!sci_find_held(self, entry->lock.mutex)) {
            entry->taken_by = NULL;
            entry->lock.mutex->state = 0;
        }
    }
    sci_fork_hook_hold_count = hold_count;
}

bool sci_fork_hook_holds(struct sci_thread *self, const sc_mutex *mutex)
{
    for (struct enrolment *entry = enrolments; entry; entry = entry->next)
        if (entry->lock.mutex == mutex)
            return entry->taken_by == self;
    return false;
}

static void drop_enrolments(void)
{
    enrolments = NULL;
    sci_arena_release(&enrolment_arena);
}

static const struct sci_process_hooks enrolment_hooks = {.before_fork = take_enrolled,
                                                         .reset_child = free_enrolled_in_child,
                                                         .after_fork = release_enrolled,
                                                         .unload = drop_enrolments};
