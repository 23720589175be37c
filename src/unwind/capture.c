/* Stores stacks in a depot, with their marks: which frames are exact, which modules they were in,
 * and whether the stack is whole. */
#include "jit/jit.h"
#include "unwind/frame_pointers.h"
#include "unwind/memo.h"
#include "unwind/unwind.h"

/* One more than is kept, which shows whether there were more. */
enum { CAPTURE_WALK_FRAMES = SC_CAPTURE_MAX_FRAMES + 1 };

/* ---- Shadow stacks ---- */

/* Permanent modules that shadow stacks were in lately, by address. They spare most lookups. */
static _Atomic(const struct sci_module *) *permanent_module_near(uintptr_t address)
{
    enum { ZONE_BITS = 16, HASH_BITS = 8 };
    static _Atomic(const struct sci_module *) modules[1 << HASH_BITS];
    return &modules[sci_hash_index(address >> ZONE_BITS, HASH_BITS)];
}

static sci_generation look_up_generation(uintptr_t address, struct sci_span *same)
{
    struct sci_module_lookup lookup;
    sci_module_look_up(address, &lookup);
    if (!(lookup.flags & PF_X)) {
        sci_generation announced = sci_jit_look_up(address).generation;
        *same = (struct sci_span){0};
        return SCI_MAX(lookup.generation, announced);
    }
    *same = lookup.same;
    /* Code in two segments may have another module in between. */
    const struct sci_module *module = lookup.module;
    if (module && module->is_permanent && sci_span_holds(*same, module->code.start) &&
        module->code.end <= same->end)
        /* Release: pairs with the load in generation_of_code. */
        atomic_store_explicit(permanent_module_near(address), module, memory_order_release);
    return lookup.generation;
}

/* Returns the generation that a walk would give a frame at `address`. *same gets the addresses
 * around it that have the same one. */
SCI_INLINE sci_generation generation_of_code(uintptr_t address, struct sci_span *same)
{
    /* Acquire: pairs with the store in look_up_generation. */
    const struct sci_module *module =
        atomic_load_explicit(permanent_module_near(address), memory_order_acquire);
    if (SCI_UNLIKELY(!module || !sci_span_holds(module->code, address)))
        return look_up_generation(address, same);
    *same = module->code;
    return SCI_GENERATION_NOW;
}

static sci_generation generation_of_stack(const uintptr_t *pcs, size_t count, const uint32_t *exact)
{
    sci_generation newest = SCI_GENERATION_NOW;
    for (size_t i = 0; i < count;) {
        struct sci_span same;
        bool is_exact = exact && exact[i / 32] >> i % 32 & 1;
        sci_generation generation = generation_of_code(pcs[i] - !is_exact, &same);
        do
            i++;
        while (i < count && sci_span_holds(same, pcs[i] - 1));
        newest = SCI_MAX(newest, generation);
    }
    return newest;
}

sc_stack_id sc_depot_put_code(sc_depot *depot, const uintptr_t *pcs, size_t count)
{
    sci_generation generation = generation_of_stack(pcs, SCI_MIN(count, SC_STACK_MAX_DEPTH), NULL);
    return sci_depot_put_marked(depot, pcs, count,
                                (struct sci_stack_marks){.generation = generation});
}

sc_stack_id sc_depot_push(sc_depot *depot, sc_stack_id callers, uintptr_t pc)
{
    struct sci_span unused;
    return sci_depot_push(depot, callers, pc, generation_of_code(pc - 1, &unused));
}

/* ---- By tables ---- */

SCI_INLINE struct sci_stack_marks marks_of_walk(const struct sci_walk *walk,
                                                struct sci_frame_list list)
{
    struct sci_stack_marks marks = {sci_exact_bits(&walk->exact), walk->generation,
                                    walk->state != SCI_WALK_REACHED_ROOT};
    if (SCI_UNLIKELY(list.count > SC_CAPTURE_MAX_FRAMES)) {
        marks.is_cut = true;
        /* The frames that are dropped must not count. */
        if (marks.generation != SCI_GENERATION_NOW)
            marks.generation = generation_of_stack(list.pcs, SC_CAPTURE_MAX_FRAMES, marks.exact);
    }
    return marks;
}

/* Never inlined, so that only this rare case needs stack space for the frames. */
static SCI_NOINLINE sc_stack_id capture_without_memo(sc_depot *depot, struct sci_walk *walk)
{
    uintptr_t pcs[CAPTURE_WALK_FRAMES];
    struct sci_frame_list list = {pcs, sci_walk_plainly(walk, pcs, 0, CAPTURE_WALK_FRAMES)};
    return sci_depot_put_marked(depot, pcs, SCI_MIN(list.count, SC_CAPTURE_MAX_FRAMES),
                                marks_of_walk(walk, list));
}

