/* Ties records to the threads that own them: recognition, adoption, and the finish at exit.
 * A record names its owner by serial, which neither a reused OS id nor a fork can confuse. */
#include "output/digits.h"
#include "output/out.h"
#include "thread_registry/change.h"

enum { OWN_THREAD_LOCK_TIMEOUT_MS = 100 };

static struct sci_thread_record *find_own_record(struct sci_registry *state,
                                                 const struct sci_thread *self,
                                                 struct sci_thread_entry *head)
{
    struct sci_thread_record *record = sci_registry_look_up(state, SCI_BY_OS_ID, self->os_id, head);
    if (!record)
        return NULL;
    bool is_own = head->owner ? head->owner == self->serial : self->locals.has_unowned_record;
    return is_own ? record : NULL;
}

static void own_selected_record(struct sci_thread_change *change, struct sci_thread *self);

static void finish_own_record(struct sci_registry *state, struct sci_thread *self, sc_thread_id id)
{
    struct sci_thread_change change;
    if (sci_change_begin_for(&change, state, id) != SC_OK)
        return;
    if (change.record->entry.info.state == SC_THREAD_RUNNING) {
        if (!change.record->entry.owner)
            own_selected_record(&change, self);
        sci_change_finish(&change, change.record);
    }
    sci_change_end(&change, SC_OK);
}

/* Runs in the calling thread's last round of destructors. */
static void finish_in_every_registry(void)
{
    struct sci_thread *self = sci_thread_self();
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    if (lock == SCI_LOCK_REENTERED)
        return;
    for (struct sci_registry *state = sci_registries.first; state; state = state->next) {
        struct sci_thread_entry head;
        if (!find_own_record(state, self, &head) || sci_thread_has_ended(&head.info))
            continue;
        atomic_fetch_add(&state->visitors, 1);
        sci_registries_unlock(lock);
        finish_own_record(state, self, head.info.id);
        lock = sci_registries_lock(SCI_FOREVER);
        sci_registry_leave(state); /* It stays on the list while the lock is held. */
    }
    sci_registries_unlock(lock);
}

static const struct sci_os_thread *describe_own_thread(struct sci_thread *self)
{
    if (!self->locals.is_described) {
        sci_os_describe_thread(&self->locals.description);
        self->locals.is_described = true;
    }
    return &self->locals.description;
}

static void remember_own_slot(struct sci_thread *self, sc_thread_id id)
{
    /* Relaxed: only this thread and its handlers use it, and each use checks it. */
    atomic_store_explicit(&self->locals.registry_slot, sci_thread_slot(id), memory_order_relaxed);
}

/* Makes the calling thread the owner in the copy that is being edited. */
static void own_edited_record(struct sci_thread_change *change, struct sci_thread *self)
{
    sc_thread_info *info = &change->entry.info;
    if (!info->stack_high) {
        info->stack_low = describe_own_thread(self)->stack_low;
        info->stack_high = describe_own_thread(self)->stack_high;
    }
    change->entry.owner = self->serial;
    change->record->owner_block = self;
    self->locals.finish_in_registry = finish_in_every_registry;
    remember_own_slot(self, info->id);
}

static void own_selected_record(struct sci_thread_change *change, struct sci_thread *self)
{
    sci_change_edit(change);
    own_edited_record(change, self);
    sci_registry_commit(change->state, change->record, &change->entry);
}

void sci_change_start_own(struct sci_thread_change *change, struct sci_thread *self)
{
    own_edited_record(change, self);
    change->entry.info.state = SC_THREAD_RUNNING;
    change->entry.info.os_id = self->os_id;
    sci_change_commit(change, SC_ON_START);
}

void sci_change_start_new_thread(struct sci_thread_change *change, struct sci_thread *self)
{
    sc_thread_info *info = sci_change_edit(change);
    uint64_t handle = describe_own_thread(self)->handle;
    sci_change_claim(change, SCI_BY_OS_ID, self->os_id, SCI_CLAIM_FROM_OS);
    if (!info->user_id &&
        sci_change_claim(change, SCI_BY_USER_ID, handle, SCI_CLAIM_FROM_OS) == SC_OK)
        info->user_id = handle;
    sci_change_start_own(change, self);
}

