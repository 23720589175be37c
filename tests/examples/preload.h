/* Runs the programs of tests/programs under a preloaded example. */
#ifndef TESTS_EXAMPLES_PRELOAD_H
#define TESTS_EXAMPLES_PRELOAD_H

#include "support/child.h"

/* `command` starts with a program's name. It runs in the scratch folder, with
 * `options` in the runtime's variable. */
struct outcome run_preloaded(const char *runtime, const char *options, const char *command);
/* The same for a workload that must print "done" and exit with 3. Returns its stderr. */
const char *run_workload(const char *runtime, const char *options, const char *command);
/* The working directory of run_preloaded. It is removed when the test ends. */
const char *scratch_folder(void);

/* Returns "PROGRAM.c:LINE:" for the line of a program that ends in the comment `marker`. */
const char *marked_line(const char *program, const char *marker);
/* Returns the text from `heading` to the next blank line. The heading must be there. */
const char *section_of(const char *text, const char *heading);
/* Returns the number after the first `label`, which must be there. */
unsigned long long number_after(const char *text, const char *label);

#endif
