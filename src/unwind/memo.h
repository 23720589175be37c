/* Each thread's memo of its last walk, which makes the next one cost little more than the frames
 * that have changed. memo.c says how. */
#ifndef SCI_UNWIND_MEMO_H
#define SCI_UNWIND_MEMO_H

#include "stackdepot/depot.h"
#include "unwind/walk.h"

enum {
    SCI_MEMO_FRAMES = 384,
    SCI_CHECKS_PER_ROUND = 8,
    SCI_MEMO_CHECKS = 3 * SCI_MEMO_FRAMES /* A step reads a pc, and perhaps an fp and a CFA. */
};

/* A stack word that a step read. */
struct sci_memo_check {
    uintptr_t address, value;
};

/* What the walk from a remembered frame outwards depended on, besides that frame's pc and sp. */
struct sci_dependencies {
    uint16_t first_check;      /* That check, and all after it. */
    bool needs_fp;             /* Mostly not: the register holds data, which may change freely. */
    sci_generation generation; /* The newest among those frames. */
};

/* The last stack has a frame to a slot, innermost first. It ends at the last slot, so that its
 * outer frames stay where they are when the inner ones are replaced. So do the checks. */
struct sci_unwind_memo {
    size_t first_joinable;     /* The slots before it have only a pc. */
    size_t first_steady;       /* No pc from here on has changed since the last capture. */
    enum sci_walk_state state; /* In which the last frame left the walk. */
    bool last_is_unreal;       /* The last slot holds the word that ended the walk, and no frame. */
    bool last_is_exact;
    bool has_plugins; /* Some frame has a generation. Only then have the next two a value. */
    uint64_t modules_version;
    struct sci_module_lookup lookup;
    struct sci_step steps[SCI_MEMO_FRAMES]; /* Those of the walk in progress, innermost first. */

    uintptr_t pcs[SCI_MEMO_FRAMES + 1];
    uintptr_t sps[SCI_MEMO_FRAMES + 1]; /* The extra one lies above every frame. */
    uintptr_t fps[SCI_MEMO_FRAMES];     /* Only those that are needed. */
    struct sci_dependencies dependencies[SCI_MEMO_FRAMES];
    /* The extra ones always pass. */
    struct sci_memo_check checks[SCI_MEMO_CHECKS + SCI_CHECKS_PER_ROUND];
    struct sci_depot_cursor cursor; /* For the captures. */
};

/* Maps the thread's memo, or empties the one that an earlier thread left. */
struct sci_unwind_memo *sci_prepare_memo(struct sci_thread *thread);

SCI_INLINE void sci_give_back_memo(const struct sci_walk *walk)
{
    sci_unmark_busy(&sci_unwind_thread_of(walk->stack.thread)->is_using_memo);
}

/* Returns NULL if memory runs out, or in a handler that has interrupted the memo's use. */
SCI_INLINE struct sci_unwind_memo *sci_take_memo(const struct sci_walk *walk)
{
    struct sci_thread *thread = walk->stack.thread;
    if (SCI_UNLIKELY(!thread) || !sci_try_mark_busy(&sci_unwind_thread_of(thread)->is_using_memo))
        return NULL;
    struct sci_unwind_thread *part = sci_unwind_thread_of(thread);
    if (SCI_UNLIKELY(!part->memo) && !(part->memo = sci_prepare_memo(thread)))
        sci_give_back_memo(walk);
    return part->memo;
}

struct sci_frame_list {
    const uintptr_t *pcs; /* In the memo. */
    size_t count;
};

/* Lists what a plain walk would, until it ends or has `wanted_count` frames. It may list more, and
 * count their generations. It stops early at SCI_MEMO_FRAMES, and only then can the walk go on. */
struct sci_frame_list sci_walk_with_memo(struct sci_walk *walk, struct sci_unwind_memo *memo,
                                         size_t wanted_count);

/* For a capture that stores the `count` innermost frames of the last list. Returns how many of its
 * outermost are also those of the capture before. */
SCI_INLINE size_t sci_count_steady_frames(struct sci_unwind_memo *memo, struct sci_frame_list list,
                                          size_t count)
{
    size_t first = (size_t)(list.pcs - memo->pcs), end = first + list.count;
    size_t steady_count =
        count == list.count && memo->first_steady < end ? end - memo->first_steady : 0;
    memo->first_steady = count == list.count ? first : SCI_MEMO_FRAMES;
    return steady_count;
}

#endif