SCI_INLINE sc_stack_id capture_walk(sc_depot *depot, struct sci_walk *walk)
{
    struct sci_unwind_memo *memo = sci_take_memo(walk);
    if (SCI_UNLIKELY(!memo))
        return capture_without_memo(depot, walk);
    struct sci_frame_list list = sci_walk_with_memo(walk, memo, CAPTURE_WALK_FRAMES);
    sc_stack_id id = SC_STACK_NONE;
    if (SCI_LIKELY(list.count > 0)) {
        size_t count = SCI_MIN(list.count, SC_CAPTURE_MAX_FRAMES);
        struct sci_stack_marks marks = marks_of_walk(walk, list);
        id = sci_depot_put_from(depot, &memo->cursor, list.pcs, count,
                                sci_count_steady_frames(memo, list, count), &marks);
    }
    sci_give_back_memo(walk);
    return id;
}

SCI_INLINE sc_stack_id capture_from_frame(sc_depot *depot, struct sci_frame frame, size_t skip)
{
    struct sci_walk walk;
    sci_walk_start(&walk, NULL, frame);
    sci_walk_skip(&walk, skip);
    return walk.state == SCI_WALK_GOES_ON ? capture_walk(depot, &walk) : SC_STACK_NONE;
}

SCI_NOINLINE sc_stack_id(sc_depot_capture)(sc_depot *depot, size_t skip)
{
    return capture_from_frame(depot, sci_caller_frame(), skip);
}

sc_stack_id sci_depot_capture_from(sc_depot *depot, const struct sci_frame *frame, size_t skip)
{
    return capture_from_frame(depot, *frame, skip);
}

sc_stack_id sc_depot_capture_context(sc_depot *depot, const void *ucontext)
{
    if (!ucontext)
        return SC_STACK_NONE;
    struct sci_walk walk;
    sci_walk_start(&walk, ucontext, (struct sci_frame){0});
    return capture_walk(depot, &walk);
}

/* ---- By frame pointers ----
 * libc is often built without them, so even a perfect chain breaks off at the caller of main. And a
 * null frame pointer may only mean that the outer functions never set one. So the first time that a
 * chain ends at some frame, a walk by tables judges whether anything but start-up code is missing.
 */

enum chain_verdict { CHAIN_IS_WHOLE = 1, CHAIN_IS_CUT };

struct missing_frames {
    uintptr_t last_pc; /* The chain's. */
    size_t seen_count;
    size_t
        missing_count; /* Since that pc. A fiber has only one start-up frame, so it counts twice. */
};

static bool count_missing_frame(uintptr_t pc, bool is_exact, sci_generation generation,
                                void *context)
{
    (void)generation;
    struct missing_frames *frames = context;
    frames->missing_count = pc == frames->last_pc ? 0 : frames->missing_count + 1 + is_exact;
    return ++frames->seen_count < SC_STACK_MAX_DEPTH;
}

static enum chain_verdict judge_chain(const struct sci_chain *chain, uintptr_t last_pc)
{
    enum { START_UP_FRAMES = 2 }; /* Outside the caller of main, or a thread's routine. */
    struct missing_frames frames = {last_pc, 0, START_UP_FRAMES + 1};
    bool is_whole = chain->state == SCI_WALK_REACHED_ROOT;
    if (sci_unwind_each(NULL, count_missing_frame, &frames))
        is_whole = frames.missing_count <= START_UP_FRAMES;
    return is_whole ? CHAIN_IS_WHOLE : CHAIN_IS_CUT;
}

static bool chain_is_whole(const struct sci_chain *chain, uintptr_t last_pc)
{
    uint64_t key = sci_pair_key(last_pc, chain->record);
    uint32_t verdict = sci_recall(SCI_TOPIC_CHAIN_END, key);
    if (SCI_UNLIKELY(!verdict)) {
        verdict = judge_chain(chain, last_pc);
        sci_learn(SCI_TOPIC_CHAIN_END, key, verdict);
    }
    return verdict == CHAIN_IS_WHOLE;
}

SCI_NOINLINE sc_stack_id(sc_depot_capture_frame_pointers)(sc_depot *depot, size_t skip)
{
    uintptr_t pcs[CAPTURE_WALK_FRAMES];
    struct sci_chain chain;
    sci_start_chain(&chain, SCI_OWN_FRAME_RECORD());
    size_t found_count = sci_follow_chain_after(&chain, skip, pcs, SCI_COUNT(pcs));
    if (found_count == 0)
        return SC_STACK_NONE;
    size_t count = SCI_MIN(found_count, SC_CAPTURE_MAX_FRAMES);
    const uint32_t *exact = sci_exact_bits(&chain.exact);
    struct sci_stack_marks marks = {exact, generation_of_stack(pcs, count, exact),
                                    count < found_count || !chain_is_whole(&chain, pcs[count - 1])};
    return sci_depot_put_marked(depot, pcs, count, marks);
}
