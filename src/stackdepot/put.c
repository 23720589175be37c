/* Finds a stack in the tree, or adds it. store.h describes the tree.
 *
 * A put goes down from the root, an edge for each frame and a last one for the stack's ending. A
 * thread's next stack shares most of its outer frames with its last, so a cursor remembers the way,
 * and the put starts where the two differ.
 *
 * An edge leads to the next word if that matches. Otherwise the index has it, if it exists. The
 * hash of a node and an edge picks a tag, one bucket in the node's chunk, and below each full
 * bucket one of its overflow buckets. So the index grows a little at a time, with no rehashing,
 * and its size follows the number of records whatever their hashes are. Nodes that were made
 * together tend to be used together, so they share a few buckets, which stay in the CPU's cache.
 *
 * A put that lacks an edge writes the rest of its stack as a record, and takes the first empty slot
 * with its tag along that way. That compare-exchange is the only step that decides anything. Two
 * puts of one edge meet at the same slot, and the loser goes on along the winner's record. A thread
 * that stops half way wastes a few words, and leaves nothing for others to wait for. */
#include "stackdepot/store.h"

#include "base/assert.h"
#include "base/memory.h"
#include "stackdepot/thread_cursors.h"

/* What is left of a stack that is being put. */
struct stack_rest {
    const uintptr_t *pcs; /* Innermost first, so the next edge is the last of them. */
    size_t count;         /* With none left, the next edge is the ending. */
    sci_depot_word end;
    const struct sci_stack_marks *marks;
};

/* ---- Endings ---- */

/* Returns one word of a set of frames, without the bits past `depth`. */
static uint32_t exact_set_word(const uint32_t *exact, uint32_t index, size_t depth)
{
    return exact[index] & UINT32_MAX >> (32 - SCI_MIN(depth - 32 * (size_t)index, 32));
}

SCI_INLINE sci_depot_word end_word_for(size_t depth, const struct sci_stack_marks *marks)
{
    sci_depot_word end = (sci_depot_word)depth | (marks->is_cut ? SCI_END_IS_CUT : 0) |
                         (marks->generation ? SCI_END_HAS_GENERATION : 0);
    for (uint32_t i = 0; marks->exact && i < sci_exact_set_words(depth); i++)
        if (exact_set_word(marks->exact, i, depth))
            end |= SCI_END_HAS_EXACT_SET;
    return end;
}

/* Returns one of the words of marks that follow an end word. The first is number 1. */
static sci_depot_word mark_word(sci_depot_word end, const struct sci_stack_marks *marks,
                                uint32_t number)
{
    if (!marks->exact || (marks->generation && --number == 0))
        return marks->generation;
    return exact_set_word(marks->exact, number - 1, end & SCI_END_DEPTH_MASK);
}

/* ---- Edges ---- */

/* Says whether `word`, a frame or an end word, is the frame `pc`. */
SCI_INLINE bool word_is_frame(const struct sci_depot_store *store, const sci_depot_word *word,
                              uintptr_t pc)
{
    if (SCI_LIKELY(*word >= SCI_FIRST_REGION_WORD))
        return sci_depot_frame_in_region(store, *word) == pc;
    return *word >> SCI_WORD_VALUE_BITS == SCI_WORD_WIDE && sci_depot_frame_in(store, word) == pc;
}

/* Says whether `word`, a frame or an end word, is the next edge. */
SCI_INLINE bool is_next_edge(const struct sci_depot_store *store, const sci_depot_word *word,
                             struct stack_rest rest)
{
    if (rest.count > 0)
        return word_is_frame(store, word, rest.pcs[rest.count - 1]);
    if (*word != rest.end)
        return false;
    if (SCI_LIKELY(!(rest.end & (SCI_END_HAS_GENERATION | SCI_END_HAS_EXACT_SET))))
        return true;
    for (uint32_t i = 1; i < sci_depot_ending_words(rest.end); i++)
        if (word[i] != mark_word(rest.end, rest.marks, i))
            return false;
    return true;
}

