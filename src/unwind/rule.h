/* How to get from one pc to its caller, in 29 bits, and the process-wide caches of that. */
#ifndef SCI_UNWIND_RULE_H
#define SCI_UNWIND_RULE_H

#include "unwind/eh_frame.h"

/* An odd rule is quick: it needs only the stack and frame pointers. From its low bits up:
 *   1    set
 *   1    the CFA is counted from the frame pointer, not from the stack pointer
 *   4    the words from the saved frame pointer up to the return address, or 0 if it is not saved
 *   0|10 the words between the return address and the CFA; always none if calls push it
 *   rest the words from the stack or frame pointer up to the CFA */
typedef uint32_t sci_rule;

enum {
    SCI_RULE_UNKNOWN = 0,
    SCI_RULE_OUTERMOST = 2,
    SCI_RULE_GENERAL = 4,   /* The whole row must be applied. */
    SCI_RULE_SIGNAL = 6,    /* A signal trampoline. */
    SCI_RULE_NO_TABLE = 8,  /* Try the frame pointer. */
    SCI_RULE_PLANTED = 10,  /* The start of a function, put there as a fiber's return address. */
    SCI_RULE_NO_FRAME = 12, /* No call returns here. */
    /* No table, and no code to look at. A frame only if it is announced. */
    SCI_RULE_UNREADABLE = 14
};

enum {
    SCI_RULE_IS_QUICK = 1,
    SCI_RULE_FROM_FP = 2,
    SCI_RULE_FP_SHIFT = 2,
    SCI_RULE_FP_LIMIT = 16,
    SCI_RULE_GAP_SHIFT = 6,
    SCI_RULE_CFA_SHIFT = SCI_CALL_PUSHES_RETURN_ADDRESS ? 6 : 16,
    SCI_RULE_GAP_LIMIT = 1 << (SCI_RULE_CFA_SHIFT - SCI_RULE_GAP_SHIFT),
    SCI_RULE_BITS = 29
};

/* The registers that a quick rule works on. */
struct sci_frame {
    uintptr_t pc, sp, fp;
};

SCI_INLINE uintptr_t sci_rule_cfa(sci_rule rule, uintptr_t sp, uintptr_t fp)
{
    return (rule & SCI_RULE_FROM_FP ? fp : sp) +
           (uintptr_t)(rule >> SCI_RULE_CFA_SHIFT) * SCI_WORD_BYTES;
}

SCI_INLINE uintptr_t sci_rule_return_slot(sci_rule rule, uintptr_t cfa)
{
    return cfa -
           (1 + (uintptr_t)(rule >> SCI_RULE_GAP_SHIFT) % SCI_RULE_GAP_LIMIT) * SCI_WORD_BYTES;
}

/* Returns `return_slot` itself if the frame pointer is not saved. */
SCI_INLINE uintptr_t sci_rule_fp_slot(sci_rule rule, uintptr_t return_slot)
{
    return return_slot -
           (uintptr_t)(rule >> SCI_RULE_FP_SHIFT) % SCI_RULE_FP_LIMIT * SCI_WORD_BYTES;
}

/* Works out the rule for a pc. `module` is NULL for code in no module. */
sci_rule sci_make_rule(const struct sci_unwind_tables *tables, const struct sci_module *module,
                       uintptr_t pc, bool is_exact);

/* A two-way cache with keys of 48 bits. An entry holds the bits of its key that its place does not
 * give, then the rule. So each is a whole fact in one word, and all accesses can be relaxed. */
enum { SCI_RULE_SET_BITS = 13, SCI_RULE_KEY_BITS = 64 - SCI_RULE_BITS + SCI_RULE_SET_BITS };

struct sci_rule_cache {
    _Atomic uint64_t sets[1 << SCI_RULE_SET_BITS][2];
};

struct sci_rule_caches {
    /* Return addresses in permanent modules. */
    struct sci_rule_cache by_address;
    /* The rest, by contents id and offset. So an unloaded module's rules can never match again. */
    struct sci_rule_cache by_contents;
};

SCI_INLINE _Atomic uint64_t *sci_rule_set(struct sci_rule_cache *cache, uint64_t key)
{
    return cache->sets[(key ^ key >> SCI_RULE_SET_BITS) % SCI_COUNT(cache->sets)];
}

SCI_INLINE sci_rule sci_cached_rule(struct sci_rule_cache *cache, uint64_t key)
{
    _Atomic uint64_t *set = sci_rule_set(cache, key);
    uint64_t entry = atomic_load_explicit(&set[0], memory_order_relaxed);
    if (SCI_UNLIKELY(entry >> SCI_RULE_BITS != key >> SCI_RULE_SET_BITS)) {
        entry = atomic_load_explicit(&set[1], memory_order_relaxed);
        if (entry >> SCI_RULE_BITS != key >> SCI_RULE_SET_BITS)
            return SCI_RULE_UNKNOWN;
    }
    return (sci_rule)(entry % (UINT64_C(1) << SCI_RULE_BITS));
}

void sci_cache_rule(struct sci_rule_cache *cache, uint64_t key, sci_rule rule);

#endif
