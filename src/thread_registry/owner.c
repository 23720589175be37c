/* Ties records to the threads that own them: recognition, adoption, and the finish at exit.
 * A record names its owner by serial, which neither a reused OS id nor a fork can confuse. */
#include "output/out.h"
#include "thread_registry/change.h"

enum {
    /* How far the running threads may grow past twice their number before the next reap. */
    THREADS_BETWEEN_REAPS = 32,
    OWN_THREAD_LOCK_TIMEOUT_MS = 100
};

/* What each thread keeps, for all registries together. */
struct registered_thread {
    /* Where its record was last found. Only a hint. Relaxed: only this thread uses it. */
    _Atomic uint32_t last_slot;
    bool has_record;
    /* A registry gave it a record that it could not mark as its own just then. */
    bool has_unowned_record;
    bool is_described;
    struct sci_os_thread description;
};

SCI_DEFINE_THREAD_PART(registry, struct registered_thread, registry_part)

static const struct sci_os_thread *describe_own_thread(struct sci_thread *self)
{
    struct registered_thread *part = registry_part(self);
    if (!part->is_described) {
        sci_os_describe_thread(&part->description);
        part->is_described = true;
    }
    return &part->description;
}

/* ---- Becoming the owner ---- */

/* Returns the entry to commit so that the calling thread owns `record`. */
static struct sci_thread_entry owned_entry(struct sci_thread_record *record,
                                           struct sci_thread *self)
{
    struct sci_thread_entry entry = record->entry;
    if (!entry.info.stack_high) {
        entry.info.stack_low = describe_own_thread(self)->stack_low;
        entry.info.stack_high = describe_own_thread(self)->stack_high;
    }
    entry.info.state = SC_THREAD_RUNNING;
    entry.info.os_id = self->os_id;
    entry.owner = self->serial;
    record->owner_state = self;
    registry_part(self)->has_record = true;
    return entry;
}

static void own_running_record(struct sci_registry *state, struct sci_thread_record *record,
                               struct sci_thread *self)
{
    struct sci_thread_entry entry = owned_entry(record, self);
    sci_registry_commit(state, record, &entry);
}

void sci_change_start_own(struct sci_thread_change *change, struct sci_thread *self)
{
    struct sci_thread_entry entry = owned_entry(change->record, self);
    sci_change_commit(change, change->record, &entry, SC_ON_START);
}

void sci_change_start_new_thread(struct sci_thread_change *change, struct sci_thread *self)
{
    struct sci_thread_entry entry = owned_entry(change->record, self);
    uint64_t handle = describe_own_thread(self)->handle;
    sci_change_claim(change, SCI_BY_OS_ID, self->os_id, SCI_CLAIM_FROM_OS);
    if (!entry.info.user_id &&
        sci_change_claim(change, SCI_BY_USER_ID, handle, SCI_CLAIM_FROM_OS) == SC_OK)
        entry.info.user_id = handle;
    sci_change_commit(change, change->record, &entry, SC_ON_START);
}

/* Takes a record that another thread started with this one's OS id. The caller has its answer
 * either way, so this does not wait: a later call or the thread's exit does it instead. */
static void try_to_own_record(struct sci_registry *state, struct sci_thread *self,
                              struct sci_thread_record *record, sc_thread_id id)
{
    struct sci_thread_change change;
    if (!sci_change_try_begin(&change, state)) {
        registry_part(self)->has_record = registry_part(self)->has_unowned_record = true;
        return;
    }
    if (record->entry.info.id == id && record->entry.info.state == SC_THREAD_RUNNING)
        own_running_record(state, record, self);
    sci_change_end(&change, SC_OK);
}

/* ---- Who is running? ---- */

