/* The macros and small functions that the whole library uses. */
#ifndef SCI_BASE_H
#define SCI_BASE_H

#include "platform/span.h"

#include <sancommon/status.h>

#include <stdatomic.h>

#define SCI_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SCI_MIN(a, b) ((a) < (b) ? (a) : (b))
#define SCI_MAX(a, b) ((a) > (b) ? (a) : (b))

/* A macro's value as a string. */
#define SCI_TEXT_OF(macro) SCI_TEXT_OF_TOKENS(macro)
#define SCI_TEXT_OF_TOKENS(tokens) #tokens

#define SCI_LIKELY(condition) __builtin_expect(!!(condition), 1)
#define SCI_UNLIKELY(condition) __builtin_expect(!!(condition), 0)
#define SCI_INLINE static inline __attribute__((always_inline))
#define SCI_NOINLINE __attribute__((noinline))
/* Keeps a rare path out of the way of a hot one. */
#define SCI_COLD __attribute__((cold, noinline))
/* Marks a shared variable's declaration, so that code reaches it without the GOT. */
#define SCI_HIDDEN __attribute__((visibility("hidden")))

/* Keeps the compiler from working out `variable` only under a later condition. A choice between two
 * ready values then needs no branch, which matters where one would often be mispredicted. */
#define SCI_COMPUTE_HERE(variable) __asm__("" : "+r"(variable))

/* The address that the current function returns to. */
#define SCI_CALLER() ((uintptr_t)__builtin_return_address(0))

/* An atomic view of a public struct's field. Those hold no _Atomic, for the sake of C++. */
#define SCI_ATOMIC(field) ((_Atomic(__typeof__(field)) *)&(field))

/* A fork may copy the process between any two stores of another thread. This keeps their order. */
#define SCI_KEEP_ORDER_FOR_FORK() atomic_signal_fence(memory_order_seq_cst)

/* For a flag that keeps a thread's signal handlers from what the code that they interrupted is
 * using. The fences hold the compiler to using it only while the flag is set. This returns false
 * if it was set already. */
SCI_INLINE bool sci_try_mark_busy(bool *is_busy)
{
    if (SCI_UNLIKELY(*is_busy))
        return false;
    *is_busy = true;
    atomic_signal_fence(memory_order_seq_cst);
    return true;
}

SCI_INLINE void sci_unmark_busy(bool *is_busy)
{
    atomic_signal_fence(memory_order_seq_cst);
    *is_busy = false;
}

enum { SCI_WORD_BYTES = sizeof(uintptr_t), SCI_CACHE_LINE_BYTES = 64 };

/* `alignment` is a power of two. */
static inline size_t sci_align_up(size_t size, size_t alignment)
{
    return (size + alignment - 1) & ~(alignment - 1);
}

/* 2^64 over the golden ratio. Multiplying by it spreads a key over the high bits. */
#define SCI_GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

/* Returns a well-spread index of `bits` bits, from 1 to 32. */
static inline uint32_t sci_hash_index(uint64_t key, unsigned bits)
{
    return (uint32_t)((key * SCI_GOLDEN_RATIO) >> (64 - bits));
}

#endif
