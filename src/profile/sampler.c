/* Samples a stream of blocks by their bytes.
 *
 * The stream is cut into periods, and one byte of each is picked at random. So every byte has the
 * same chance, however a program's loops fall, and a run of blocks from one site is off by less
 * than two periods. A block stands for one period for each pick in it.
 *
 * The countdown stops at the start of each period as well as at its pick. So it is never longer
 * than a period, and no block of that size slips through. Those are all kept, as are large blocks,
 * and take no part. */
#include <sancommon/profile.h>

#include "base/hash_table.h"
#include "platform/os.h"

/* Returns a number below `limit`. The generator is SplitMix64. */
static uint32_t sampler_random_below(sc_sampler *sampler, size_t limit)
{
    if (!sampler->seed)
        sampler->seed = sci_os_monotonic_ns() ^ (uint64_t)(uintptr_t)sampler << 16;
    uint64_t mixed = sampler->seed += SCI_GOLDEN_RATIO;
    mixed = (mixed ^ mixed >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    mixed = (mixed ^ mixed >> 27) * UINT64_C(0x94d049bb133111eb);
    return (uint32_t)((mixed >> 32) * limit >> 32);
}

uint32_t sc_sampler_weigh(sc_sampler *sampler, size_t size, size_t period_bytes)
{
    period_bytes = SCI_MIN(period_bytes, SC_SAMPLER_MAX_PERIOD_BYTES);
    size = SCI_MAX(size, 1);
    if (size >= SCI_MIN(period_bytes, SC_SAMPLER_LARGE_BLOCK_BYTES))
        return 1;
    /* `to_skip` leads to the pick if `from_pick` is set, and else to the next period. They are
     * copies, since a signal handler may lower the sampler's own countdown. */
    size_t to_skip = sampler->bytes_to_skip, from_pick = sampler->bytes_from_pick;
    size_t sampled_bytes = 0, rest = size;
    while (rest > to_skip) {
        rest -= to_skip;
        if (from_pick) {
            sampled_bytes += period_bytes;
            to_skip = from_pick;
            from_pick = 0;
        } else {
            to_skip = sampler_random_below(sampler, period_bytes);
            from_pick = period_bytes - to_skip;
        }
    }
    sampler->bytes_to_skip = to_skip - rest;
    sampler->bytes_from_pick = from_pick;
    /* Rounding at random keeps the estimates of both blocks and bytes unbiased. */
    return sampled_bytes ? (uint32_t)((sampled_bytes + sampler_random_below(sampler, size)) / size)
                         : 0;
}
