/* Samples a stream of blocks by their bytes.
 *
 * The stream is cut into periods, and one byte of each is picked at random. So every byte has the
 * same chance, however a program's loops fall, and a run of blocks from one site is off by less
 * than two periods. A block stands for one period for each pick in it.
 *
 * The countdown stops at the start of each period as well as at its pick. So it is never longer
 * than a period, and no block of that size slips through. Those are all kept, and take no part. */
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
    if (size >= period_bytes)
        return 1;
    /* `bytes_to_skip` leads to the pick if `bytes_from_pick` is set, and else to the next period.
     */
    size_t sampled_bytes = 0, rest = size;
    while (rest > sampler->bytes_to_skip) {
        rest -= sampler->bytes_to_skip;
        if (sampler->bytes_from_pick) {
            sampled_bytes += period_bytes;
            sampler->bytes_to_skip = sampler->bytes_from_pick;
            sampler->bytes_from_pick = 0;
        } else {
            sampler->bytes_to_skip = sampler_random_below(sampler, period_bytes);
            sampler->bytes_from_pick = period_bytes - sampler->bytes_to_skip;
        }
    }
    sampler->bytes_to_skip -= rest;
    /* Rounding at random keeps the estimates of both blocks and bytes unbiased. */
    return sampled_bytes ? (uint32_t)((sampled_bytes + sampler_random_below(sampler, size)) / size)
                         : 0;
}
