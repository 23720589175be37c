/* The portable lane hasher. It defines the result that each vector hasher must give. */
#include "stackdepot/match.h"

/* A 32-bit multiply is the widest that common vector units have. The rotation brings the upper
 * half down for the next one. */
static uint64_t stir_lane(uint64_t lane, uint32_t multiplier)
{
    return (uint64_t)(uint32_t)lane * multiplier + (lane << 32 | lane >> 32);
}

uint64_t sci_hash_lanes_portably(const uintptr_t *pcs, size_t count)
{
    static const uint32_t multipliers[SCI_LANE_COUNT] = SCI_LANE_MULTIPLIERS;
    uint64_t lanes[SCI_LANE_COUNT] = SCI_LANE_MULTIPLIERS;
    /* The rows are a stack's nodes: the first may overlap the second, so that none is partial. */
    for (size_t row = 0, next = sci_depot_unshared_frames(count); row < count;
         row = next, next += SCI_LANE_COUNT) {
#pragma GCC unroll 8
        for (size_t i = 0; i < SCI_LANE_COUNT; i++)
            lanes[i] = stir_lane(lanes[i] ^ pcs[row + i], multipliers[i]);
    }
    uint64_t sum = 0;
    for (size_t i = 0; i < SCI_LANE_COUNT; i++)
        sum += stir_lane(lanes[i], multipliers[i]);
    return sum;
}

sci_lane_hasher *sci_choose_lane_hasher(void)
{
    sci_lane_hasher *vector_hasher = sci_cpu_lane_hasher();
    return vector_hasher ? vector_hasher : sci_hash_lanes_portably;
}