static sc_thread_id recognize_own_thread(struct sci_registry *state, struct sci_thread *self)
{
    struct sci_thread_entry entry;
    struct sci_thread_record *record =
        sci_registry_look_up(state, SCI_BY_OS_ID, self->os_id, &entry);
    if (!record || (entry.owner && entry.owner != self->serial))
        return SC_THREAD_NONE;
    if (!entry.owner)
        try_to_own_record(state, self, record, entry.info.id);
    atomic_store_explicit(&registry_part(self)->last_slot, record->slot, memory_order_relaxed);
    return entry.info.id;
}

/* Ends the change, which has begun. */
static sc_thread_id adopt_own_thread(struct sci_thread_change *change, struct sci_thread *self)
{
    /* A handler, or the thread's creator, may have got there first. */
    sc_thread_id id = recognize_own_thread(change->state, self);
    bool is_main = describe_own_thread(self)->is_main;
    sc_thread_spec spec = {.kind = is_main ? SC_THREAD_REGULAR : SC_THREAD_WORKER};
    if (id == SC_THREAD_NONE && sci_change_add(change, &spec, NULL) == SC_OK) {
        id = change->record->entry.info.id;
        sci_change_start_new_thread(change, self);
    }
    sci_change_end(change, SC_OK);
    sci_registry_reap_if_due(change->state);
    return id;
}

/* Not inlined, so that sc_registry_self needs no stack frame. */
SCI_NOINLINE static sc_thread_id recognize_or_adopt(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return SC_THREAD_NONE;
    sc_thread_id id = recognize_own_thread(state, self);
    struct sci_thread_change change;
    if (id == SC_THREAD_NONE && sci_change_open(&change, registry) == SC_OK)
        id = adopt_own_thread(&change, self);
    return id;
}

/* Returns the id in a record if `self` owns it, without copying the entry: a runtime asks at every
 * malloc. Ids never repeat, so the same id before and after means that the owner belongs to it. */
static inline sc_thread_id id_if_owned(const struct sci_thread_record *record,
                                       const struct sci_thread *self)
{
    if (!record || !self)
        return SC_THREAD_NONE;
    sc_thread_id id = SCI_REGISTRY_LOAD(record->words[SCI_ENTRY_WORD(info.id)]);
    bool is_owned = SCI_REGISTRY_LOAD(record->words[SCI_ENTRY_WORD(owner)]) == self->serial &&
                    SCI_REGISTRY_LOAD(record->words[SCI_ENTRY_WORD(info.id)]) == id;
    return is_owned ? id : SC_THREAD_NONE;
}

sc_thread_id sc_registry_self(sc_registry *registry)
{
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return SC_THREAD_NONE;
    uint32_t slot = atomic_load_explicit(&registry_part(self)->last_slot, memory_order_relaxed);
    sc_thread_id id = id_if_owned(sci_registry_record(sci_registry_state(registry), slot), self);
    return SCI_LIKELY(id != SC_THREAD_NONE) ? id : recognize_or_adopt(registry);
}

void *sc_registry_payload(sc_registry *registry, sc_thread_id id)
{
    struct sci_registry *state = sci_registry_state(registry);
    struct sci_thread_record *record = sci_registry_record(state, sci_thread_slot(id));
    if (!record || id == SC_THREAD_NONE)
        return NULL;
    /* A record is never dropped while its owner runs. */
    bool is_on_record = id_if_owned(record, sci_thread_cached()) == id ||
                        sc_registry_get(registry, id, NULL) == SC_OK;
    return is_on_record ? sci_registry_payload(state, record) : NULL;
}

/* ---- The calling thread in every registry ---- */

static bool read_own_entry(struct sci_registry *state, struct sci_thread *self,
                           struct sci_thread_entry *entry)
{
    if (!sci_registry_look_up(state, SCI_BY_OS_ID, self->os_id, entry))
        return false;
    return entry->owner ? entry->owner == self->serial : registry_part(self)->has_unowned_record;
}

