/* Keeps the part of each thread's stack that can be read without a check.
 * The OS gives the most that the stack may be. Its lower pages may be guards, or not yet mapped,
 * so each is probed once, when a stack pointer first reaches it.
 * A handler may interrupt this and run it too. Each store leaves a true, if smaller, span. */
#include "unwind/frame_checks.h"

/* A limit that is higher, or absent, says nothing of where other mappings start. */
enum { MAX_TRUSTED_STACK_BYTES = INT32_MAX };

static SCI_COLD void find_stack_limits(struct sci_thread_locals *locals)
{
    struct sci_os_thread thread;
    sci_os_describe_thread(&thread);
    uintptr_t top = thread.stack_high & -(uintptr_t)SCI_WORD_BYTES;
    /* In this order: the span is empty while its top is 0, and the floor says that all is set. */
    locals->stack_low = top;
    atomic_signal_fence(memory_order_seq_cst);
    locals->stack_top = top;
    atomic_signal_fence(memory_order_seq_cst);
    uintptr_t floor = SCI_MAX(thread.stack_low, top - SCI_MIN(top, MAX_TRUSTED_STACK_BYTES));
    locals->stack_floor = sci_align_up(SCI_MAX(floor, SCI_PAGE_BYTES), SCI_WORD_BYTES);
}

static SCI_COLD void probe_stack_pages(struct sci_thread_locals *locals, uintptr_t sp)
{
    uintptr_t first_page = sp & -(uintptr_t)SCI_PAGE_BYTES;
    for (uintptr_t page = first_page; page < locals->stack_low; page += SCI_PAGE_BYTES) {
        char byte;
        if (sci_os_read_memory(page, &byte, 1))
            continue;
        /* What lies under a hole is not the stack, whatever the limits said. */
        if (page != first_page)
            locals->stack_floor = page;
        return;
    }
    locals->stack_low = SCI_MAX(first_page, locals->stack_floor);
}

struct sci_span sci_trust_stack_from(struct sci_thread *thread, uintptr_t sp)
{
    if (thread) {
        struct sci_thread_locals *locals = &thread->locals;
        if (locals->stack_floor == 0)
            find_stack_limits(locals);
        if (sp >= locals->stack_floor && sp < locals->stack_low)
            probe_stack_pages(locals, sp);
    }
    return sci_trusted_stack(thread);
}
