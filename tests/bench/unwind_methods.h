/* The ways to take a stack that unwind_preload.c compares. Each lists its own frame first. */
#ifndef TESTS_BENCH_UNWIND_METHODS_H
#define TESTS_BENCH_UNWIND_METHODS_H

#include <stddef.h>
#include <stdint.h>

enum { MAX_FRAMES = 256 };

size_t take_by_unwind(uintptr_t *pcs);
/* Stores the stack, for read_last_capture to list. */
size_t take_by_capture(uintptr_t *pcs);
size_t read_last_capture(uintptr_t *pcs);

/* Keeps the call that gave `count` from being a tail call. */
static inline size_t keep_frame(size_t count)
{
    __asm__ volatile("");
    return count;
}

#endif
