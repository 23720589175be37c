/* The loops that take quick steps, and each thread's memo of its last stack. */
#ifndef SCI_UNWIND_MEMO_H
#define SCI_UNWIND_MEMO_H

#include "base/memory.h"
#include "platform/cpu.h"
#include "unwind/frame_checks.h"
#include "unwind/walk.h"

enum { SCI_MEMO_FRAMES = 384 };

struct sci_new_step {
    uintptr_t pc, sp, fp;
    sci_rule rule;        /* Unknown unless the step from here was quick, or this is the last. */
    uint32_t contents_id; /* Of the plugin whose rule that is, or 0. */
};

/* Where the callee of the frame in `slot` saved a frame pointer that the walk needed. */
struct sci_saved_fp {
    uintptr_t place;
    size_t slot;
};

struct sci_plugin_frame {
    uint32_t slot, contents_id;
};

struct sci_unwind_memo {
    /* The last stack, a frame to a slot. It ends at the last, so outer frames stay where they are.
     */
    uintptr_t pcs[SCI_MEMO_FRAMES];
    /* Where each pc was read. The innermost frame that may be stopped at has `no_pc`. */
    uintptr_t pc_places[SCI_MEMO_FRAMES];
    uintptr_t needed_fps[SCI_MEMO_FRAMES + 1]; /* 0 if no step from there on depends on it. */
    uintptr_t sps[SCI_MEMO_FRAMES + 1];        /* The extra one lies above every frame. */
    uintptr_t no_pc;
    size_t saved_fp_count, plugin_frame_count;

    struct sci_new_step new_steps[SCI_MEMO_FRAMES];         /* Innermost first. */
    struct sci_saved_fp saved_fps[SCI_MEMO_FRAMES];         /* Outermost first. */
    struct sci_plugin_frame plugin_frames[SCI_MEMO_FRAMES]; /* Outermost first. */
    uintptr_t loose_pcs[SCI_MEMO_FRAMES];                   /* A stack that was not remembered. */
};

extern SCI_HIDDEN void *_Atomic sci_rule_caches;

/* The caller of the function that this is inlined into, which must itself never be inlined. */
SCI_INLINE struct sci_frame sci_caller_frame(void)
{
    uintptr_t record = (uintptr_t)__builtin_frame_address(0);
    return (struct sci_frame){sci_cpu_strip_signature(SCI_CALLER()), sci_cpu_caller_sp(record),
                              sci_peek(record)};
}

/* Starts a walk at `caller`, a live frame of this thread, or if that is NULL at `ucontext`. */
SCI_INLINE void sci_walk_start(struct sci_walk *walk, const void *ucontext,
                               const struct sci_frame *caller)
{
    walk->has_ended = walk->has_exact = false;
    if (!SCI_CALL_PUSHES_RETURN_ADDRESS)
        walk->sp_is_bound = false;
    walk->lowest_sp = UINTPTR_MAX;
    walk->generation = SCI_GENERATION_NOW;
    walk->seen.module = NULL;
    walk->has_sighted = false;
    walk->thread = sci_thread_self();
    walk->caches = sci_map_once(&sci_rule_caches, sizeof *walk->caches);
    sci_window_open(&walk->stack, sci_trusted_stack(walk->thread));
    if (!caller) {
        sci_walk_enter_context(walk, ucontext);
        return;
    }
    walk->frame = *caller;
    walk->is_exact = walk->failed_to_fetch = false;
    walk->anchor.known = 0;
}

/* Passes `count` frames, and forgets their modules. */
void sci_walk_skip(struct sci_walk *walk, size_t count);

/* Lists frames from pcs[count] on, and returns the new count. */
size_t sci_walk_plainly(struct sci_walk *walk, uintptr_t *pcs, size_t count, size_t capacity);

struct sci_frame_list {
    const uintptr_t *pcs;
    size_t count;
};

/* Lists the same frames in the thread's memo, which must have been taken. It gives up after
 * `limit` <= SCI_MEMO_FRAMES new frames, and the walk can then go on. It may list more. */
struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, size_t limit);

/* Maps a memo, or empties the one that an earlier thread left. */
bool sci_prepare_memo(struct sci_thread *thread);

/* Keeps handlers from the memo. Fails in one that interrupts its use. */
static inline bool sci_enter_memo(struct sci_thread *thread)
{
    if (SCI_UNLIKELY(thread->locals.is_using_memo))
        return false;
    thread->locals.is_using_memo = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

static inline void sci_return_memo(struct sci_thread *thread)
{
    atomic_signal_fence(memory_order_seq_cst);
    thread->locals.is_using_memo = false;
}

/* Enters the memo and makes it ready. Also fails when memory runs out. */
static inline bool sci_take_memo(const struct sci_walk *walk)
{
    struct sci_thread *thread = walk->thread;
    if (SCI_UNLIKELY(!thread || !walk->caches || !sci_enter_memo(thread)))
        return false;
    if (SCI_UNLIKELY(!thread->locals.has_memo) && !sci_prepare_memo(thread))
        return thread->locals.is_using_memo = false;
    return true;
}

#endif
