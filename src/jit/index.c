/* Finds ranges by address, or by address and generation, in a time that does not grow with their
 * number. It has one writer and any number of lock-free readers, which base/hash_table.h has not.
 *
 * Addresses are cut into aligned blocks at several levels: of 128 bytes, 512 bytes, and so on.
 * A range belongs to the first level whose blocks are as long as it is, and is filed under the
 * block in which it starts:
 *
 *     level 1   |               B               |               C               |
 *     level 0   |   A   |       |       |       |       |       |       |   D   |
 *     ranges         AAAAA  BBBBBBBBBBBBBBBBBBBBBBBBB CCCCCCCCCCCCCC       DD
 *
 * So a block has only a few ranges, and each ends in that block or the next. A search tries, at
 * each level in use, the block of its address and the one before. An index by time cuts generations
 * in the same way, and files a range under a pair of blocks.
 *
 * Blocks are hashed to chains. One store adds or removes a range, so a chain is whole at every
 * instruction, for a signal handler and in a forked child. A removed range keeps its link, but may
 * be used again in another chain, and take a reader along. So each chain ends in a mark that names
 * it, and a reader that comes to another chain's mark starts again.
 *
 * To keep a range, a reader raises `pins` and then checks `size_bytes`. To free one, the writer
 * clears `size_bytes` and then checks `pins`. So one of them sees the other. */
#include "jit/record.h"

/* Pages of buckets cost nothing until they are used. Past a million ranges, chains grow. */
enum { JIT_BUCKET_BITS = 18, JIT_BUCKET_COUNT = 1 << JIT_BUCKET_BITS };
enum { SMALLEST_ADDRESS_BLOCK_BITS = 7, SMALLEST_TIME_BLOCK_BITS = 2, BITS_PER_LEVEL = 2 };

/* A range, a chain's mark, or 0 in a bucket that was never used. */
typedef _Atomic uintptr_t jit_link;

static uintptr_t mark_of_chain(const jit_link *bucket)
{
    return (uintptr_t)bucket | 1;
}

static struct sci_jit_range *range_in_link(uintptr_t link)
{
    return link & 1 ? NULL : (struct sci_jit_range *)link;
}

struct jit_block {
    unsigned level;
    uint64_t number;
};

#define ANY_TIME ((struct jit_block){0})

static struct jit_block block_around(uint64_t point, unsigned smallest_bits, unsigned level)
{
    return (struct jit_block){level, point >> smallest_bits >> BITS_PER_LEVEL * level};
}

static struct jit_block block_for_filing(uint64_t start, uint64_t length, unsigned smallest_bits)
{
    unsigned level = 0;
    while ((length - 1) >> smallest_bits >> BITS_PER_LEVEL * level)
        level++;
    return block_around(start, smallest_bits, level);
}

/* Block 0 has none before it. The number then wraps round, to a block that is merely empty. */
static struct jit_block block_before(struct jit_block block)
{
    return (struct jit_block){block.level, block.number - 1};
}

/* Runs of neighbouring blocks get neighbouring buckets, so a little code touches few pages. */
static jit_link *bucket_of_blocks(jit_link *buckets, struct jit_block addresses,
                                  struct jit_block time)
{
    enum { RUN_BITS = 9 };
    uint64_t run = (addresses.number >> RUN_BITS) * SCI_JIT_ADDRESS_LEVELS + addresses.level;
    /* Shifted clear of the runs of any one JIT's addresses. */
    uint64_t era = (time.number << 4 | time.level) << 28;
    return &buckets[(sci_hash_index(run + era, JIT_BUCKET_BITS) + addresses.number) %
                    JIT_BUCKET_COUNT];
}

static unsigned lowest_level_in(uint32_t levels)
{
    return (unsigned)__builtin_ctz(levels);
}

/* ---- Readers ---- */

void sci_jit_unpin(struct sci_jit_range *pinned)
{
    sci_race_release(pinned);
    atomic_fetch_sub(&pinned->pins, 1);
}

static bool pin_if_it_answers(struct sci_jit_range *range, struct sci_jit_query *query)
{
    atomic_fetch_add(&range->pins, 1);
    query->found = sci_jit_span(range);
    if (sci_span_holds(query->found, query->address)) {
        sci_race_acquire(range);
        if (query->accepts(range, query))
            return true;
    }
    sci_jit_unpin(range);
    return false;
}

static struct sci_jit_range *search_chain(const struct sci_jit_index *index, jit_link *bucket,
                                          struct sci_jit_query *query)
{
    uintptr_t link;
    do {
        link = atomic_load(bucket);
        for (struct sci_jit_range *range; (range = range_in_link(link));
             link = atomic_load(&range->next[index->is_by_time]))
            if (sci_span_holds(sci_jit_span(range), query->address) &&
                pin_if_it_answers(range, query))
                return range;
    } while (link != 0 && link != mark_of_chain(bucket));
    return NULL;
}

static struct sci_jit_range *search_time_block(struct sci_jit_index *index,
                                               struct jit_block addresses, struct jit_block time,
                                               struct sci_jit_query *query)
{
    jit_link *buckets = atomic_load(&index->buckets);
    struct sci_jit_range *range =
        search_chain(index, bucket_of_blocks(buckets, addresses, time), query);
    if (!range)
        range =
            search_chain(index, bucket_of_blocks(buckets, block_before(addresses), time), query);
    return range;
}