/* Takes a record that another thread started with this one's OS id. The caller has its answer
 * either way, so this does not wait: a later call or the thread's exit does it instead. */
static void try_to_own_record(struct sci_registry *state, struct sci_thread *self,
                              struct sci_thread_record *record, sc_thread_id id)
{
    struct sci_thread_change change;
    if (!sci_change_try_begin(&change, state)) {
        self->locals.has_unowned_record = true;
        self->locals.finish_in_registry = finish_in_every_registry;
        return;
    }
    change.record = record;
    if (record->entry.info.id == id && record->entry.info.state == SC_THREAD_RUNNING)
        own_selected_record(&change, self);
    sci_change_end(&change, SC_OK);
}

static sc_thread_id recognize_own_thread(struct sci_registry *state, struct sci_thread *self)
{
    struct sci_thread_entry head;
    struct sci_thread_record *record =
        sci_registry_look_up(state, SCI_BY_OS_ID, self->os_id, &head);
    if (!record || (head.owner && head.owner != self->serial))
        return SC_THREAD_NONE;
    if (head.owner)
        remember_own_slot(self, head.info.id);
    else
        try_to_own_record(state, self, record, head.info.id);
    return head.info.id;
}

static sc_thread_id adopt_own_thread(struct sci_registry *state, struct sci_thread *self)
{
    struct sci_thread_change change;
    if (sci_change_begin(&change, state) != SC_OK)
        return SC_THREAD_NONE;
    /* A handler, or the thread's creator, may have got there first. */
    sc_thread_id id = recognize_own_thread(state, self);
    bool is_main = describe_own_thread(self)->is_main;
    sc_thread_spec spec = {.kind = is_main ? SC_THREAD_REGULAR : SC_THREAD_WORKER};
    if (id == SC_THREAD_NONE && sci_change_add(&change, &spec, NULL) == SC_OK) {
        id = change.record->entry.info.id;
        sci_change_start_new_thread(&change, self);
    }
    sci_change_end_and_reap(&change);
    return id;
}

sc_thread_id sci_registry_find_or_adopt(sc_registry *registry)
{
    struct sci_registry *state = sci_registry_view(registry);
    struct sci_thread *self = sci_thread_self();
    if (!self)
        return SC_THREAD_NONE;
    sc_thread_id id = recognize_own_thread(state, self);
    if (id != SC_THREAD_NONE || sci_registry_open(registry, &state) != SC_OK)
        return id;
    return adopt_own_thread(state, self);
}

static void adopt_in_every_registry(void)
{
    struct sci_thread *self = sci_thread_self();
    enum sci_lock_result lock = sci_registries_lock(SCI_FOREVER);
    for (struct sci_registry *state = sci_registries.first; self && state; state = state->next) {
        atomic_fetch_add(&state->visitors, 1);
        sci_registries_unlock(lock);
        adopt_own_thread(state, self);
        lock = sci_registries_lock(SCI_FOREVER);
        sci_registry_leave(state); /* It stays on the list while the lock is held. */
    }
    sci_registries_unlock(lock);
}

void (*sci_adopt_system_worker)(void) = adopt_in_every_registry;

SCI_COLD bool sci_registry_print_own_thread(struct sci_out *out)
{
    struct sci_thread *self = sci_thread_self();
    enum sci_lock_result lock = sci_registries_lock(OWN_THREAD_LOCK_TIMEOUT_MS);
    struct sci_registry *state = self && lock != SCI_LOCK_TIMED_OUT ? sci_registries.first : NULL;
    struct sci_thread_record *record = NULL;
    struct sci_thread_entry entry;
    while (state && !(record = find_own_record(state, self, &entry)))
        state = state->next;
    if (record)
        sci_registry_read(state, record, &entry, SCI_ENTRY_WORDS);
    sci_registries_unlock(lock);
    if (!record)
        return false;

    sci_out_number(out, "T", (uint64_t)sc_thread_number(entry.info.id), 10);
    if (entry.info.name[0]) {
        sci_out_text(out, " \"");
        sci_out_escaped(out, entry.info.name);
        sci_out_text(out, "\"");
    }
    return true;
}
