/* Steps along the thread's stack and a stored one together.
 *
 * A walk must load each return address before it can look up the next rule. Here the rules come
 * from the stored stack, whose words keep them as notes. So the loads from the thread's stack wait
 * for nothing, and are only compared. While they are equal, these are a walk's own steps. */
#include "unwind/replay.h"

#include "platform/cpu.h"
#include "unwind/memo.h"
#include "unwind/note.h"
#include "unwind/quick_step.h"

/* Past this depth the memo, which does less for each unchanged frame, is quicker. */
enum { MAX_REPLAYED_FRAMES = 96 };

static struct sci_rule_caches *rule_caches(void)
{
    /* Relaxed: the walks that led to this thread's guess have acquired them. */
    return atomic_load_explicit(&sci_rule_caches, memory_order_relaxed);
}

/* Returns the frame pointer, given the last step that saved it. */
SCI_INLINE uintptr_t load_saved_fp(struct sci_frame first, sci_word_note step)
{
    uintptr_t fp_offset = (step & ~SCI_NOTE_SAVES_FP) >> SCI_NOTE_FP_SHIFT;
    return step ? sci_peek(first.sp + (uint32_t)step - fp_offset) : first.fp;
}

/* Says whether the stored frames from `node` on are just those from `first` on. `count` of them are
 * in that node, and the rest in `chain`. A step is a plain note that counts from first.sp. */
SCI_INLINE bool replay_frames(struct sci_depot_store *store, uintptr_t *words,
                              const struct sci_depot_node *node, size_t count, sci_depot_ref chain,
                              struct sci_frame first, uintptr_t top,
                              struct sci_noted_modules *modules)
{
    uintptr_t pc = first.pc, height = 0, room = SCI_MIN(top - first.sp, SCI_NOTE_SIZE_LIMIT);
    sci_word_note saving_step = 0;
    for (;; count = SCI_NODE_FRAMES) {
        const sci_word_index *index = node->frames, *end = index + count;
        do {
            struct sci_depot_word *word = sci_depot_word_at(words, *index++);
            if (SCI_UNLIKELY(word->pc != pc))
                return false;
            sci_word_note note = atomic_load_explicit(&word->note, memory_order_relaxed);
            sci_word_note step = note + height;
            if (SCI_UNLIKELY((uint32_t)step >= room)) {
                if (sci_note_is_plugins(note) || note == SCI_NO_NOTE)
                    note = sci_find_note(word, note, rule_caches(), modules);
                if (note & SCI_NOTE_IS_RULE)
                    return note == (SCI_NOTE_IS_RULE | SCI_RULE_OUTERMOST) && index == end &&
                           !chain;
                uintptr_t base =
                    note & SCI_NOTE_FROM_FP ? load_saved_fp(first, saving_step) - first.sp : height;
                step = (note & ~SCI_NOTE_FROM_FP) + base;
                if (!sci_is_frame_base(base, height, room) || (uint32_t)step >= room)
                    return false;
            }
            saving_step = step & SCI_NOTE_SAVES_FP ? step : saving_step;
            height = (uint32_t)step;
            uintptr_t return_offset = SCI_CALL_PUSHES_RETURN_ADDRESS
                                          ? SCI_WORD_BYTES
                                          : (uint16_t)(step >> SCI_NOTE_RETURN_SHIFT);
            pc = sci_cpu_strip_signature(sci_peek(first.sp + height - return_offset));
        } while (index != end);
        if (!chain)
            return false;
        words = sci_depot_words(store, chain);
        node = sci_depot_node_in(words, chain);
        chain = node->outer;
    }
}

SCI_INLINE bool is_own_stack(struct sci_depot_store *store, sc_stack_id id,
                             const struct sci_frame *first, size_t skip, struct sci_span trusted)
{
    uintptr_t *words = sci_depot_words(store, id);
    struct sci_depot_record *record = (struct sci_depot_record *)sci_depot_node_in(words, id);
    /* Relaxed: these bits never change. */
    uint32_t shape = atomic_load_explicit(&record->shape, memory_order_relaxed);
    /* Any mark but a generation makes this too large. */
    size_t depth = shape & SCI_SHAPE_IDENTITY & ~(uint32_t)SCI_SHAPE_HAS_MARKS;
    struct sci_frame frame = {first->pc, first->sp, first->fp};
    if (depth > MAX_REPLAYED_FRAMES || !sci_is_frame_base(frame.sp, trusted.start, trusted.end))
        return false;
    for (; skip > 0; skip--)
        if (!sci_step_quickly(&frame, sci_cached_rule(&rule_caches()->by_address, frame.pc),
                              trusted.end))
            return false;
    sci_depot_ref chain = record->inner.outer;
    sci_generation generation = SCI_GENERATION_NOW;
    if (SCI_UNLIKELY(shape & SCI_SHAPE_HAS_MARKS)) {
        generation = sci_depot_marks_at(store, chain)->generation;
        chain = sci_depot_marks_at(store, chain)->outer;
    }
    struct sci_noted_modules modules;
    modules.generation = SCI_GENERATION_NOW;
    modules.seen.module = NULL;
    return replay_frames(store, words, &record->inner, sci_second_row(depth), chain, frame,
                         trusted.end, &modules) &&
           modules.generation == generation;
}

sc_stack_id sci_replay_guess(sc_depot *depot, const struct sci_frame *first, size_t skip)
{
    struct sci_thread *thread = sci_thread_self();
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_UNLIKELY(!thread || !store || !thread->locals.has_memo || !sci_enter_memo(thread)))
        return SC_STACK_NONE;
    struct sci_trail_place *place = &thread->locals.trail_place;
    sc_stack_id id = sci_trail_guess(&thread->unwind_memo->trail, place, store, first->sp);
    /* A turn is wrong where two stacks have one stack pointer, and the other may be the linked one.
     */
    while (id && !is_own_stack(store, id, first, skip, sci_trusted_stack(thread)))
        id = id == place->linked ? SC_STACK_NONE : place->linked;
    if (id)
        sci_trail_advance(place, store, id);
    sci_return_memo(thread);
    return id;
}