SCI_INLINE uint64_t hash_next_edge(const struct sci_depot_store *store, sci_depot_position node,
                                   struct stack_rest rest)
{
    uint64_t edge = rest.count > 0 ? rest.pcs[rest.count - 1] : rest.end;
    for (uint32_t i = 1; rest.count == 0 && i < sci_depot_ending_words(rest.end); i++) {
        edge *= store->secret;
        edge = (edge ^ edge >> 32) + mark_word(rest.end, rest.marks, i);
    }
    return edge * store->secret + node * SCI_GOLDEN_RATIO;
}

/* ---- Records ---- */

enum { REGION_PROBES = 16, WIDE_VALUE_WORDS = sizeof(uintptr_t) / sizeof(sci_depot_word) };

/* Returns the number of the frame's region, adding it if it can, or else SCI_WORD_WIDE. Entries
 * never change once filled, so a frame always gets the same answer. */
SCI_INLINE uint32_t word_kind_for(struct sci_depot_store *store, uintptr_t pc)
{
    uint32_t home_count = store->region_limit - SCI_FIRST_REGION - REGION_PROBES;
    uint32_t home =
        SCI_FIRST_REGION + (sci_hash_index(pc >> SCI_WORD_VALUE_BITS, 16) * home_count >> 16);
    for (uint32_t kind = home; kind < home + REGION_PROBES; kind++) {
        uintptr_t wanted = ((pc >> SCI_WORD_VALUE_BITS) - kind) << SCI_WORD_VALUE_BITS;
        if (!wanted) /* It would look like an empty entry. */
            continue;
        /* Relaxed, for both: the record that uses the region is what gets published. */
        uintptr_t region = atomic_load_explicit(&store->regions[kind], memory_order_relaxed);
        if (!region &&
            atomic_compare_exchange_strong_explicit(&store->regions[kind], &region, wanted,
                                                    memory_order_relaxed, memory_order_relaxed))
            return kind;
        if (region == wanted)
            return kind;
    }
    return SCI_WORD_WIDE;
}

/* Writes a record that is not in the index yet. Returns the position after its link, or 0. */
static sci_depot_position write_stack_record(sc_depot *depot, struct sci_depot_store *store,
                                             sci_depot_position parent, struct stack_rest rest)
{
    uint32_t wide_words = 0, ending_words = sci_depot_ending_words(rest.end);
    for (size_t i = 0; i < rest.count; i++)
        wide_words += word_kind_for(store, rest.pcs[i]) == SCI_WORD_WIDE ? WIDE_VALUE_WORDS : 0;
    uint32_t count = wide_words + 1 + (uint32_t)rest.count + ending_words + store->payload_words;
    /* A payload is an even number of words, so aligning its end aligns its start. */
    sci_depot_position start = sci_depot_take_words(depot, count, store->payload_words ? 2 : 1);
    if (!start)
        return 0;

    sci_depot_word *wide_value = sci_depot_word_at(store, start), *word = wide_value + wide_words;
    *word++ = SCI_WORD_LINK | parent;
    for (size_t i = rest.count; i-- > 0; word++) {
        uint32_t kind = word_kind_for(store, rest.pcs[i]);
        uint32_t value = rest.pcs[i] & SCI_WORD_VALUE_MASK;
        if (kind == SCI_WORD_WIDE) {
            sci_copy(wide_value, &rest.pcs[i], sizeof *rest.pcs);
            value = (uint32_t)(word - wide_value);
            wide_value += WIDE_VALUE_WORDS;
        }
        *word = kind << SCI_WORD_VALUE_BITS | value;
    }
    word[0] = rest.end;
    for (uint32_t i = 1; i < ending_words; i++)
        word[i] = mark_word(rest.end, rest.marks, i);
    return start + wide_words + 1;
}

