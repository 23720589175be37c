/* Steps along the thread's stack and a stored one together.
 *
 * A walk must load each return address before it can look up the next rule. Here the rules come
 * from the stored stack, whose words keep them as notes. So the loads from the thread's stack wait
 * for nothing, and are only compared. For as long as they are equal, these are a walk's own steps.
 */
#include "unwind/replay.h"

#include "unwind/memo.h"
#include "unwind/quick_step.h"

/* A plain note is a quick rule that counts from the stack pointer, ready for use. From its low
 * bits: 32   the bytes up to the CFA 16   the bytes from the return address up to the CFA 15   the
 * bytes from the saved frame pointer up to the CFA 1    the frame pointer is saved The other kinds
 * have a flag in the first field, which makes the frame too large to be believed. */
enum { NOTE_RETURN_SHIFT = 32, NOTE_FP_SHIFT = 48, MAX_REPLAYED_BYTES = 1 << 30 };
#define NOTE_SAVES_FP (UINT64_C(1) << 63)
/* The same, but it counts from the frame pointer. */
#define NOTE_FROM_FP ((sci_word_note)MAX_REPLAYED_BYTES)
/* The flag and a rule, which is unknown at first. A quick one is under its plugin's contents id. */
#define NOTE_IS_RULE SCI_NO_NOTE

_Static_assert(sizeof(sci_word_note) == sizeof(uint64_t), "a note needs 64 bits");

/* Past this depth the memo, which does less for each unchanged frame, is quicker. */
enum { MAX_REPLAYED_FRAMES = 96 };

struct replayed_plugins {
    sci_generation generation;
    struct sci_sighting seen;
    struct sci_image_layout spare_layout;
};

static struct sci_rule_caches *rule_caches(void)
{
    /* Relaxed: the walks that led to this thread's guess have acquired them. */
    return atomic_load_explicit(&sci_rule_caches, memory_order_relaxed);
}

static sci_word_note note_of_rule(sci_rule rule)
{
    uintptr_t return_offset = sci_rule_return_slot(rule, 0);
    uintptr_t fp_offset = sci_rule_fp_slot(rule, return_offset);
    sci_word_note note = sci_rule_cfa(rule, 0, 0) | (rule & SCI_RULE_FROM_FP ? NOTE_FROM_FP : 0);
    note |= -return_offset << NOTE_RETURN_SHIFT;
    return fp_offset == return_offset ? note : note | -fp_offset << NOTE_FP_SHIFT | NOTE_SAVES_FP;
}

/* Each note is a whole fact in one word, so all accesses can be relaxed. */
static SCI_COLD sci_word_note write_note(struct sci_depot_word *word,
                                         const struct sci_sighting *seen)
{
    bool is_lasting = seen->module && sci_contents_key(seen, word->pc, false);
    sci_rule rule =
        is_lasting ? sci_find_module_rule(rule_caches(), seen, word->pc, false) : SCI_RULE_GENERAL;
    sci_word_note note = NOTE_IS_RULE | SCI_RULE_GENERAL;
    if (is_lasting && seen->module->is_permanent)
        note = rule & SCI_RULE_IS_QUICK ? note_of_rule(rule) : NOTE_IS_RULE | rule;
    else if (rule & SCI_RULE_IS_QUICK)
        note = (sci_word_note)seen->contents_id << 32 | NOTE_IS_RULE | rule;
    atomic_store_explicit(&word->note, note, memory_order_relaxed);
    return note;
}

static bool is_plugin_note(sci_word_note note)
{
    return (note & NOTE_IS_RULE) && (note & SCI_RULE_IS_QUICK);
}

/* For a word with no note, or a plugin's, whose pc is a return address on the thread's stack.
 * Returns a note of another kind. */
static SCI_NOINLINE sci_word_note find_note(struct sci_depot_word *word, sci_word_note note,
                                            struct replayed_plugins *plugins)
{
    struct sci_sighting *seen = &plugins->seen;
    if (!seen->module || !sci_span_holds(seen->module->span, word->pc - 1)) {
        *seen = sci_sight_code(word->pc - 1, &plugins->spare_layout);
        plugins->generation = SCI_MAX(plugins->generation, seen->generation);
    }
    if (note == SCI_NO_NOTE || note >> 32 != seen->contents_id)
        note = write_note(word, seen);
    return is_plugin_note(note) ? note_of_rule((sci_rule)(note - NOTE_IS_RULE)) : note;
}

/* Returns the frame pointer, given the last step that saved it. */
SCI_INLINE uintptr_t load_saved_fp(struct sci_frame first, sci_word_note step)
{
    uintptr_t fp_offset = (step & ~NOTE_SAVES_FP) >> NOTE_FP_SHIFT;
    return step ? sci_peek(first.sp + (uint32_t)step - fp_offset) : first.fp;
}

/* Says whether the stored frames from `node` on are just those from `first` on. `count` of them are
 * in that node, and the rest in `chain`. A step is a plain note that counts from first.sp. */
SCI_INLINE bool replay_frames(struct sci_depot_store *store, uintptr_t *words,
                              const struct sci_depot_node *node, size_t count, sci_depot_ref chain,
                              struct sci_frame first, uintptr_t top,
                              struct replayed_plugins *plugins)
{
    uintptr_t pc = first.pc, height = 0, room = SCI_MIN(top - first.sp, MAX_REPLAYED_BYTES);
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
                if (is_plugin_note(note) || note == SCI_NO_NOTE)
                    note = find_note(word, note, plugins);
                if (note & NOTE_IS_RULE)
                    return note == (NOTE_IS_RULE | SCI_RULE_OUTERMOST) && index == end && !chain;
                uintptr_t base =
                    note & NOTE_FROM_FP ? load_saved_fp(first, saving_step) - first.sp : height;
                step = (note & ~NOTE_FROM_FP) + base;
                if (!sci_is_frame_base(base, height, room) || (uint32_t)step >= room)
                    return false;
            }
            saving_step = step & NOTE_SAVES_FP ? step : saving_step;
            height = (uint32_t)step;
            uintptr_t return_offset = SCI_CALL_PUSHES_RETURN_ADDRESS
                                          ? SCI_WORD_BYTES
                                          : (uint16_t)(step >> NOTE_RETURN_SHIFT);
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
    struct replayed_plugins plugins;
    plugins.generation = SCI_GENERATION_NOW;
    plugins.seen.module = NULL;
    return replay_frames(store, words, &record->inner, sci_second_row(depth), chain, frame,
                         trusted.end, &plugins) &&
           plugins.generation == generation;
}

sc_stack_id sci_replay_guess(sc_depot *depot, const struct sci_frame *first, size_t skip)
{
    struct sci_thread *thread = sci_thread_self();
    struct sci_depot_store *store = sci_depot_store_of(depot);
    if (SCI_UNLIKELY(!thread || !store || !thread->locals.has_memo || !sci_enter_memo(thread)))
        return SC_STACK_NONE;
    struct sci_trail_place *place = &thread->locals.trail_place;
    sc_stack_id id = sci_trail_guess(&thread->unwind_memo->trail, place, store, first->sp);
    if (id && is_own_stack(store, id, first, skip, sci_trusted_stack(thread)))
        sci_trail_advance(place, store, id);
    else
        id = SC_STACK_NONE;
    sci_return_memo(thread);
    return id;
}
