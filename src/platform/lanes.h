/* The part of the platform interface that hashes and compares frames eight at a time. A port need
 * supply nothing.
 *
 * `count` is at least SCI_LANE_COUNT. Frames go in rows of that many, counted from the end, and
 * the first row overlaps the second so that none is partial.
 *
 * Each sci_vector_ function gives the result of its sci_portable_ twin. Call it from a function
 * marked SCI_VECTOR_CODE, and only if sci_cpu_has_vectors, which may be slow. */
#ifndef SCI_PLATFORM_LANES_H
#define SCI_PLATFORM_LANES_H

#include "platform/os.h"

enum { SCI_LANE_COUNT = 8 };

/* Odd, and different, so that frames which trade lanes change the hash. */
#define SCI_LANE_MULTIPLIERS                                                                \
    {                                                                                       \
        0x9e3779b1, 0x85ebca77, 0xc2b2ae3d, 0x27d4eb2f, 0x965667b1, 0xcc9e2d51, 0xb5297a4d, \
            0x68e31da5                                                                      \
    }

/* Returns where the second row starts: 1 to SCI_LANE_COUNT. */
static inline size_t sci_second_row(size_t count)
{
    return (count - 1) % SCI_LANE_COUNT + 1;
}

/* A 32-bit multiply is the widest that common vector units have. The rotation brings the upper
 * half down for the next one. */
static inline uint64_t sci_stir_lane(uint64_t lane, uint32_t multiplier)
{
    return (uint64_t)(uint32_t)lane * multiplier + (lane << 32 | lane >> 32);
}

/* The result's bits are not evenly mixed. */
static inline uint64_t sci_portable_hash(const uintptr_t *pcs, size_t count)
{
    static const uint32_t multipliers[SCI_LANE_COUNT] = SCI_LANE_MULTIPLIERS;
    uint64_t lanes[SCI_LANE_COUNT] = {0};
    for (size_t row = 0, next = sci_second_row(count); row < count;
         row = next, next += SCI_LANE_COUNT) {
#pragma GCC unroll 8
        for (size_t i = 0; i < SCI_LANE_COUNT; i++)
            lanes[i] = sci_stir_lane(lanes[i] ^ pcs[row + i], multipliers[i]);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < SCI_LANE_COUNT; i++)
        sum += sci_stir_lane(lanes[i], multipliers[i]);
    return sum;
}

/* This one takes any count. */
static inline bool sci_portable_equal(const uintptr_t *a, const uintptr_t *b, size_t count)
{
    uintptr_t difference = 0;
    for (size_t i = 0; i < count; i++)
        difference |= a[i] ^ b[i];
    return difference == 0;
}

/* A build that forbids vector registers, as a kernel does, gets none. */
#if defined(__x86_64__) && defined(__LP64__) && defined(__SSE2__)
#include "platform/x86_64/lanes.h"
#else
#define SCI_VECTOR_CODE
#define sci_cpu_has_vectors() false
#define sci_vector_hash sci_portable_hash
#define sci_vector_equal sci_portable_equal
#endif

#endif
