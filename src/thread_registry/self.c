/* The two queries that a runtime makes at every malloc. */
#include "thread_registry/change.h"

/* Returns the id in a record if `self` owns it. Ids never repeat, so the same id before and after
 * means that the owner between them belongs to it. */
SCI_INLINE sc_thread_id id_if_owned(const struct sci_thread_record *record,
                                    const struct sci_thread *self)
{
    /* Acquire: keeps the three loads in order, and pairs with the stores of a commit. */
    sc_thread_id id = atomic_load_explicit(&record->words[SCI_ID_WORD], memory_order_acquire);
    uint64_t owner = atomic_load_explicit(&record->words[SCI_OWNER_WORD], memory_order_acquire);
    bool is_owned = owner == self->serial &&
                    id == atomic_load_explicit(&record->words[SCI_ID_WORD], memory_order_acquire);
    return is_owned ? id : SC_THREAD_NONE;
}

sc_thread_id sc_registry_self(sc_registry *registry)
{
    struct sci_thread *self = sci_thread_self();
    struct sci_registry *state = sci_registry_state(registry);
    if (SCI_LIKELY(self && state)) {
        /* Relaxed: only this thread and its handlers write it, and it is checked below. */
        uint32_t slot = atomic_load_explicit(&self->locals.registry_slot, memory_order_relaxed);
        const struct sci_thread_record *record = sci_registry_record(state, slot);
        sc_thread_id id = record ? id_if_owned(record, self) : SC_THREAD_NONE;
        if (SCI_LIKELY(id != SC_THREAD_NONE))
            return id;
    }
    return sci_registry_find_or_adopt(registry);
}

SCI_NOINLINE static bool record_holds_thread(struct sci_registry *state,
                                             const struct sci_thread_record *record,
                                             sc_thread_id id)
{
    struct sci_thread_entry head;
    sci_registry_read(state, record, &head, SCI_ENTRY_HEAD_WORDS);
    return sci_thread_id_status(&head.info, id) == SC_OK;
}

void *sc_registry_payload(sc_registry *registry, sc_thread_id id)
{
    struct sci_registry *state = sci_registry_state(registry);
    struct sci_thread_record *record = sci_registry_record_of(state, id);
    if (!record)
        return NULL;
    /* A record is never dropped while its owner runs. Without TLS, asking would cost more. */
    struct sci_thread *self = sci_tls_get();
    bool is_own = self && id != SC_THREAD_NONE && id_if_owned(record, self) == id;
    return is_own || record_holds_thread(state, record, id) ? sci_registry_payload(state, record)
                                                            : NULL;
}
