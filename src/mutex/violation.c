/* Turns a broken rule into a record, hands it to the handler, and puts it in words. */
#include "mutex/violation.h"

#include "base/memory.h"
#include "mutex/table.h"
#include "output/fatal.h"

static _Atomic(sc_lock_handler *) lock_handler;

sc_lock_handler *sc_set_lock_handler(sc_lock_handler *handler)
{
    struct sci_thread *self = sci_thread_self();
    if (self && sci_holds_of(self)->is_in_lock_handler) {
        sci_holds_of(self)->is_in_lock_handler = false;
        sci_set_crashing(false);
    }
    return atomic_exchange(&lock_handler, handler);
}

static sc_lock_use describe_use(const struct sci_held_lock *lock)
{
    if (!lock)
        return (sc_lock_use){.name = "?"};
    const char *name = sci_lock_type_name(lock->table, lock->type);
    return (sc_lock_use){.mutex = lock->mutex,
                         .table = lock->table,
                         .name = name ? name : "?",
                         .type = lock->type,
                         .shared = lock->mode & SCI_HELD_SHARED,
                         .place = lock->place};
}

sc_lock_violation sci_describe_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                                         const struct sci_held_lock *conflict)
{
    return (sc_lock_violation){
        .kind = kind, .wanted = describe_use(wanted), .conflict = describe_use(conflict)};
}

static void list_held_mutexes(struct sci_thread *self, sc_lock_violation *violation)
{
    /* Mapped, since this may be a small signal stack. */
    sc_lock_use *uses = sci_map(sci_held_count(self) * sizeof *uses);
    violation->held = uses ? uses : &violation->conflict;
    violation->held_count = !uses && violation->conflict.mutex;
    for (const struct sci_held_lock *held = NULL; uses && (held = sci_next_held(self, held));)
        uses[violation->held_count++] = describe_use(held);
}

void sci_raise_violation(sc_lock_violation *violation)
{
    struct sci_thread *self = sci_thread_self();
    list_held_mutexes(self, violation);
    sci_set_crashing(true);
    sc_lock_handler *handler = atomic_load(&lock_handler);
    if (handler && !(self && sci_holds_of(self)->is_in_lock_handler)) {
        if (self)
            sci_holds_of(self)->is_in_lock_handler = true;
        handler(violation);
    } else {
        sc_print_lock_violation(NULL, violation);
    }
    sci_os_abort();
}

void sci_report_violation(sc_violation_kind kind, const struct sci_held_lock *wanted,
                          const struct sci_held_lock *conflict)
{
    sc_lock_violation violation = sci_describe_violation(kind, wanted, conflict);
    sci_raise_violation(&violation);
}

/* ---- The words ---- */

/* A sentence is a list of texts. These stand for what differs from one violation to the next. */
static const char WANTED_NAME[] = "wanted", HELD_NAME[] = "held", TABLE_FAULT[] = "fault",
                  EARLIER_NESTINGS[] = "nestings";

enum { LONGEST_SENTENCE = 6 };

struct violation_wording {
    const char *title;
    const char *rule[LONGEST_SENTENCE];
    const char *fix[LONGEST_SENTENCE];
};

