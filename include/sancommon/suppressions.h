/* Lets users silence known findings, with lines of the sanitizers' form `kind:pattern`.
 *
 * A pattern matches any part of a name. `*` stands for any text, a leading `^` for the name's start
 * and a trailing `$` for its end. */
#ifndef SANCOMMON_SUPPRESSIONS_H
#define SANCOMMON_SUPPRESSIONS_H

#include "stackdepot.h"
#include "writer.h"

SC_BEGIN_DECLS

enum { SC_SUPPRESSIONS_MAX_BYTES = 1 << 20, SC_SUPPRESSION_MAX_LINE_BYTES = 4096 };

/* Works zeroed, and then matches nothing. */
typedef struct sc_suppressions {
    /* The kinds that a line may name, such as "leak|race". NULL allows any. */
    const char *kinds;

    struct sci_rules *rules; /* Private. */
} sc_suppressions;

/* Add the lines of a text or of a file. An empty path adds nothing. A file that is missing from
 * the working directory is also looked for beside the program. Each bad line is named by its
 * number on `messages`, or on stderr if that is NULL.
 *
 * Threads: No other thread may be using `suppressions`.
 * Signals: Safe if the handler interrupts no call on `suppressions`.
 * Failure: SC_BAD_FORMAT, SC_LIMIT_REACHED, SC_NO_MEMORY, and for a file SC_NOT_FOUND or
 *          SC_IO_ERROR. Each comes with a message, and no line is added. */
sc_status sc_suppressions_parse(sc_suppressions *suppressions, const char *text, size_t size_bytes,
                                sc_writer *messages);
sc_status sc_suppressions_load(sc_suppressions *suppressions, const char *path,
                               sc_writer *messages);

/* Returns whether a line of that kind matches `name`, and counts a hit for the first that does.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: A NULL or empty name matches nothing. */
bool sc_suppressions_match(sc_suppressions *suppressions, const char *kind, const char *name);

/* The same for the module, function and file of each frame of a stack, inlined ones too, and
 * those that reports hide. LLVM's spelling of a function matches as well.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: A frame that cannot be named matches only by its module. */
bool sc_suppressions_match_stack(sc_suppressions *suppressions, const char *kind, sc_depot *depot,
                                 sc_stack_id stack);

/* Prints each line that has matched, with its count. Prints nothing if none has.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_print_suppressions(sc_writer *writer, sc_suppressions *suppressions);

/* Forgets every line.
 *
 * Threads: No other thread may be using `suppressions`.
 * Signals: Safe if the handler interrupts no call on `suppressions`.
 * Failure: None. */
void sc_suppressions_destroy(sc_suppressions *suppressions);

SC_END_DECLS

#endif