/* `visit` runs without the lock. */
static void visit_every_registry(struct sci_thread *self,
                                 void (*visit)(struct sci_registry *, struct sci_thread *))
{
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    if (!sci_lock_was_acquired(lock))
        return;
    for (struct sci_registry *state = sci_registries.first; state; state = state->next) {
        atomic_fetch_add(&state->visitors, 1);
        sci_registries_unlock(lock);
        visit(state, self);
        lock = sci_registries_lock(SCI_FOREVER);
        sci_registry_leave(state); /* It stays on the list while the lock is held. */
    }
    sci_registries_unlock(lock);
}

static void finish_in_registry(struct sci_registry *state, struct sci_thread *self)
{
    struct sci_thread_entry entry;
    struct sci_thread_change change;
    if (!read_own_entry(state, self, &entry) || entry.info.state != SC_THREAD_RUNNING ||
        sci_change_begin_for(&change, state, entry.info.id) != SC_OK)
        return;
    if (change.record->entry.info.state == SC_THREAD_RUNNING) {
        if (!change.record->entry.owner)
            own_running_record(state, change.record, self);
        sci_change_finish(&change, change.record);
    }
    sci_change_end(&change, SC_OK);
}

void sci_registries_end_thread(struct sci_thread *self)
{
    if (registry_part(self)->has_record)
        visit_every_registry(self, finish_in_registry);
}

static void adopt_in_registry(struct sci_registry *state, struct sci_thread *self)
{
    struct sci_thread_change change;
    if (sci_change_begin(&change, state) == SC_OK)
        adopt_own_thread(&change, self);
}

void sci_registries_adopt_own_thread(void)
{
    struct sci_thread *self = sci_thread_self();
    if (self)
        visit_every_registry(self, adopt_in_registry);
}

bool sci_registries_print_own_thread(struct sci_out *out)
{
    struct sci_thread *self = sci_thread_self();
    enum sci_lock_result lock = sci_registries_lock(OWN_THREAD_LOCK_TIMEOUT_MS);
    struct sci_registry *state = self && lock != SCI_LOCK_TIMED_OUT ? sci_registries.first : NULL;
    struct sci_thread_entry entry;
    while (state && !read_own_entry(state, self, &entry))
        state = state->next;
    sci_registries_unlock(lock);
    if (!state)
        return false;

    sci_out_format(out, "T%lld", (long long)sc_thread_number(entry.info.id));
    if (entry.info.name[0]) {
        sci_out_text(out, " \"");
        sci_out_escaped(out, entry.info.name);
        sci_out_text(out, "\"");
    }
    return true;
}

/* ---- Owners that died without reaching their last round of destructors ---- */

sc_status sci_registry_reap(struct sci_registry *state)
{
    struct sci_thread_change change;
    struct sci_thread_record *record;
    sc_status status = sci_change_begin(&change, state);
    for (size_t slot = 0; status == SC_OK && (record = sci_registry_record(state, slot)); slot++) {
        if (record->entry.info.state != SC_THREAD_RUNNING || !sci_record_owner_is_gone(record))
            continue;
        sci_change_finish(&change, record);
        sci_change_end(&change, SC_OK);
        status = sci_change_begin(&change, state);
    }
    if (status != SC_OK)
        return status;
    state->running_after_reap = state->counts.running;
    return sci_change_end(&change, SC_OK);
}

/* The caller has done its own change, so it does not wait. The next thread to start will try. */
void sci_registry_reap_if_due(struct sci_registry *state)
{
    struct sci_thread_change change;
    if (!sci_change_try_begin(&change, state))
        return;
    uint64_t running = state->counts.running;
    bool is_due = running > 2 * state->running_after_reap + THREADS_BETWEEN_REAPS;
    if (is_due || running < state->running_after_reap)
        state->running_after_reap = running;
    sci_change_end(&change, SC_OK);
    if (is_due)
        sci_registry_reap(state);
}

sc_status sc_registry_reap(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    return state ? sci_registry_reap(state) : SC_OK;
}
