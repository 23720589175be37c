/* Says what a heap profile is known to lack. */
#include <sancommon/heap_profile.h>

#include "output/out.h"

#include <sancommon/process.h>

/* Returns the memory that the blocks cannot explain, if there is too much of it to be stacks, data
 * and an allocator's waste. */
static uint64_t unexplained_bytes(sc_heap_profile *heap)
{
    enum { USUAL_BYTES = 64 << 20, WASTE_FACTOR = 4, BLOCK_OVERHEAD_BYTES = 32 };
    uint64_t totals[SC_HEAP_COUNTER_COUNT];
    sc_heap_totals(heap, totals);
    uint64_t peak = totals[SC_HEAP_PEAK_BYTES];
    uint64_t most_blocks = SCI_MIN(peak, totals[SC_HEAP_ALLOCATIONS]);
    uint64_t known = peak + sc_mapped_bytes(), resident = sci_os_resident_anonymous_bytes();
    uint64_t usual = USUAL_BYTES + WASTE_FACTOR * peak + BLOCK_OVERHEAD_BYTES * most_blocks;
    return resident > known + usual ? resident - known : 0;
}

sc_status sc_print_heap_gaps(sc_writer *writer, sc_heap_profile *heap)
{
    size_t lost = *SCI_ATOMIC(heap->lost_count), unseen = *SCI_ATOMIC(heap->unseen_free_count);
    unsigned long long unexplained_megabytes = unexplained_bytes(heap) >> 20;
    struct sci_out out;
    sci_out_begin(&out, writer);
    if (lost > 0)
        sci_out_format(&out, "incomplete: there was no room to follow %zu blocks\n", lost);
    if (unseen > 0)
        sci_out_format(&out, "incomplete: %zu blocks were freed by calls that went unseen\n",
                       unseen);
    if (*SCI_ATOMIC(heap->was_read_in_a_change))
        sci_out_text(&out, "incomplete: a signal interrupted the counting of blocks\n");
    if (unexplained_megabytes > 0)
        sci_out_format(&out,
                       "incomplete: at least %llu MB of the program's memory is not from malloc; "
                       "it may have an allocator of its own\n",
                       unexplained_megabytes);
    return sci_out_end(&out);
}