/* ---- The index ---- */

enum { TAGS_PER_WORD = sizeof(uint64_t), OVERFLOW_SHIFT = 32, MOST_TURN_BITS = 2 };
#define ONE_IN_EACH_BYTE UINT64_C(0x0101010101010101)

/* An edge's way through the index. */
struct index_probe {
    struct sci_depot_bucket *bucket;
    uint64_t tag;   /* Never 0. */
    uint64_t turns; /* Its top `turn_bits` pick the next overflow bucket. */
    unsigned turn_bits;
};

/* From the top, a hash has 8 bits for the tag, 4 to pick the first bucket among those near the
 * node, and then the turns. */
SCI_INLINE struct index_probe start_index_probe(struct sci_depot_store *store,
                                                sci_depot_position node, struct stack_rest rest)
{
    uint64_t hash = hash_next_edge(store, node, rest);
    uint64_t number = node / SCI_WORDS_PER_BUCKET + (hash >> 52 & 15);
    return (struct index_probe){
        .bucket = &sci_depot_chunk_of(store, node)->buckets[number & (store->bucket_count - 1)],
        .tag = SCI_MAX(hash >> 56, 1),
        .turns = hash << 12,
        .turn_bits = 1,
    };
}

/* Returns false if the bucket has no overflow. */
SCI_INLINE bool follow_overflow(struct sci_depot_store *store, struct index_probe *probe)
{
    /* Acquire: pairs with the exchange in add_overflow, so the buckets' chunk is visible. */
    uint64_t tags = atomic_load_explicit(&probe->bucket->tags[1], memory_order_acquire);
    sci_depot_position overflow = (sci_depot_position)(tags >> OVERFLOW_SHIFT);
    if (!overflow)
        return false;
    struct sci_depot_bucket *buckets = (void *)sci_depot_word_at(store, overflow);
    probe->bucket = &buckets[probe->turns >> (64 - probe->turn_bits)];
    probe->turns <<= probe->turn_bits;
    /* Few buckets waste little room, and many keep the way short below a node with many children.
     */
    probe->turn_bits = SCI_MIN(probe->turn_bits + 1, MOST_TURN_BITS);
    return true;
}

static void add_overflow(sc_depot *depot, struct index_probe probe)
{
    enum { BUCKET_WORDS = sizeof *probe.bucket / sizeof(sci_depot_word) };
    /* Relaxed: it only spares taking words. */
    uint64_t tags = atomic_load_explicit(&probe.bucket->tags[1], memory_order_relaxed);
    if (tags >> OVERFLOW_SHIFT)
        return;
    uint64_t overflow =
        sci_depot_take_words(depot, (uint32_t)BUCKET_WORDS << probe.turn_bits, BUCKET_WORDS);
    /* Release: pairs with follow_overflow. A loser's buckets stay unused. */
    atomic_compare_exchange_strong_explicit(&probe.bucket->tags[1], &tags,
                                            tags | overflow << OVERFLOW_SHIFT, memory_order_release,
                                            memory_order_relaxed);
}

/* Says whether the record that a slot names is the next edge from `node`. */
SCI_INLINE bool record_is_next_edge(struct sci_depot_store *store, sci_depot_position record,
                                    sci_depot_position node, struct stack_rest rest)
{
    const sci_depot_word *word = sci_depot_word_at(store, record);
    return word[-1] == (SCI_WORD_LINK | node) && is_next_edge(store, word, rest);
}

/* A 32-bit CPU would call libgcc for a count of 64 bits. */
static unsigned lowest_set_byte(uint64_t bytes)
{
    if (sizeof(long) < sizeof bytes && (uint32_t)bytes == 0)
        return 4 + (unsigned)__builtin_ctz((uint32_t)(bytes >> 32)) / 8;
    return (unsigned)__builtin_ctzl((unsigned long)bytes) / 8;
}

