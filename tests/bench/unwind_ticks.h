/* The CPU's cycle counter, for timing one short call. x86-64 only. */
#ifndef TESTS_BENCH_UNWIND_TICKS_H
#define TESTS_BENCH_UNWIND_TICKS_H

#include <stdint.h>
#include <x86intrin.h>

/* Waits for earlier instructions, and holds up later ones. */
static inline uint64_t read_ticks(void)
{
    _mm_lfence();
    uint64_t ticks = __rdtsc();
    _mm_lfence();
    return ticks;
}

#endif
