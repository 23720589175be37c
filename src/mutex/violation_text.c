/* The words of a lock violation. */
#include "mutex/violation.h"

#include "mutex/table.h"
#include "output/digits.h"
#include "output/fatal.h"

#define QUOTED_VALUE(macro) QUOTED_TOKENS(macro)
#define QUOTED_TOKENS(tokens) #tokens

/* For each kind: the title, the rule and the fix, each ended by a newline. $W stands for the wanted
 * type's name, $H for the conflicting one's, and $F for what is wrong with the table. */
static const char *const violation_wording[] = {
    [SC_VIOLATION_NONE] = "no violation\n\n\n",
    [SC_VIOLATION_ORDER] = "lock order violation\nthe order table puts $W before $H\n"
                           "take $W first, or unlock $H before taking $W\n",
    [SC_VIOLATION_UNRELATED] = "lock order violation\nthe order table has no path from $H to $W\n"
                               "unlock $H first, or add $W to its may_lock\n",
    [SC_VIOLATION_UNDER_LEAF] = "lock order violation\n$H is a leaf: nothing is locked under it\n"
                                "unlock $H before taking $W\n",
    [SC_VIOLATION_SAME_TYPE] = "lock order violation\nonly one $W mutex may be held\n"
                               "unlock the other, or mark $W SC_LOCK_MULTI\n",
    [SC_VIOLATION_ADDRESS_ORDER] =
        "lock order violation\n$W mutexes are taken in ascending address order\n"
        "take the lower first, or mark $W SC_LOCK_ANY_ORDER\n",
    [SC_VIOLATION_RELOCK] = "mutex locked twice\na thread may not relock a mutex, even to read\n"
                            "lock $W only once\n",
    [SC_VIOLATION_NOT_OWNER] =
        "unlock of a mutex that is not held\nonly its owner unlocks a mutex\n"
        "unlock $W once, on the thread that locked it\n",
    [SC_VIOLATION_WRONG_MODE] = "unlock in the wrong mode\nan unlock matches its lock\n"
                                "pair lock with unlock, and read_lock with read_unlock\n",
    [SC_VIOLATION_UNINITIALIZED] = "uninitialized mutex\na zeroed mutex has no table\n"
                                   "use SC_MUTEX or sc_mutex_init\n",
    [SC_VIOLATION_UNDEFINED_TYPE] = "undefined lock type\nthe table lacks this mutex's type\n"
                                    "add the type to the table\n",
    [SC_VIOLATION_BAD_TABLE] = "bad lock table\n$F\ncorrect the table\n",
    [SC_VIOLATION_TOO_MANY] = "too many locks held\nthe limit is " QUOTED_VALUE(
        SC_MAX_HELD_LOCKS) " for each thread\nhold fewer at once\n",
    [SC_VIOLATION_THREAD_END] = "lock held at exit\na thread may not end with a lock held\n"
                                "unlock $H first\n",
    [SC_VIOLATION_FORK] = "lock order violation\nfork takes the enrolled $W, which is before $H\n"
                          "unlock $H before forking\n",
    [SC_VIOLATION_NOT_HELD] = "lock assertion failed\n$W must be held here, in this mode\n"
                              "lock $W first\n",
    [SC_VIOLATION_LOCKS_HELD] = "lock assertion failed\nno lock may be held here\n"
                                "unlock $H first\n",
};

void sci_print_violation_part(struct sci_out *out, const sc_lock_violation *violation,
                              enum sci_violation_part part)
{
    const char *text = violation_wording[violation->kind];
    for (unsigned skipped = 0; skipped < part; text++)
        skipped += *text == '\n';
    for (; *text != '\n'; text++) {
        if (*text != '$')
            sci_out_bytes(out, text, 1);
        else if (*++text == 'F')
            sci_find_table_fault(violation->wanted.table, out);
        else
            sci_out_escaped(out, *text == 'W' ? violation->wanted.name : violation->conflict.name);
    }
}

static void print_use(struct sci_out *out, const char *label, const char *verb,
                      const sc_lock_use *use)
{
    if (use->mutex) {
        sci_out_text(out, label);
        sci_out_escaped(out, use->name);
        sci_out_number(out, " (mutex 0x", (uintptr_t)use->mutex, 16);
        sci_out_text(out, use->shared ? ", read)" : ")");
    }
    if (use->place) {
        sci_out_text(out, "\n         ");
        sci_out_text(out, verb);
        sci_out_call_site(out, use->place);
    }
}

static void print_violation_text(struct sci_out *out, const sc_lock_violation *violation)
{
    sc_violation_kind kind = violation->kind;
    bool unlocks = kind == SC_VIOLATION_NOT_OWNER || kind == SC_VIOLATION_WRONG_MODE;
    sci_out_text(out, "sancommon: ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_TITLE);
    sci_out_text(out, " in thread ");
    sci_out_own_thread(out);
    print_use(out, unlocks ? "\n  drops: " : "\n  wants: ",
              kind == SC_VIOLATION_FORK ? "enrolled at " : "at ", &violation->wanted);
    for (size_t index = 0; index < violation->held_count; index++)
        print_use(out, "\n  holds: ", "taken at ", &violation->held[index]);
    sci_out_text(out, "\n  rule:  ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_RULE);
    sci_out_text(out, "\n  fix:   ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_FIX);
    sci_out_text(out, "\n");
    sci_out_own_stack(out, violation->wanted.place);
}

sc_status sc_print_lock_violation(sc_writer *writer, const sc_lock_violation *violation)
{
    if (!violation || (size_t)violation->kind >= SCI_COUNT(violation_wording))
        return SC_INVALID_ARGUMENT;
    struct sci_out out;
    sci_out_begin_fatal(&out, writer);
    if (!sci_out_violation_json(&out, violation))
        print_violation_text(&out, violation);
    return sci_out_end(&out);
}
