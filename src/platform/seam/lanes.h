/* The part of the seam that hashes frames eight at a time. A port need supply nothing. */
#ifndef SCI_PLATFORM_SEAM_LANES_H
#define SCI_PLATFORM_SEAM_LANES_H

#include "platform/seam/core.h"

enum { SCI_LANE_COUNT = 8 };

/* Odd, and different, so that frames which trade lanes change the hash. Each lane also starts at
 * its multiplier. */
#define SCI_LANE_MULTIPLIERS \
    {0x9e3779b1, 0x85ebca77, 0xc2b2ae3d, 0x27d4eb2f, 0x965667b1, 0xcc9e2d51, 0xb5297a4d, 0x68e31da5}

/* Hashes SCI_LANE_COUNT or more frames. Every hasher gives the result of sci_hash_lanes_portably.
 * The result's bits are not evenly mixed. */
typedef uint64_t sci_lane_hasher(const uintptr_t *pcs, size_t count);

/* sci_cpu_lane_hasher returns this CPU's vector hasher, or NULL if it has none. It may be slow.
 * A build that forbids vector registers, as kernels do, gets none. */
#if defined(__x86_64__) && defined(__LP64__) && defined(__SSE2__)
#include "platform/x86_64/lanes.h"
#else
static inline sci_lane_hasher *sci_cpu_lane_hasher(void)
{
    return NULL;
}
#endif

#endif
