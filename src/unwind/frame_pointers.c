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

SCI_INLINE _Atomic uintptr_t *call_site_entry(struct sci_unwind_cache *cache, uintptr_t pc)
{
    return &cache->call_sites[pc / 4 % SCI_COUNT(cache->call_sites)];
}

/* An empty entry is the mark of some word. The offset makes that one which no stack holds. */
SCI_INLINE uintptr_t call_site_mark(uintptr_t pc)
{
    return pc + 0x2545f491;
}

/* Entries are read and written relaxed: each is a whole fact, and publishes nothing else. */
SCI_INLINE bool is_known_call_site(struct sci_unwind_cache *cache, uintptr_t pc)
{
    return atomic_load_explicit(call_site_entry(cache, pc), memory_order_relaxed) ==
           call_site_mark(pc);
}

/* Many chains end in the same word each time, such as the one planted under a fiber. To spare the
 * probe, that is remembered, but only for this record: code may be loaded at that address later. */
static enum sci_pc_kind classify_word_in_record(struct sci_unwind_cache *cache, uintptr_t word,
                                                uintptr_t record)
{
    uint64_t key = sci_pair_key(word, record);
    if (sci_recall(SCI_TOPIC_DEAD_END, key))
        return SCI_PC_OTHER;
    enum sci_pc_kind kind = sci_classify_return_address(word);
    if (!sci_is_return_site(kind))
        sci_learn(SCI_TOPIC_DEAD_END, key, true);
    else if (cache && kind == SCI_PC_AFTER_CALL)
        atomic_store_explicit(call_site_entry(cache, word), call_site_mark(word),
                              memory_order_relaxed);
    return kind;
}

static uint64_t key_of_link(uintptr_t record, uintptr_t pc, uintptr_t next)
{
    return sci_crossing_key(pc, record, (struct sci_span){next, next + RECORD_BYTES});
}

/* For a link from `record`, whose return address is `pc`, that is no known crossing. */
static bool probe_link(uintptr_t record, uintptr_t pc, uintptr_t next, struct sci_span own_stack)
{
    /* A link that passes a guard page has left its fiber, for the one that created it. */
    bool is_own = sci_span_holds(own_stack, next);
    uintptr_t start = is_own ? next : record + RECORD_BYTES;
    if (!sci_can_read(&(struct sci_span){0}, start, next + RECORD_BYTES - start))
        return false;
    if (is_own || (next - record <= SCI_MAX_GUESSED_CROSSING_BYTES &&
                   sci_is_return_site(sci_classify_return_address(return_address_in(next)))))
        sci_learn(SCI_TOPIC_CROSSING, key_of_link(record, pc, next), true);
    return true;
}

static bool is_plausible_link(uintptr_t record, uintptr_t pc, uintptr_t next)
{
    struct sci_span own_stack = sci_own_stack(sci_thread_self(), record);
    return sci_is_plausible_record(own_stack, record + RECORD_BYTES, next) &&
           probe_link(record, pc, next, own_stack);
}

SCI_INLINE bool may_follow_link(uintptr_t record, uintptr_t pc, uintptr_t next)
{
    return next % SCI_WORD_BYTES == 0 && next >= record + RECORD_BYTES &&
           (SCI_LIKELY(sci_recall(SCI_TOPIC_CROSSING, key_of_link(record, pc, next))) ||
            is_plausible_link(record, pc, next));
}

/* Returns the interrupted code's record, from a signal handler's, or else 0. A signal stack may lie
 * anywhere, even within the own stack. A walk that goes down from one goes below all earlier
 * records, so it cannot loop. */
static uintptr_t leave_handler(struct sci_chain *chain, uintptr_t record, uintptr_t pc)
{
    uintptr_t next = sci_peek(record);
    if (sci_os_signal_adds_frame_record())
        next = may_follow_link(record, pc, next) ? sci_peek(next) : 0;
    if (next % SCI_WORD_BYTES != 0 || (next <= record && next >= chain->lowest_record))
        return 0;
    chain->lowest_record = SCI_MIN(chain->lowest_record, next);
    struct sci_span own_stack = sci_own_stack(sci_thread_self(), next);
    if (!sci_span_holds(own_stack, next))
        return may_follow_link(record, pc, next) ? next : 0;
    /* The distance from a signal stack is no frame's size, so it is left out of the key. */
    bool may_follow = sci_recall(SCI_TOPIC_CROSSING, key_of_link(next, pc, next)) ||
                      probe_link(next, pc, next, own_stack);
    return may_follow ? next : 0;
}

/* Lists the records from chain->record on, for as long as each has a known call site and a good
 * link. Returns the new count. */
SCI_INLINE size_t follow_known_records(struct sci_chain *chain, struct sci_unwind_cache *cache,
                                       uintptr_t *pcs, size_t count, size_t capacity)
{
    uintptr_t record = chain->record, last_in_page = last_record_in_page(record);
    while (count < capacity) {
        uintptr_t next = sci_peek(record), pc = return_address_in(record);
        if (SCI_UNLIKELY(!is_known_call_site(cache, pc)))
            break;
        if (SCI_UNLIKELY(next < record + RECORD_BYTES) || SCI_UNLIKELY(next > last_in_page) ||
            SCI_UNLIKELY(next % SCI_WORD_BYTES != 0)) {
            if (!may_follow_link(record, pc, next))
                break;
            last_in_page = last_record_in_page(next);
        }
        pcs[count++] = pc;
        record = next;
    }
    chain->record = record;
    return count;
}

size_t sci_follow_chain(struct sci_chain *chain, uintptr_t *pcs, size_t capacity)
{
    struct sci_unwind_cache *cache = sci_unwind_cache();
    size_t count = 0;
    chain->exact.has_any = false;
    while (chain->state == SCI_WALK_GOES_ON) {
        if (SCI_LIKELY(cache))
            count = follow_known_records(chain, cache, pcs, count, capacity);
        if (count == capacity)
            break;
        uintptr_t record = chain->record, next = sci_peek(record), pc = return_address_in(record);
        enum sci_pc_kind kind = cache && is_known_call_site(cache, pc)
                                    ? SCI_PC_AFTER_CALL
                                    : classify_word_in_record(cache, pc, record);
        if (sci_is_return_site(kind))
            pcs[count++] = pc;
        if (kind == SCI_PC_IN_SIGNAL_RETURN) {
            sci_mark_exact(&chain->exact, count - 1);
            chain->record = leave_handler(chain, record, pc);
        } else {
            chain->record =
                kind == SCI_PC_AFTER_CALL && may_follow_link(record, pc, next) ? next : 0;
        }
        if (chain->record == 0) {
            /* The ABIs mark the outermost frame with a null frame pointer. */
            chain->state = next == 0 ? SCI_WALK_REACHED_ROOT : SCI_WALK_BAD_FRAME;
            chain->record = record;
        }
    }
    return count;
}

SCI_NOINLINE size_t(sc_unwind_frame_pointers)(uintptr_t *pcs, size_t capacity)
{
    struct sci_chain chain;
    sci_start_chain(&chain, SCI_OWN_FRAME_RECORD());
    return pcs ? sc_internal_keep_frame(sci_follow_chain(&chain, pcs, capacity)) : 0;
}
