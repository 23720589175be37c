/* A rule says in one word how to get from a pc to its caller. Nearly all need only the stack
 * pointer and the frame pointer, so they are cached, and most steps read no table. */
#ifndef SCI_UNWIND_RULE_H
#define SCI_UNWIND_RULE_H

#include "modules/modules.h"
#include "unwind/cache.h"
#include "unwind/cfi.h"

/* [x] is the word at x. n, gap and f are the rule's fields, in words. */
enum sci_rule_kind {
    SCI_RULE_UNKNOWN,

    /* For these four the caller's sp is the CFA, and its pc is [CFA - 1 - gap]. Its fp is f words
     * under that, or is unchanged if f is 0. */
    SCI_RULE_FROM_SP,      /* CFA = sp + n */
    SCI_RULE_FROM_FP,      /* CFA = fp + n */
    SCI_RULE_FRAME_RECORD, /* CFA = fp + 2. There is no table, so this is a guess. */
    SCI_RULE_REALIGNED,    /* CFA = [fp - n], but the caller's fp is [fp]. gcc makes these. */

    SCI_RULE_WHOLE_ROW,     /* It needs the table's row, and perhaps other registers. */
    SCI_RULE_SIGNAL_RETURN, /* The caller's registers are in the context that the kernel saved. */

    /* A walk ends at these. */
    SCI_RULE_ROOT,        /* The table says that there is no caller. */
    SCI_RULE_NO_TABLE,    /* Nor is there a frame pointer. */
    SCI_RULE_BAD_TABLE,   /* It is corrupt, or does not give the caller. */
    SCI_RULE_FIBER_START, /* A function's start, as makecontext plants for a return address. */
    SCI_RULE_NO_CALL,     /* Other code that follows no call, as other fiber libraries plant. */
    SCI_RULE_NOT_CODE
};

/* From the low bits up: the kind, f, gap and n. */
typedef uint32_t sci_rule;

enum {
    SCI_RULE_KIND_BITS = 4,
    SCI_RULE_F_BITS = SCI_CALL_PUSHES_RETURN_ADDRESS ? 4 : 3,
    SCI_RULE_GAP_BITS = SCI_CALL_PUSHES_RETURN_ADDRESS ? 0 : 10,
    SCI_RULE_GAP_SHIFT = SCI_RULE_KIND_BITS + SCI_RULE_F_BITS,
    SCI_RULE_N_SHIFT = SCI_RULE_GAP_SHIFT + SCI_RULE_GAP_BITS,
    SCI_RULE_N_BITS = SCI_CACHE_VALUE_BITS - SCI_RULE_N_SHIFT
};

/* The registers that those rules work on. */
struct sci_frame {
    uintptr_t pc, sp, fp;
};

SCI_INLINE enum sci_rule_kind sci_rule_kind(sci_rule rule)
{
    return (enum sci_rule_kind)(rule % (1U << SCI_RULE_KIND_BITS));
}

SCI_INLINE bool sci_rule_starts_from_fp(sci_rule rule)
{
    enum sci_rule_kind kind = sci_rule_kind(rule);
    return kind == SCI_RULE_FROM_FP || kind == SCI_RULE_FRAME_RECORD || kind == SCI_RULE_REALIGNED;
}

SCI_INLINE uintptr_t sci_rule_n_bytes(sci_rule rule)
{
    return (uintptr_t)(rule >> SCI_RULE_N_SHIFT) * SCI_WORD_BYTES;
}

SCI_INLINE uintptr_t sci_rule_pc_slot(sci_rule rule, uintptr_t cfa)
{
    uintptr_t gap = (rule >> SCI_RULE_GAP_SHIFT) % (1U << SCI_RULE_GAP_BITS);
    return cfa - (1 + gap) * SCI_WORD_BYTES;
}

/* Returns `pc_slot` itself if the frame pointer is not saved. Not for SCI_RULE_REALIGNED. */
SCI_INLINE uintptr_t sci_rule_fp_slot(sci_rule rule, uintptr_t pc_slot)
{
    uintptr_t f = (rule >> SCI_RULE_KIND_BITS) % (1U << SCI_RULE_F_BITS);
    return pc_slot - f * SCI_WORD_BYTES;
}

/* In these, a pc that is not exact is a return address, and belongs to the call before it. */

/* Finds the FDE for an address in the code that `lookup` found. */
bool sci_find_module_cfi(const struct sci_module_lookup *lookup, uintptr_t address,
                         struct sci_cfi *cfi);

/* Returns the rule for a pc in an executable segment, from the cache if it can. */
sci_rule sci_module_rule(const struct sci_module_lookup *lookup, uintptr_t pc, bool is_exact);

/* The same for any other pc. `alias_offset` is that of the code announced there, or 0. */
sci_rule sci_generated_rule(uint64_t alias_offset, uintptr_t pc, bool is_exact);

#endif