/* Searches the slots of one word of a bucket's tags. */
SCI_INLINE sci_depot_position find_edge_by_tags(struct sci_depot_store *store,
                                                struct index_probe probe, unsigned word,
                                                sci_depot_position node, struct stack_rest rest)
{
    uint64_t top_bits = ONE_IN_EACH_BYTE << 7 >> word * OVERFLOW_SHIFT;
    /* Relaxed: tags only say which slots to look at. */
    uint64_t differences = atomic_load_explicit(&probe.bucket->tags[word], memory_order_relaxed) ^
                           probe.tag * ONE_IN_EACH_BYTE;
    /* This has the top bit of each tag that is equal, and seldom of another. */
    uint64_t matches = (differences - ONE_IN_EACH_BYTE) & ~differences & top_bits;
    for (; matches; matches &= matches - 1) {
        unsigned slot = word * TAGS_PER_WORD + lowest_set_byte(matches);
        /* Acquire: pairs with the exchange in index_record. */
        sci_depot_position record =
            atomic_load_explicit(&probe.bucket->slots[slot], memory_order_acquire);
        if (SCI_LIKELY(record && record_is_next_edge(store, record, node, rest)))
            return record;
    }
    return 0;
}

/* Returns where the next edge leads, or 0 if the index does not have it. */
SCI_INLINE sci_depot_position find_indexed_edge(struct sci_depot_store *store,
                                                sci_depot_position node, struct stack_rest rest)
{
    struct index_probe probe = start_index_probe(store, node, rest);
    sci_depot_position record;
    do {
        if (SCI_LIKELY(record = find_edge_by_tags(store, probe, 0, node, rest)))
            break;
        record = find_edge_by_tags(store, probe, 1, node, rest);
    } while (!record && follow_overflow(store, &probe));
    return record;
}

/* Gives the slot `tag` if it has none, and returns whether that is its tag. From then on any record
 * with that tag may fill it, so nobody depends on this thread to do so. */
