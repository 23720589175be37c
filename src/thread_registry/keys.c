/* Passes an OS id or a user id from the thread that had it to a new one. */
#include "thread_registry/change.h"

sc_status sci_change_find_holder(struct sci_thread_change *change, enum sci_thread_key key,
                                 uint64_t value, enum sci_key_claim claim,
                                 struct sci_thread_record **holder)
{
    struct sci_thread_entry head;
    *holder = sci_registry_look_up(change->state, key, value, &head);
    if (*holder == change->record)
        *holder = NULL;
    if (!*holder || sci_thread_has_ended(&head.info))
        return SC_OK;
    /* A user id with no owner may be the runtime's own number, which proves nothing. */
    bool is_superseded = claim == SCI_CLAIM_FROM_OS && (head.owner || key == SCI_BY_OS_ID);
    if (is_superseded || sci_record_owner_is_gone(*holder))
        return SC_OK;
    return key == SCI_BY_OS_ID ? SC_OS_ID_IN_USE : SC_USER_ID_IN_USE;
}

void sci_change_take_key(struct sci_thread_change *change, enum sci_thread_key key,
                         struct sci_thread_record *holder)
{
    if (!sci_thread_has_ended(&holder->entry.info))
        sci_change_finish(change, holder); /* As the newest ended record, it is not dropped. */
    struct sci_thread_entry entry = holder->entry;
    if (key == SCI_BY_OS_ID)
        entry.owner = 0;
    else
        entry.info.user_id = 0;
    sci_registry_commit(change->state, holder, &entry);
}

sc_status sci_change_claim(struct sci_thread_change *change, enum sci_thread_key key,
                           uint64_t value, enum sci_key_claim claim)
{
    struct sci_thread_record *holder;
    sc_status status = sci_change_find_holder(change, key, value, claim, &holder);
    if (status == SC_OK && holder)
        sci_change_take_key(change, key, holder);
    return status;
}