/* clang-format off */
static const struct violation_wording violation_wordings[] = {
    [SC_VIOLATION_NONE] = {.title = "no violation"},
    [SC_VIOLATION_ORDER] = {
        .title = "lock order violation",
        .rule = {"the order table puts ", WANTED_NAME, " before ", HELD_NAME},
        .fix = {"take ", WANTED_NAME, " first, or unlock ", HELD_NAME, " before taking ",
                WANTED_NAME}},
    [SC_VIOLATION_UNRELATED] = {
        .title = "lock order violation",
        .rule = {"the order table has no path from ", HELD_NAME, " to ", WANTED_NAME},
        .fix = {"unlock ", HELD_NAME, " first, or add ", WANTED_NAME, " to its may_lock"}},
    [SC_VIOLATION_UNDER_LEAF] = {
        .title = "lock order violation",
        .rule = {HELD_NAME, " is a leaf: nothing is locked under it"},
        .fix = {"unlock ", HELD_NAME, " before taking ", WANTED_NAME}},
    [SC_VIOLATION_SAME_TYPE] = {
        .title = "lock order violation",
        .rule = {"only one ", WANTED_NAME, " mutex may be held"},
        .fix = {"unlock the other, or mark ", WANTED_NAME, " SC_LOCK_MULTI"}},
    [SC_VIOLATION_ADDRESS_ORDER] = {
        .title = "lock order violation",
        .rule = {WANTED_NAME, " mutexes are taken in ascending address order"},
        .fix = {"take the lower first, or mark ", WANTED_NAME, " SC_LOCK_ANY_ORDER"}},
    [SC_VIOLATION_RELOCK] = {
        .title = "mutex locked twice",
        .rule = {"a thread may not relock a mutex, even to read"},
        .fix = {"lock ", WANTED_NAME, " only once"}},
    [SC_VIOLATION_NOT_OWNER] = {
        .title = "unlock of a mutex that is not held",
        .rule = {"only its owner unlocks a mutex"},
        .fix = {"unlock ", WANTED_NAME, " once, on the thread that locked it"}},
    [SC_VIOLATION_WRONG_MODE] = {
        .title = "unlock in the wrong mode",
        .rule = {"an unlock matches its lock"},
        .fix = {"pair lock with unlock, and read_lock with read_unlock"}},
    [SC_VIOLATION_UNINITIALIZED] = {
        .title = "uninitialized mutex",
        .rule = {"a zeroed mutex has no table"},
        .fix = {"use SC_MUTEX or sc_mutex_init"}},
    [SC_VIOLATION_UNDEFINED_TYPE] = {
        .title = "undefined lock type",
        .rule = {"the table lacks this mutex's type"},
        .fix = {"add the type to the table"}},
    [SC_VIOLATION_BAD_TABLE] = {
        .title = "bad lock table",
        .rule = {TABLE_FAULT},
        .fix = {"correct the table"}},
    [SC_VIOLATION_TOO_MANY] = {
        .title = "too many locks held",
        .rule = {"the limit is " SCI_TEXT_OF(SC_MAX_HELD_LOCKS) " for each thread"},
        .fix = {"hold fewer at once"}},
    [SC_VIOLATION_THREAD_END] = {
        .title = "lock held at exit",
        .rule = {"a thread may not end with a lock held"},
        .fix = {"unlock ", HELD_NAME, " first"}},
    [SC_VIOLATION_FORK] = {
        .title = "lock order violation",
        .rule = {"fork takes the enrolled ", WANTED_NAME, ", which is before ", HELD_NAME},
        .fix = {"unlock ", HELD_NAME, " before forking"}},
    [SC_VIOLATION_NOT_HELD] = {
        .title = "lock assertion failed",
        .rule = {WANTED_NAME, " must be held here, in this mode"},
        .fix = {"lock ", WANTED_NAME, " first"}},
    [SC_VIOLATION_LOCKS_HELD] = {
        .title = "lock assertion failed",
        .rule = {"no lock may be held here"},
        .fix = {"unlock ", HELD_NAME, " first"}},
    [SC_VIOLATION_CYCLE] = {
        .title = "lock order violation",
        .rule = {"to wait for ", WANTED_NAME, " under ", HELD_NAME, " closes a cycle",
                 EARLIER_NESTINGS},
        .fix = {"wait for ", WANTED_NAME, " outside ", HELD_NAME, ", or undo an earlier nesting"}},
    [SC_VIOLATION_HOLDER_STOPPED] = {
        .title = "wait for a stopped thread",
        .rule = {"this thread has stopped the one that holds ", WANTED_NAME},
        .fix = {"lock ", WANTED_NAME, " before stopping the world, or try-lock it"}},
};
/* clang-format on */

static void print_nesting(struct sci_out *out, const sc_lock_nesting *nesting)
{
    sci_out_escaped(out, nesting->inner);
    sci_out_text(out, " under ");
    sci_out_escaped(out, nesting->outer);
}

