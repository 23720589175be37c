/* What the report tests share: a place for printed text, and ways to look at it. */
#ifndef TESTS_REPORT_PRINTED_H
#define TESTS_REPORT_PRINTED_H

#include "support/child.h"

#include <sancommon/report.h>

#include <criterion/criterion.h>

#define PROGRAMS BUILD_DIR "/tests/programs/"
#define OWN_FRAME __attribute__((noinline))

/* Empties `printed`, and returns a writer that fills it. */
extern char printed[4 << 20];
sc_writer *fresh_writer(const sc_report_options *options);

/* Returns each frame's function, or "?", with a space after each. Asserts that each stack is
 * numbered from 0 with no gap. The result lasts until the next call. */
const char *functions_in(const char *text);

/* True if `text` is one JSON value in valid UTF-8, by RFC 8259. It takes only whole numbers. */
bool is_json(const char *text);

#endif
