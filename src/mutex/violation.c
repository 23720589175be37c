/* Turns a broken rule into a record, and hands it to the handler. */
#include "mutex/violation.h"

#include "base/memory.h"
#include "mutex/table.h"

static _Atomic(sc_lock_handler *) lock_handler;

sc_lock_handler *sc_set_lock_handler(sc_lock_handler *handler)
{
    struct sci_thread *self = sci_thread_self();
    if (self)
        self->locals.in_lock_handler = false;
    return atomic_exchange(&lock_handler, handler);
}

SCI_NOINLINE static void describe_use(sc_lock_use *use, const struct sci_held_lock *lock)
{
    static const struct sci_held_lock no_lock;
    if (!lock)
        lock = &no_lock;
    const char *name = sci_lock_type_name(lock->table, lock->type);
    *use = (sc_lock_use){.mutex = lock->mutex,
                         .table = lock->table,
                         .name = name ? name : "?",
                         .type = lock->type,
                         .shared = lock->mode & SCI_HELD_SHARED,
                         .place = lock->place};
}

void sci_report_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                          const struct sci_held_lock *conflict)
{
    sc_lock_violation violation = {.kind = kind, .held_count = conflict != NULL};
    violation.held = &violation.conflict;
    describe_use(&violation.wanted, wanted);
    describe_use(&violation.conflict, conflict);

    /* Mapped, since this may be a small signal stack. */
    struct sci_thread *self = sci_thread_self();
    sc_lock_use *held = self ? sci_map(self->locals.held_count * sizeof *held) : NULL;
    if (held) {
        violation.held = held;
        violation.held_count = 0;
        for (uint32_t index = 0; index < self->locals.held_count; index++)
            if (self->held[index].mutex)
                describe_use(&held[violation.held_count++], &self->held[index]);
    }

    sc_lock_handler *handler = atomic_load(&lock_handler);
    if (handler && !(self && self->locals.in_lock_handler)) {
        if (self)
            self->locals.in_lock_handler = true;
        handler(&violation);
    } else {
        sc_print_lock_violation(NULL, &violation);
    }
    sci_os_abort();
}