static struct sci_jit_range *search_level(struct sci_jit_index *index, unsigned level,
                                          struct sci_jit_query *query)
{
    struct jit_block addresses = block_around(query->address, SMALLEST_ADDRESS_BLOCK_BITS, level);
    if (!index->is_by_time)
        return search_time_block(index, addresses, ANY_TIME, query);
    struct sci_jit_range *range = NULL;
    for (uint32_t levels = atomic_load(&index->time_levels[level]); levels && !range;
         levels &= levels - 1) {
        struct jit_block time =
            block_around(query->generation, SMALLEST_TIME_BLOCK_BITS, lowest_level_in(levels));
        range = search_time_block(index, addresses, time, query);
        if (!range)
            range = search_time_block(index, addresses, block_before(time), query);
    }
    return range;
}

struct sci_jit_range *sci_jit_search(struct sci_jit_index *index, struct sci_jit_query *query)
{
    struct sci_jit_range *range = NULL;
    for (uint32_t levels = atomic_load(&index->address_levels); levels && !range;
         levels &= levels - 1)
        range = search_level(index, lowest_level_in(levels), query);
    return range;
}

/* ---- The writer. Each of its stores is a release, which pairs with a reader's load. ---- */

static void store_jit_link(jit_link *link, uintptr_t value)
{
    atomic_store_explicit(link, value, memory_order_release);
}

static void add_jit_level(_Atomic uint32_t *levels, unsigned level)
{
    if (!(atomic_load(levels) >> level & 1))
        atomic_fetch_or(levels, UINT32_C(1) << level);
}

bool sci_jit_prepare_index(struct sci_jit_index *index)
{
    return sci_map_once(&index->buckets, JIT_BUCKET_COUNT * sizeof(jit_link)) != NULL;
}

static jit_link *bucket_of_range(struct sci_jit_index *index, struct sci_jit_range *range,
                                 struct jit_block *addresses, struct jit_block *time)
{
    struct sci_span span = sci_jit_span(range);
    sci_generation since = atomic_load(&range->since), until = atomic_load(&range->until);
    *addresses = block_for_filing(span.start, span.end - span.start, SMALLEST_ADDRESS_BLOCK_BITS);
    *time = index->is_by_time && since < until
                ? block_for_filing(since, until - since, SMALLEST_TIME_BLOCK_BITS)
                : ANY_TIME;
    return bucket_of_blocks(atomic_load(&index->buckets), *addresses, *time);
}

void sci_jit_file_range(struct sci_jit_index *index, struct sci_jit_range *range)
{
    struct jit_block addresses, time;
    jit_link *bucket = bucket_of_range(index, range, &addresses, &time);
    add_jit_level(&index->time_levels[addresses.level], time.level);
    add_jit_level(&index->address_levels, addresses.level);
    uintptr_t first = atomic_load(bucket);
    store_jit_link(&range->next[index->is_by_time], first ? first : mark_of_chain(bucket));
    store_jit_link(bucket, (uintptr_t)range);
}

void sci_jit_unfile_range(struct sci_jit_index *index, struct sci_jit_range *range)
{
    if (!atomic_load(&index->buckets))
        return;
    struct jit_block addresses, time;
    jit_link *link = bucket_of_range(index, range, &addresses, &time);
    struct sci_jit_range *other;
    while ((other = range_in_link(atomic_load(link))) && other != range)
        link = &other->next[index->is_by_time];
    if (other)
        store_jit_link(link, atomic_load(&range->next[index->is_by_time]));
}

static bool clear_span_in_chain(jit_link *link, struct sci_span span, bool *had_some)
{
    for (struct sci_jit_range *range; (range = range_in_link(atomic_load(link)));) {
        if (!sci_spans_overlap(sci_jit_span(range), span)) {
            link = &range->next[0];
        } else if (atomic_load(&range->until) == 0) {
            return false;
        } else {
            store_jit_link(link, atomic_load(&range->next[0]));
            *had_some = true;
        }
    }
    return true;
}

bool sci_jit_clear_span(struct sci_jit_index *index, struct sci_span span, bool *had_some)
{
    SCI_ASSERT(!index->is_by_time);
    jit_link *buckets = atomic_load(&index->buckets);
    bool is_clear = true;
    if ((span.end - span.start) >> SMALLEST_ADDRESS_BLOCK_BITS > JIT_BUCKET_COUNT) {
        /* It has more blocks than there are chains. */
        for (size_t i = 0; is_clear && i < JIT_BUCKET_COUNT; i++)
            is_clear = clear_span_in_chain(&buckets[i], span, had_some);
        return is_clear;
    }
    for (uint32_t levels = atomic_load(&index->address_levels); levels; levels &= levels - 1) {
        unsigned level = lowest_level_in(levels);
        struct jit_block block = block_around(span.start, SMALLEST_ADDRESS_BLOCK_BITS, level);
        struct jit_block last = block_around(span.end - 1, SMALLEST_ADDRESS_BLOCK_BITS, level);
        for (block = block_before(block); is_clear && block.number != last.number + 1;
             block.number++)
            is_clear =
                clear_span_in_chain(bucket_of_blocks(buckets, block, ANY_TIME), span, had_some);
    }
    return is_clear;
}

void sci_jit_release_index(struct sci_jit_index *index, void (*remove)(struct sci_jit_range *))
{
    jit_link *buckets = atomic_load(&index->buckets);
    for (size_t i = 0; buckets && i < JIT_BUCKET_COUNT; i++) {
        for (struct sci_jit_range *range; (range = range_in_link(atomic_load(&buckets[i])));) {
            store_jit_link(&buckets[i], atomic_load(&range->next[index->is_by_time]));
            remove(range);
        }
    }
    sci_unmap(buckets, JIT_BUCKET_COUNT * sizeof *buckets);
    *index = (struct sci_jit_index){.is_by_time = index->is_by_time};
}