static bool claim_slot(struct sci_depot_bucket *bucket, unsigned slot, uint64_t tag)
{
    _Atomic uint64_t *word = &bucket->tags[slot / TAGS_PER_WORD];
    unsigned shift = slot % TAGS_PER_WORD * 8;
    /* Relaxed, for both: a tag publishes nothing, and never changes once it is set. */
    uint64_t tags = atomic_load_explicit(word, memory_order_relaxed);
    while ((uint8_t)(tags >> shift) == 0)
        if (atomic_compare_exchange_weak_explicit(word, &tags, tags | tag << shift,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return (uint8_t)(tags >> shift) == tag;
}

/* Returns `record` once it is in the index, or another that got there first with the same edge, or
 * 0 if the index needs room and there is none. */
static sci_depot_position index_record(sc_depot *depot, struct sci_depot_store *store,
                                       sci_depot_position record, sci_depot_position node,
                                       struct stack_rest rest)
{
    struct index_probe probe = start_index_probe(store, node, rest);
    do {
        for (unsigned slot = 0; slot < SCI_BUCKET_SLOTS; slot++) {
            if (!claim_slot(probe.bucket, slot, probe.tag))
                continue;
            /* Success releases the record, and failure acquires the one that is there. */
            sci_depot_position other = 0;
            if (atomic_compare_exchange_strong_explicit(&probe.bucket->slots[slot], &other, record,
                                                        memory_order_acq_rel, memory_order_acquire))
                return record;
            if (record_is_next_edge(store, other, node, rest))
                return other;
        }
        add_overflow(depot, probe);
    } while (follow_overflow(store, &probe));
    return 0;
}

/* Returns where the next edge from `node` leads, if that is not the next word, and adds the rest of
 * the stack if need be. Returns 0 if there is no room. Out of line, because few puts come here. */
static SCI_NOINLINE sci_depot_position find_or_add_edge(sc_depot *depot, sci_depot_position node,
                                                        const struct stack_rest *rest)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    /* For a frame, the caller has just searched. */
    sci_depot_position record = rest->count > 0 ? 0 : find_indexed_edge(store, node, *rest);
    if (record)
        return record;
    record = write_stack_record(depot, store, node, *rest);
    if (record)
        record = index_record(depot, store, record, node, *rest);
    /* It may be another put of this edge that took the last of the room. */
    return record ? record : find_indexed_edge(store, node, *rest);
}

/* ---- The way down ---- */

/* Makes a copy for the call, so that the callers' `rest` can stay in registers. */
SCI_INLINE sci_depot_position follow_rare_edge(sc_depot *depot, sci_depot_position node,
                                               struct stack_rest rest)
{
    return find_or_add_edge(depot, node,
                            &(struct stack_rest){rest.pcs, rest.count, rest.end, rest.marks});
}

/* Makes an ending's position an id. Its own thread may never get this far, so any finder does. */
SCI_INLINE sc_stack_id issue_stack_id(struct sci_depot_store *store, sci_depot_position end)
{
    uint32_t offset = end & SCI_CHUNK_OFFSET_MASK, bit = UINT32_C(1) << offset % 32;
    _Atomic uint32_t *bits =
        &sci_depot_issued_bits(store, sci_depot_chunk_of(store, end))[offset / 32];
    /* The load is relaxed: it only spares a write. The update releases, and pairs with
     * sci_depot_find_end. The count is relaxed: it orders nothing. */
    if (SCI_UNLIKELY(!(atomic_load_explicit(bits, memory_order_relaxed) & bit)) &&
        !(atomic_fetch_or_explicit(bits, bit, memory_order_release) & bit))
        atomic_fetch_add_explicit(&store->stack_count, 1, memory_order_relaxed);
    return end;
}

static sc_stack_id refuse_stack(sc_depot *depot)
{
    /* Relaxed: a count that orders nothing. */
    atomic_fetch_add_explicit(SCI_ATOMIC(depot->refused_count), 1, memory_order_relaxed);
    return SC_STACK_NONE;
}

/* Puts the rest of a stack below `node`, and notes the way in `cursor`, which may be NULL. */
SCI_INLINE sc_stack_id put_below(sc_depot *depot, struct sci_depot_store *store,
                                 sci_depot_position node, struct stack_rest rest,
                                 struct sci_depot_cursor *cursor)
{
    uint32_t depth = rest.end & SCI_END_DEPTH_MASK;
    size_t innermost = SC_STACK_MAX_DEPTH - depth; /* Its index in the cursor. */
    const sci_depot_word *word = sci_depot_word_at(store, node);
    while (rest.count > 0) {
        if (SCI_LIKELY(is_next_edge(store, ++word, rest))) {
            node++;
        } else {
            sci_depot_position child = find_indexed_edge(store, node, rest);
            if (SCI_UNLIKELY(!child) && !(child = follow_rare_edge(depot, node, rest)))
                return refuse_stack(depot);
            node = child;
            word = sci_depot_word_at(store, node);
        }
        rest.count--;
        if (cursor) {
            cursor->pcs[innermost + rest.count] = rest.pcs[rest.count];
            cursor->nodes[innermost + rest.count] = node;
        }
    }
    if (cursor) {
        SCI_KEEP_ORDER_FOR_FORK();
        cursor->depth = depth;
    }
    node = SCI_LIKELY(is_next_edge(store, word + 1, rest)) ? node + 1
                                                           : follow_rare_edge(depot, node, rest);
    return node ? issue_stack_id(store, node) : refuse_stack(depot);
}

SCI_INLINE sc_stack_id put_with_cursor(sc_depot *depot, struct sci_depot_store *store,
                                       struct sci_depot_cursor *cursor, const uintptr_t *pcs,
                                       size_t count, size_t kept_count,
                                       const struct sci_stack_marks *marks)
{
    SCI_ASSERT(count <= SC_STACK_MAX_DEPTH && kept_count <= count);
    kept_count = cursor->store_serial == store->serial ? SCI_MIN(kept_count, cursor->depth) : 0;
    cursor->depth = (uint32_t)kept_count;
    SCI_KEEP_ORDER_FOR_FORK();
    cursor->store_serial = store->serial;
    struct stack_rest rest = {pcs, count - kept_count, end_word_for(count, marks), marks};
    return put_below(depot, store, cursor->nodes[SC_STACK_MAX_DEPTH - kept_count], rest, cursor);
}

SCI_INLINE struct sci_depot_store *store_for_put(sc_depot *depot)
{
    struct sci_depot_store *store = sci_depot_store_of(depot);
    return SCI_LIKELY(store) ? store : sci_depot_open(depot);
}

sc_stack_id sci_depot_put_from(sc_depot *depot, struct sci_depot_cursor *cursor,
                               const uintptr_t *pcs, size_t count, size_t kept_count,
                               const struct sci_stack_marks *marks)
{
    struct sci_depot_store *store = count > 0 ? store_for_put(depot) : NULL;
    if (SCI_UNLIKELY(!store)) {
        cursor->depth = 0;
        return count > 0 ? refuse_stack(depot) : SC_STACK_NONE;
    }
    return put_with_cursor(depot, store, cursor, pcs, count, kept_count, marks);
}

/* ---- With the thread's own cursors ---- */

/* Returns how many outermost frames the stack shares with the cursor's array, whatever its depth.
 */
SCI_INLINE size_t count_kept_frames(const struct sci_depot_cursor *cursor, const uintptr_t *pcs,
                                    size_t count)
{
    enum { BLOCK = 4 };
    const uintptr_t *last = cursor->pcs + SC_STACK_MAX_DEPTH - count;
    size_t left = count;
    /* Compilers compare a block with vectors. Those would stall on the innermost frames, which were
     * stored a moment ago, one by one. */
    for (; left >= 2 * BLOCK; left -= BLOCK) {
        const uintptr_t *a = pcs + left - BLOCK, *b = last + left - BLOCK;
        uintptr_t difference = 0;
#pragma GCC unroll 2
        for (size_t i = 0; i < BLOCK; i++)
            difference |= a[i] ^ b[i];
        if (difference)
            break;
    }
    while (left > 0 && pcs[left - 1] == last[left - 1])
        left--;
    return count - left;
}

static SCI_NOINLINE sc_stack_id put_without_cursor(sc_depot *depot, const uintptr_t *pcs,
                                                   size_t count,
                                                   const struct sci_stack_marks *marks)
{
    struct stack_rest rest = {pcs, count, end_word_for(count, marks), marks};
    return put_below(depot, sci_depot_store_of(depot), SCI_DEPOT_ROOT, rest, NULL);
}

SCI_INLINE sc_stack_id put_as_thread(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                     const struct sci_stack_marks *marks)
{
    if (SCI_UNLIKELY(count == 0))
        return SC_STACK_NONE;
    struct sci_depot_store *store = store_for_put(depot);
    if (SCI_UNLIKELY(!store))
        return refuse_stack(depot);
    struct sci_thread_cursors *own = sci_take_thread_cursors();
    if (SCI_UNLIKELY(!own))
        return put_without_cursor(depot, pcs, count, marks);
    struct sci_depot_cursor *cursor = sci_cursor_for_store(own, store);
    size_t kept_count = count_kept_frames(cursor, pcs, count);
    sc_stack_id id = put_with_cursor(depot, store, cursor, pcs, count, kept_count, marks);
    sci_return_thread_cursors(own);
    return id;
}

sc_stack_id sci_depot_put_marked(sc_depot *depot, const uintptr_t *pcs, size_t count,
                                 struct sci_stack_marks marks)
{
    marks.is_cut |= count > SC_STACK_MAX_DEPTH;
    return put_as_thread(depot, pcs, SCI_MIN(count, SC_STACK_MAX_DEPTH), &marks);
}

sc_stack_id sc_depot_put(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    static const struct sci_stack_marks no_marks;
    if (SCI_UNLIKELY(count > SC_STACK_MAX_DEPTH))
        return sci_depot_put_marked(depot, pcs, count, no_marks);
    return put_as_thread(depot, pcs, count, &no_marks);
}

/* ---- Pushing a frame ---- */

/* Renumbers a set of `depth` frames for a stack that has a new frame 0. */
static void shift_exact_set(uint32_t *shifted, const uint32_t *exact, size_t depth)
{
    uint32_t carry = 0, count = sci_exact_set_words(depth);
    for (uint32_t i = 0; i < count; i++) {
        shifted[i] = exact[i] << 1 | carry;
        carry = exact[i] >> 31;
    }
    shifted[count] = carry;
}

/* Pushes by putting the whole stack, for callers that have exact frames or lose their outermost.
 * The frames are too many for the thread's stack, so they are laid out in a cursor. */
static SCI_NOINLINE sc_stack_id push_by_copy(sc_depot *depot, sc_stack_id callers,
                                             const sci_depot_word *end, uintptr_t pc,
                                             uint32_t generation)
{
    size_t depth = *end & SCI_END_DEPTH_MASK, count = SCI_MIN(depth + 1, SC_STACK_MAX_DEPTH);
    struct sci_stack_marks marks = sci_depot_marks_at(end);
    uint32_t exact[SCI_EXACT_WORDS + 1];
    if (marks.exact) {
        shift_exact_set(exact, marks.exact, depth);
        marks.exact = exact;
    }
    marks.generation = generation;
    marks.is_cut |= count == depth;

    struct sci_thread_cursors *own = sci_take_thread_cursors();
    struct sci_depot_cursor *cursor =
        own ? sci_cursor_for_store(own, sci_depot_store_of(depot)) : sci_map(sizeof *cursor);
    if (!cursor)
        return refuse_stack(depot);
    cursor->depth = 0;
    SCI_KEEP_ORDER_FOR_FORK();
    uintptr_t *pcs = cursor->pcs + SC_STACK_MAX_DEPTH - count;
    pcs[0] = pc;
    sci_depot_read(depot, callers, 0, pcs + 1, count - 1);
    sc_stack_id id = sci_depot_put_from(depot, cursor, pcs, count, 0, &marks);
    if (own)
        sci_return_thread_cursors(own);
    else
        sci_unmap(cursor, sizeof *cursor);
    return id;
}

sc_stack_id sci_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc, uint32_t generation)
{
    if (callers == SC_STACK_NONE)
        return sci_depot_put_marked(depot, &(uintptr_t){pc}, 1,
                                    (struct sci_stack_marks){.generation = generation});
    struct sci_depot_store *store = sci_depot_store_of(depot);
    const sci_depot_word *end = sci_depot_find_end(store, callers);
    if (!end)
        return SC_STACK_NONE;
    size_t depth = *end & SCI_END_DEPTH_MASK;
    struct sci_stack_marks old = sci_depot_marks_at(end);
    generation = SCI_MAX(generation, old.generation);
    if (SCI_UNLIKELY(old.exact || depth == SC_STACK_MAX_DEPTH))
        return push_by_copy(depot, callers, end, pc, generation);

    struct sci_stack_marks marks = {.generation = generation, .is_cut = old.is_cut};
    struct stack_rest rest = {&pc, 1, end_word_for(depth + 1, &marks), &marks};
    sci_depot_position node = end[-1] & SCI_WORD_LINK ? end[-1] & ~SCI_WORD_LINK : callers - 1;
    return put_below(depot, store, node, rest, NULL);
}
