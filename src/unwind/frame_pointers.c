/* Follows a chain of frame records. A record is a saved frame pointer, then a return address.
 *
 * Code that was built without frame pointers leaves any value in the chain, so each link and each
 * return address is checked. A link into another page is a crossing (see stack_reader.h) on the own
 * stack too, where it might lead to a guard page in some function's local array. */
#include "unwind/frame_pointers.h"

#include "base/checked_read.h"
#include "unwind/call_sites.h"
#include "unwind/stack_reader.h"

enum { RECORD_BYTES = 2 * SCI_WORD_BYTES };

static uintptr_t return_address_in(uintptr_t record)
{
    return sci_cpu_strip_signature(sci_peek(record + SCI_WORD_BYTES));
}

/* The highest address at which a record lies in the same page as the end of this one. */
static uintptr_t last_record_in_page(uintptr_t record)
{
    return ((record + SCI_WORD_BYTES) | (SCI_PAGE_BYTES - 1)) + 1 - RECORD_BYTES;
}

/* Many chains end in the same word each time, such as the one planted under a fiber. To spare the
 * probe, that is remembered, but only for this record: code may be loaded at that address later. */
static enum sci_pc_kind classify_word_in_record(uintptr_t word, uintptr_t record)
{
    uint64_t key = sci_pair_key(word, record);
    if (sci_recall(SCI_TOPIC_DEAD_END, key))
        return SCI_PC_OTHER;
    enum sci_pc_kind kind = sci_classify_return_address(word);
    if (!sci_is_return_site(kind))
        sci_learn(SCI_TOPIC_DEAD_END, key, true);
    return kind;
}

/* Says whether to follow the link from `record`, whose return address is `pc`, to `next`. Only a
 * link that `may_change_stacks` can lead to the own stack from elsewhere. */
static bool may_follow_link(uintptr_t record, uintptr_t pc, uintptr_t next, bool may_change_stacks)
{
    uintptr_t sp = record + RECORD_BYTES;
    if (next % SCI_WORD_BYTES != 0 || (next < sp && !may_change_stacks))
        return false;
    uint64_t crossing = sci_crossing_key(pc, (struct sci_span){next, next + RECORD_BYTES});
    if (!may_change_stacks && sci_recall(SCI_TOPIC_CROSSING, crossing))
        return true;

    struct sci_span own_stack = sci_own_stack(sci_thread_self(), may_change_stacks ? next : record);
    bool is_own = sci_span_holds(own_stack, next);
    if (!(may_change_stacks && is_own) && !sci_is_plausible_record(own_stack, sp, next))
        return false;
    if (may_change_stacks && is_own && sci_recall(SCI_TOPIC_CROSSING, crossing))
        return true;
    if (!sci_can_read(&(struct sci_span){0}, next, RECORD_BYTES))
        return false;
    if (is_own || (next - sp <= SCI_MAX_GUESSED_CROSSING_BYTES &&
                   sci_classify_return_address(return_address_in(next)) != SCI_PC_UNREADABLE))
        sci_learn(SCI_TOPIC_CROSSING, crossing, true);
    return true;
}

/* Moves *next from a signal handler's record to the interrupted code's, and says whether to follow
 * it. A signal stack may lie anywhere, even within the own stack. A walk that goes down from one
 * goes below all earlier records, so it cannot loop. */
static bool may_leave_handler(uintptr_t record, uintptr_t pc, uintptr_t *next, uintptr_t *lowest)
{
    /* With a link register, the kernel adds a record. Its return address may be stale. */
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS) {
        if (!sci_can_read(&(struct sci_span){0}, *next, SCI_WORD_BYTES) || *next % SCI_WORD_BYTES)
            return false;
        *next = sci_peek(*next);
    }
    bool goes_down = *next <= record;
    if (goes_down && *next >= *lowest)
        return false;
    *lowest = SCI_MIN(*lowest, *next);
    return may_follow_link(record, pc, *next, true);
}

size_t sci_follow_frame_records(uintptr_t record, size_t skip, uintptr_t *pcs, size_t capacity,
                                struct sci_chain_end *end)
{
    struct sci_unwind_cache *cache = sci_unwind_cache();
    uintptr_t lowest = record, last_in_page = last_record_in_page(record), last_record = record;
    enum sci_walk_state state = SCI_WALK_GOES_ON;
    end->exact.has_any = false;
    size_t count = 0;
    while (count < capacity) {
        uintptr_t next = sci_peek(record), pc = return_address_in(record);
        enum sci_pc_kind kind = SCI_PC_AFTER_CALL;
        if (SCI_UNLIKELY(!cache || !sci_cache_has_first(cache, SCI_TOPIC_CALL_SITE, pc, kind))) {
            kind = classify_word_in_record(pc, record);
            if (!sci_is_return_site(kind)) {
                state = SCI_WALK_BAD_FRAME;
                break;
            }
            if (kind == SCI_PC_IN_SIGNAL_RETURN && skip == 0)
                sci_mark_exact(&end->exact, count);
        }
        if (SCI_UNLIKELY(skip > 0))
            skip--;
        else
            pcs[count++] = pc;

        last_record = record;
        if (SCI_UNLIKELY(kind != SCI_PC_AFTER_CALL || next < record + RECORD_BYTES ||
                         next > last_in_page || next % SCI_WORD_BYTES != 0)) {
            uintptr_t link = next;
            if (kind == SCI_PC_AFTER_CALL ? !may_follow_link(record, pc, link, false)
                                          : !may_leave_handler(record, pc, &link, &lowest)) {
                /* The ABIs mark the outermost frame with a null frame pointer. */
                state = link == 0 ? SCI_WALK_REACHED_ROOT : SCI_WALK_BAD_FRAME;
                break;
            }
            next = link;
            last_in_page = last_record_in_page(next);
        }
        record = next;
    }
    end->state = state;
    end->last_record = last_record;
    return count;
}

SCI_NOINLINE size_t(sc_unwind_frame_pointers)(uintptr_t *pcs, size_t capacity)
{
    struct sci_chain_end end;
    return pcs ? sc_internal_keep_frame(
                     sci_follow_frame_records(SCI_OWN_FRAME_RECORD(), 0, pcs, capacity, &end))
               : 0;
}