static void print_sentence(struct sci_out *out, const char *const *texts,
                           const sc_lock_violation *violation)
{
    for (const char *const *text = texts; text < texts + LONGEST_SENTENCE && *text; text++) {
        if (*text == WANTED_NAME) {
            sci_out_escaped(out, violation->wanted.name);
        } else if (*text == HELD_NAME) {
            sci_out_escaped(out, violation->conflict.name);
        } else if (*text == TABLE_FAULT) {
            sci_find_table_fault(violation->wanted.table, out);
        } else if (*text == EARLIER_NESTINGS) {
            for (size_t index = 0; index < violation->earlier_count; index++) {
                sci_out_text(out, index ? ", and " : " with ");
                print_nesting(out, &violation->earlier[index]);
            }
        } else {
            sci_out_text(out, *text);
        }
    }
}

/* Only a wait on a condition takes a mutex that is held, and breaks the order by that. */
static bool is_relock_after_wait(const sc_lock_violation *violation)
{
    bool is_held = false;
    for (size_t index = 0; index < violation->held_count; index++)
        is_held |= violation->held[index].mutex == violation->wanted.mutex;
    return is_held && violation->kind >= SC_VIOLATION_ORDER &&
           violation->kind <= SC_VIOLATION_ADDRESS_ORDER;
}

void sci_print_violation_part(struct sci_out *out, const sc_lock_violation *violation,
                              enum sci_violation_part part)
{
    const struct violation_wording *wording = &violation_wordings[violation->kind];
    static const char *const fix_for_wait[LONGEST_SENTENCE] = {
        "the wait takes ", WANTED_NAME, " again, so unlock ", HELD_NAME, " before waiting"};
    if (part == SCI_VIOLATION_TITLE)
        sci_out_text(out, wording->title);
    else if (part == SCI_VIOLATION_FIX && is_relock_after_wait(violation))
        print_sentence(out, fix_for_wait, violation);
    else
        print_sentence(out, part == SCI_VIOLATION_RULE ? wording->rule : wording->fix, violation);
}

static void print_lock_place(struct sci_out *out, const char *verb, uintptr_t place)
{
    if (!place)
        return;
    sci_out_format(out, "\n         %s ", verb);
    sci_out_call_site(out, place);
}

static void print_use(struct sci_out *out, const char *label, const char *verb,
                      const sc_lock_use *use)
{
    if (use->mutex) {
        sci_out_format(out, "\n  %s ", label);
        sci_out_escaped(out, use->name);
        sci_out_format(out, " (mutex 0x%zx%s)", (size_t)use->mutex, use->shared ? ", read" : "");
    }
    print_lock_place(out, verb, use->place);
}

static void print_violation_text(struct sci_out *out, const sc_lock_violation *violation)
{
    sc_violation_kind kind = violation->kind;
    bool unlocks = kind == SC_VIOLATION_NOT_OWNER || kind == SC_VIOLATION_WRONG_MODE;
    sci_out_text(out, "sancommon: ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_TITLE);
    sci_out_text(out, " in thread ");
    sci_out_own_thread(out);
    print_use(out, unlocks ? "drops:" : "wants:", kind == SC_VIOLATION_FORK ? "enrolled at" : "at",
              &violation->wanted);
    for (size_t index = 0; index < violation->held_count; index++)
        print_use(out, "holds:", "taken at", &violation->held[index]);
    for (size_t index = 0; index < violation->earlier_count; index++) {
        sci_out_text(out, "\n  seen:  ");
        print_nesting(out, &violation->earlier[index]);
        print_lock_place(out, "the mutex was taken at", violation->earlier[index].place);
    }
    sci_out_text(out, "\n  rule:  ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_RULE);
    sci_out_text(out, "\n  fix:   ");
    sci_print_violation_part(out, violation, SCI_VIOLATION_FIX);
    sci_out_text(out, "\n");
    sci_out_own_stack(out, violation->wanted.place);
}

sc_status sc_print_lock_violation(sc_writer *writer, const sc_lock_violation *violation)
{
    if (!violation || (size_t)violation->kind >= SCI_COUNT(violation_wordings))
        return SC_INVALID_ARGUMENT;
    struct sci_out out;
    sci_out_begin_fatal(&out, writer);
    if (!sci_out_violation_json(&out, violation))
        print_violation_text(&out, violation);
    return sci_out_end(&out);
}
