/* Writes JSON strings, valid whatever bytes they are made from. */
#ifndef SCI_REPORT_JSON_H
#define SCI_REPORT_JSON_H

#include "output/out.h"

/* An invalid byte becomes U+FFFD. NULL prints as null. */
void sci_json_string(struct sci_out *out, const char *text);

/* Prints `,"key":"text"`, or nothing if `text` is NULL. */
void sci_json_member(struct sci_out *out, const char *key, const char *text);

#endif
