/* The plain frame-pointer walk. A frame record is the saved frame pointer, then the return address.
 * Code built without frame pointers leaves any value in the chain, so each link is checked. */
#include "unwind/frame_pointers.h"

#include "platform/cpu.h"
#include "unwind/frame_checks.h"

#include <sancommon/unwind.h>

size_t sci_follow_frame_records(uintptr_t record, size_t skip, uintptr_t *pcs, size_t capacity,
                                uint32_t *exact)
{
    struct sci_thread *thread = sci_thread_self();
    struct sci_window stack;
    sci_window_open(&stack, sci_trust_stack_from(thread, record));
    size_t count = 0;
    uintptr_t lowest = record;
    for (uintptr_t next, pc; count < capacity && sci_window_read(&stack, record, &next) &&
                             sci_window_read(&stack, record + SCI_WORD_BYTES, &pc);
         record = next) {
        pc = sci_cpu_strip_signature(pc);
        enum sci_pc_kind kind = sci_classify_return_address(pc);
        if (!sci_is_return_site(kind))
            break;
        bool leaves_handler = kind == SCI_PC_IN_SIGNAL_RETURN;
        if (skip > 0) {
            skip--;
        } else {
            if (exact && leaves_handler)
                exact[count / 32] |= UINT32_C(1) << count % 32;
            pcs[count++] = pc;
        }
        /* With a link register, the kernel adds a record. Its return address may be stale. */
        if (leaves_handler && !SCI_CALL_PUSHES_RETURN_ADDRESS &&
            !sci_window_read(&stack, next, &next))
            break;
        /* A signal stack may lie within the thread's own. A walk that goes down from one goes
         * below all earlier records, so it cannot loop. */
        bool comes_home = false;
        if (leaves_handler && (next < lowest || !sci_span_holds(stack.trusted, record))) {
            lowest = SCI_MIN(lowest, next);
            stack.trusted = sci_trust_stack_from(thread, next);
            comes_home = sci_span_holds(stack.trusted, next);
        }
        if (!comes_home &&
            !sci_is_plausible_record(stack.trusted, record + 2 * SCI_WORD_BYTES, next))
            break;
    }
    return count;
}

SCI_NOINLINE size_t sc_unwind_frame_pointers(uintptr_t *pcs, size_t capacity)
{
    if (!pcs)
        return 0;
    size_t count =
        sci_follow_frame_records((uintptr_t)__builtin_frame_address(0), 0, pcs, capacity, NULL);
    __asm__ volatile(""); /* No tail call: this frame's record must stay. */
    return count;
}
