/* Probes the thread's own stack, and crosses from page to page of foreign ones. */
#include "unwind/stack_reader.h"

#include "base/checked_read.h"
#include "unwind/call_sites.h"

/* ---- The own stack ----
 * The OS gives the most that it may be. Its lower pages may be guards, or not yet mapped. A handler
 * may interrupt these functions and run them too. Each store leaves a true, if smaller, span. */

/* A limit that is higher, or absent, says nothing of where other mappings start. */
enum { MAX_OWN_STACK_BYTES = INT32_MAX };

static void find_stack_limits(struct sci_unwind_thread *part)
{
    struct sci_os_thread thread;
    sci_os_describe_thread(&thread);
    uintptr_t top = thread.stack_high & -(uintptr_t)SCI_WORD_BYTES;
    /* In this order: the span is empty while its top is 0, and the floor says that all is set. */
    part->stack_low = top;
    atomic_signal_fence(memory_order_seq_cst);
    part->stack_top = top;
    atomic_signal_fence(memory_order_seq_cst);
    uintptr_t floor = SCI_MAX(thread.stack_low, top - SCI_MIN(top, MAX_OWN_STACK_BYTES));
    part->stack_floor = sci_align_up(SCI_MAX(floor, SCI_PAGE_BYTES), SCI_WORD_BYTES);
}

static void probe_own_stack(struct sci_unwind_thread *part, uintptr_t address)
{
    uintptr_t first_page = address & -(uintptr_t)SCI_PAGE_BYTES;
    for (uintptr_t page = first_page; page < part->stack_low; page += SCI_PAGE_BYTES) {
        if (sci_os_page_is_readable(page))
            continue;
        /* What lies under a hole counts as foreign, whatever the limits said. */
        if (page != first_page)
            part->stack_floor = page;
        return;
    }
    part->stack_low = SCI_MAX(first_page, part->stack_floor);
}

struct sci_span sci_extend_own_stack(struct sci_unwind_thread *part, uintptr_t address)
{
    if (part->stack_floor == 0)
        find_stack_limits(part);
    if (address >= part->stack_floor && address < part->stack_low)
        probe_own_stack(part, address);
    return (struct sci_span){part->stack_low, part->stack_top};
}

/* Takes where the environment would start. By the System V ABI, its pointers are followed by the
 * auxiliary vector: pairs of a small type and a value. A program may have nulled any pointer. */
static bool leads_to_auxiliary_vector(struct sci_span words)
{
    enum { AUXV_AT_PAGESZ = 6, AUXV_TYPE_LIMIT = 64, PAIR_BYTES = 2 * SCI_WORD_BYTES };
    uintptr_t at = words.start;
    while (at < words.end && (sci_peek(at) == 0 || sci_peek(at) >= SCI_PAGE_BYTES))
        at += SCI_WORD_BYTES;
    for (; words.end - at >= PAIR_BYTES && sci_peek(at) - 1 < AUXV_TYPE_LIMIT; at += PAIR_BYTES) {
        uintptr_t value = sci_peek(at + SCI_WORD_BYTES);
        if (sci_peek(at) == AUXV_AT_PAGESZ)
            return value >= SCI_PAGE_BYTES && (value & (value - 1)) == 0;
    }
    return false;
}

/* A process starts with its stack pointer at argc, which argv and a null pointer follow. The
 * arguments themselves lie higher on the stack. A function's locals often look like that too. */
static bool holds_argc(struct sci_span own_stack, uintptr_t address)
{
    uintptr_t argc = sci_peek(address), words_above = (own_stack.end - address) / SCI_WORD_BYTES;
    if (argc == 0 || words_above < 2 || argc > words_above - 2)
        return false;
    struct sci_span above = {address + (argc + 1) * SCI_WORD_BYTES, own_stack.end};
    return sci_span_holds(above, sci_peek(address + SCI_WORD_BYTES)) &&
           sci_peek(above.start) == 0 &&
           leads_to_auxiliary_vector((struct sci_span){above.start + SCI_WORD_BYTES, above.end});
}

bool sci_is_at_stack_start(struct sci_span own_stack, uintptr_t sp)
{
    /* musl's frames under main and under a thread's routine fit in these. With two of the user's
     * frames more, they would not. */
    enum { UNDER_ARGC_BYTES = 72, UNDER_TOP_BYTES = 88 };
    if (!sci_span_holds(own_stack, sp) || sp % SCI_WORD_BYTES != 0)
        return false;
    if (own_stack.end - sp <= UNDER_TOP_BYTES)
        return true;
    for (uintptr_t address = sp; address <= sp + UNDER_ARGC_BYTES; address += SCI_WORD_BYTES)
        if (holds_argc(own_stack, address))
            return true;
    return false;
}

/* ---- Steps ---- */

static bool span_covers(struct sci_span outer, struct sci_span inner)
{
    return sci_span_holds(outer, inner.start) && inner.end <= outer.end;
}

static bool is_lasting_crossing(uintptr_t sp, struct sci_span words, enum sci_evidence evidence)
{
    enum { MAX_SIGNAL_FRAME_BYTES = 16 << 10 };
    uintptr_t size_bytes = words.start - sp;
    if (evidence == SCI_BY_KERNEL)
        return size_bytes <= MAX_SIGNAL_FRAME_BYTES;
    uintptr_t pc = sci_cpu_strip_signature(sci_peek(words.end - SCI_WORD_BYTES));
    if (evidence == SCI_BY_GUESS)
        return size_bytes <= SCI_MAX_GUESSED_CROSSING_BYTES &&
               sci_is_return_site(sci_classify_return_address(pc));
    /* The address that is planted under a fiber follows no call, so any readable one will do. */
    return size_bytes <= SCI_MAX_FOREIGN_FRAME_BYTES &&
           sci_classify_return_address(pc) != SCI_PC_UNREADABLE;
}

bool sci_reach_words(struct sci_stack_reader *stack, uintptr_t pc, uintptr_t sp,
                     struct sci_span words, enum sci_evidence evidence)
{
    if (words.start % SCI_WORD_BYTES != 0 || words.end <= words.start)
        return false;
    if (span_covers(stack->readable, words))
        return true;
    struct sci_span own_stack = sci_own_stack(stack->thread, words.start);
    if (span_covers(own_stack, words)) {
        *stack = (struct sci_stack_reader){stack->thread, own_stack, true, true};
        return true;
    }

    bool may_recall = stack->is_proven && !stack->is_own;
    uint64_t crossing = sci_crossing_key(pc, sp, words);
    if (!may_recall || !sci_recall(SCI_TOPIC_CROSSING, crossing)) {
        stack->is_proven = false;
        /* A guess that passes a guard page has left its fiber, for the one that created it. But
         * an interrupted frame, where nothing has been read yet, may have overflowed into one. */
        bool must_adjoin = evidence == SCI_BY_GUESS && stack->readable.end != 0;
        uintptr_t start = must_adjoin ? SCI_MIN(sp, words.start) : words.start;
        if (!sci_can_read(&(struct sci_span){0}, start, words.end - start))
            return false;
        stack->is_proven = may_recall && is_lasting_crossing(sp, words, evidence);
        if (stack->is_proven)
            sci_learn(SCI_TOPIC_CROSSING, crossing, true);
    }
    stack->readable = sci_whole_pages(words);
    stack->is_own = false;
    return true;
}
