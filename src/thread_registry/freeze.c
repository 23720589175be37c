/* The freeze: a gate that sci_change_begin waits at. It is not the lock of changes, so a fork and
 * other registries carry on while a collector holds it. */
#include "thread_registry/change.h"

sc_status sc_registry_freeze(sc_registry *registry)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_thread_change change;
    sc_status status = self ? sci_change_open(&change, registry) : SC_NO_MEMORY;
    if (status != SC_OK)
        return status;
    struct sci_registry *state = change.state;
    sci_thread_serial freezer = state->freezer;
    /* Only a fork handler gets past another thread's freeze, and it cannot wait for the thaw. */
    if (freezer && freezer != self->serial)
        return sci_change_end(&change, SC_REENTERED);
    state->freeze_depth = freezer ? state->freeze_depth + 1 : 1;
    atomic_store(&state->freezer, self->serial);
    sci_change_end(&change, SC_OK);
    /* A collector must not be sent to the stack of a dead thread. */
    return freezer ? SC_OK : sci_registry_reap(state);
}

sc_status sc_registry_thaw(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread *self = sci_thread_self();
    if (!state || !self || state->freezer != self->serial)
        return SC_NOT_FROZEN;
    struct sci_thread_change change;
    sc_status status = sci_change_begin(&change, state);
    if (status != SC_OK)
        return status;
    if (--state->freeze_depth == 0)
        sci_registry_lift_freeze(state);
    return sci_change_end(&change, SC_OK);
}
