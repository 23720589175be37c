/* See note.h. Each note is a whole fact in one word, so all accesses can be relaxed. */
#include "unwind/note.h"

static sci_word_note note_of_rule(sci_rule rule)
{
    uintptr_t return_offset = sci_rule_return_slot(rule, 0);
    uintptr_t fp_offset = sci_rule_fp_slot(rule, return_offset);
    sci_word_note note = sci_rule_cfa(rule, 0, 0) | -return_offset << SCI_NOTE_RETURN_SHIFT;
    if (rule & SCI_RULE_FROM_FP)
        note |= SCI_NOTE_FROM_FP;
    if (fp_offset != return_offset)
        note |= -fp_offset << SCI_NOTE_FP_SHIFT | SCI_NOTE_SAVES_FP;
    return note;
}

/* It makes the rule if the cache has lost it. No walk may ever do that, since the memo spares walks
 * their outer frames. */
static SCI_COLD sci_word_note write_note(struct sci_depot_word *word,
                                         struct sci_rule_caches *caches,
                                         const struct sci_sighting *seen)
{
    sci_word_note note = SCI_NOTE_IS_RULE | SCI_RULE_GENERAL; /* It leaves the frame to a walk. */
    if (seen->module && sci_contents_key(seen, word->pc, false)) {
        sci_rule rule = sci_find_module_rule(caches, seen, word->pc, false);
        if (seen->module->is_permanent)
            note = rule & SCI_RULE_IS_QUICK ? note_of_rule(rule) : SCI_NOTE_IS_RULE | rule;
        else if (rule & SCI_RULE_IS_QUICK)
            note = (sci_word_note)seen->contents_id << 32 | SCI_NOTE_IS_RULE | rule;
    }
    atomic_store_explicit(&word->note, note, memory_order_relaxed);
    return note;
}

sci_word_note sci_find_note(struct sci_depot_word *word, sci_word_note note,
                            struct sci_rule_caches *caches, struct sci_noted_modules *modules)
{
    struct sci_sighting *seen = &modules->seen;
    if (!seen->module || !sci_span_holds(seen->module->span, word->pc - 1)) {
        *seen = sci_sight_code(word->pc - 1, &modules->spare_layout);
        modules->generation = SCI_MAX(modules->generation, seen->generation);
    }
    if (note == SCI_NO_NOTE || note >> 32 != seen->contents_id)
        note = write_note(word, caches, seen);
    return sci_note_is_plugins(note) ? note_of_rule((sci_rule)(note - SCI_NOTE_IS_RULE)) : note;
}
