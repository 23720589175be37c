/* The record of announced code. Changes are made under one lock. Readers take none: they pin a
 * range, which keeps it and its code whole for as long as they need. */
#ifndef SCI_JIT_JIT_H
#define SCI_JIT_JIT_H

#include "modules/modules.h"
#include "process/lock.h"

#include <sancommon/jit.h>

/* Memory that is filled in two passes. The first has no `bytes`, and only measures. */
struct sci_jit_buffer {
    uint8_t *bytes;
    size_t size_bytes;
};

struct sci_jit_row {
    uint32_t offset, line, column;
    uint32_t file; /* An offset into the description. */
};

/* One announcement. Readers use only the members that never change. */
struct sci_jit_code {
    /* An ELF object with absolute addresses, or else rows, then the name, then file names. */
    struct sci_jit_buffer description;
    struct sci_jit_buffer frames; /* An index of `frame_count` entries, then an .eh_frame. */
    uint32_t frame_count, row_count;
    bool is_object;

    /* Under the lock. */
    uint32_t holder_count, history_count; /* Ranges that point here, and those in the history. */
    struct sci_jit_range *ranges;         /* The live ones. */
    struct sci_jit_buffer published;      /* Its entry in GDB's list. */
};

static inline const struct sci_jit_row *sci_jit_rows(const struct sci_jit_code *code)
{
    return (const void *)code->description.bytes;
}

static inline const char *sci_jit_name(const struct sci_jit_code *code)
{
    return (const char *)(sci_jit_rows(code) + code->row_count);
}

enum { SCI_JIT_LEVELS = 9 };

/* Addresses that code has, or had. The memory of a range only ever holds a range, so a reader may
 * look at the atomic members of one that was removed. All accesses to them are sequentially
 * consistent. The other members are for the lock's owner, and `code` is also for a pin's. */
struct sci_jit_range {
    _Atomic uintptr_t start;
    _Atomic uint32_t removals, pins;
    _Atomic(struct sci_jit_range *) next[SCI_JIT_LEVELS];
    _Atomic uintptr_t end;
    _Atomic sci_generation since; /* 0 until the range is met in a stack. */
    _Atomic sci_generation until; /* 0 while it is live. */
    struct sci_jit_code *code;
    struct sci_jit_range *link; /* To the next of its code, of the history, or of a spare list. */
};

/* For readers. These are lock-free, and may be interrupted by themselves. */

/* Pins and returns the range of `list` that had `address` in `generation`, or returns NULL.
 * No range that starts more than `reach_bytes` earlier is looked at. If that is 0, the ranges must
 * be disjoint. */
struct sci_jit_range *sci_jit_pin(struct sci_jit_range *list, uintptr_t address,
                                  sci_generation generation, uintptr_t reach_bytes);

static inline void sci_jit_unpin(struct sci_jit_range *range)
{
    sci_race_release(range);
    atomic_fetch_sub(&range->pins, 1);
}

/* The symbolizer's hook; see SCI_OPTIONAL. Pins and returns what had `address` in a stack of that
 * generation. Otherwise it sets *may_be_dropped if the answer may have left the history. */
typedef struct sci_jit_range *sci_jit_finder(uintptr_t address, sci_generation generation,
                                             bool *may_be_dropped);
extern SCI_HIDDEN sci_jit_finder *sci_pin_announced_code;

/* Finds the unwind data for `address`. Returns false if there is none. */
bool sci_jit_find_frame(const struct sci_jit_code *code, uintptr_t address,
                        struct sci_unwind_tables *tables);

/* All the rest is for the lock's owner. */

/* Takes the lock, runs `change` and returns its result, or returns SC_REENTERED. */
typedef sc_status sci_jit_change(const void *subject, size_t size_bytes);
sc_status sci_jit_make_change(sci_jit_change *change, const void *subject, size_t size_bytes);

/* Returns an announcement with no ranges, which the caller holds, or NULL. */
struct sci_jit_code *sci_jit_begin(void);
/* Makes `span` one of the code's ranges. Readers see it at once, so add ranges last. */
sc_status sci_jit_add_range(struct sci_jit_code *code, struct sci_span span);
/* Lets go of the announcement, withdraws it unless `status` is SC_OK, and returns `status`. */
sc_status sci_jit_end(struct sci_jit_code *code, sc_status status);
/* Returns the live range that holds `address`, or NULL. */
struct sci_jit_range *sci_jit_live_range(uintptr_t address);
/* Takes code off GDB's list. Set by the first publication. */
extern SCI_HIDDEN void (*sci_jit_unpublish)(struct sci_jit_code *code);

/* Lists of ranges, ordered by `start` and then by `until`. A list's head is a zeroed range. */

/* Returns the last range that starts before `address`, or the head. */
struct sci_jit_range *sci_jit_range_before(struct sci_jit_range *list, uintptr_t address);
/* Adds and returns a range that holds `code`, or returns NULL if memory runs out. */
struct sci_jit_range *sci_jit_insert(struct sci_jit_range *list, struct sci_jit_code *code,
                                     struct sci_span span, sci_generation since,
                                     sci_generation until);
/* The range lets go of its code in the first sweep that finds it unpinned. */
void sci_jit_remove(struct sci_jit_range *list, struct sci_jit_range *range);
void sci_jit_sweep(void);

/* Memory */

/* Gives a buffer that was measured its memory, which is not zeroed. */
bool sci_jit_take(struct sci_jit_buffer *buffer);
/* Gives it back, if it has any, and empties the buffer. */
void sci_jit_give_back(struct sci_jit_buffer *buffer);
/* Frees the code if that was its last holder. */
void sci_jit_let_go(struct sci_jit_code *code);

/* These append. Numbers are little-endian. */
void sci_jit_emit(struct sci_jit_buffer *out, const void *bytes, size_t size);
void sci_jit_emit_number(struct sci_jit_buffer *out, uint64_t value, size_t size);
void sci_jit_emit_string(struct sci_jit_buffer *out, const char *text);
/* Starts a DWARF record with room for its length, and returns what sci_jit_end_record takes. */
size_t sci_jit_begin_record(struct sci_jit_buffer *out);
void sci_jit_end_record(struct sci_jit_buffer *out, size_t record);

/* Formats */

/* An .eh_frame as it was announced. */
struct sci_jit_frame_source {
    const uint8_t *bytes;
    size_t size_bytes;
    uintptr_t address;    /* What its PC-relative pointers take `bytes` to be. */
    struct sci_span code; /* FDEs for other code are left out. */
};

/* Checks the unwind data, and gives `code` its own copy. */
sc_status sci_jit_copy_frames(struct sci_jit_code *code, const struct sci_jit_frame_source *source);
/* Appends that copy as an .eh_frame, which means the same at any address. */
void sci_jit_emit_frames(struct sci_jit_buffer *out, const struct sci_jit_code *code);

/* Writes an ELF object for a function that was announced without one. `out` starts empty. */
void sci_jit_emit_object(struct sci_jit_buffer *out, const struct sci_jit_range *range);

#endif
