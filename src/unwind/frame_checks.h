/* What every kind of walk uses to tell real frames from garbage. It needs no ELF or DWARF code. */
#ifndef SCI_UNWIND_FRAME_CHECKS_H
#define SCI_UNWIND_FRAME_CHECKS_H

#include "base/window.h"
#include "platform/cpu.h"
#include "platform/os.h"
#include "process/thread.h"

/* The part of the thread's own stack that is known to be readable. `thread` may be NULL. */
static inline struct sci_span sci_trusted_stack(const struct sci_thread *thread)
{
    uintptr_t top = thread ? thread->locals.stack_top : 0;
    atomic_signal_fence(memory_order_seq_cst); /* A handler may set both; the top comes last. */
    return (struct sci_span){top ? thread->locals.stack_low : 0, top};
}

/* The same, after trying to extend it down to `sp`. */
struct sci_span sci_trust_stack_from(struct sci_thread *thread, uintptr_t sp);

/* True if a frame record could be at `fp`, for a function whose stack pointer is `sp`. */
static inline bool sci_is_plausible_record(struct sci_span trusted, uintptr_t sp, uintptr_t fp)
{
    enum { MAX_FOREIGN_FRAME_BYTES = 1 << 20 };
    if (sci_span_holds(trusted, sp))
        return fp >= sp && fp < trusted.end;
    return fp - sp < MAX_FOREIGN_FRAME_BYTES && !sci_span_holds(trusted, fp);
}

struct sci_nearby_code {
    bool is_readable; /* At the pc itself. */
    uint8_t bytes[SCI_CODE_BEFORE + SCI_CODE_AFTER];
};

/* Copies with checks, and returns the place of `pc` in the copy. What cannot be read is 0. */
const uint8_t *sci_read_nearby_code(uintptr_t pc, struct sci_nearby_code *nearby);

enum sci_pc_kind {
    SCI_PC_OTHER,
    SCI_PC_UNREADABLE,
    SCI_PC_IN_BINDING,
    SCI_PC_AFTER_CALL,
    SCI_PC_IN_SIGNAL_RETURN
};

static inline bool sci_is_return_site(enum sci_pc_kind kind)
{
    return kind >= SCI_PC_AFTER_CALL;
}

static inline enum sci_pc_kind sci_classify_code(const uint8_t *code)
{
    if (sci_os_is_signal_return(code))
        return SCI_PC_IN_SIGNAL_RETURN;
    if (sci_cpu_follows_call(code))
        return SCI_PC_AFTER_CALL;
    bool is_binding =
        !SCI_CALL_PUSHES_RETURN_ADDRESS && sci_cpu_frame_shape(code) >= SCI_FRAME_BINDING;
    return is_binding ? SCI_PC_IN_BINDING : SCI_PC_OTHER;
}

/* Takes any value. It may say SCI_PC_AFTER_CALL of code that has since been replaced. */
enum sci_pc_kind sci_classify_return_address(uintptr_t pc);

#endif
