/* The changes that are no part of every thread's life. */
#include "base/bytes.h"
#include "base/utf8.h"
#include "thread_registry/change.h"

void sci_copy_thread_name(char out[SC_THREAD_NAME_BYTES], const char *name)
{
    static const char cut_mark[] = "...";
    size_t length = name ? sci_string_length_within(name, SC_THREAD_NAME_BYTES) : 0;
    sci_fill(out, 0, SC_THREAD_NAME_BYTES);
    if (length == SC_THREAD_NAME_BYTES) {
        length = sci_utf8_fit(name, SC_THREAD_NAME_BYTES - sizeof cut_mark);
        sci_copy(out + length, cut_mark, sizeof cut_mark);
    }
    if (length)
        sci_copy(out, name, length);
}

sc_status sc_registry_withdraw(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_open_for(&change, registry, id);
    if (status != SC_OK)
        return status;
    if (!sci_record_awaits_start(change.record))
        return sci_change_end(&change, SC_ALREADY_STARTED);
    sci_change_withdraw(&change);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_detach(sc_registry *registry, sc_thread_id id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_open_for(&change, registry, id);
    if (status != SC_OK)
        return status;
    if ((status = sci_record_joinability(change.record)) != SC_OK)
        return sci_change_end(&change, status);
    sc_thread_info *info = sci_change_edit(&change);
    info->detached = true;
    if (sci_thread_has_ended(info))
        info->state = SC_THREAD_DETACHED;
    sci_change_commit(&change, SC_ON_DETACH);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_name(sc_registry *registry, sc_thread_id id, const char *name)
{
    struct sci_thread_change change;
    sc_status status = sci_change_open_for(&change, registry, id);
    if (status != SC_OK)
        return status;
    sci_copy_thread_name(sci_change_edit(&change)->name, name);
    sci_registry_commit(change.state, change.record, &change.entry);
    return sci_change_end(&change, SC_OK);
}

sc_status sc_registry_set_user_id(sc_registry *registry, sc_thread_id id, uint64_t user_id)
{
    struct sci_thread_change change;
    sc_status status = sci_change_open_for(&change, registry, id);
    if (status != SC_OK)
        return status;
    sci_change_edit(&change)->user_id = user_id;
    uint64_t key = sci_thread_key_of(&change.entry, SCI_BY_USER_ID);
    if (key && sci_thread_has_ended(&change.entry.info))
        status = sci_registry_reserve_keys(change.state);
    if (status == SC_OK)
        status = sci_change_claim(&change, SCI_BY_USER_ID, key, SCI_CLAIM_IF_DEAD);
    if (status == SC_OK) /* Finishing a dead holder may have dropped this very record. */
        status = sci_thread_id_status(&change.record->entry.info, id);
    if (status == SC_OK)
        sci_registry_commit(change.state, change.record, &change.entry);
    return sci_change_end(&change, status);
}
