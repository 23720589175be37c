/* Suppressions as they are kept: one mapping for each text, with its rules and then their words. */
#ifndef SCI_OPTIONS_SUPPRESSIONS_H
#define SCI_OPTIONS_SUPPRESSIONS_H

#include "options/text.h"

#include <sancommon/suppressions.h>

struct sci_suppression {
    const char *kind, *pattern;
    _Atomic size_t hits; /* Relaxed: a statistic. */
};

struct sci_suppression_list {
    struct sci_suppression_list *next;
    size_t mapped_bytes;
    size_t count;
    struct sci_suppression rules[];
};

#endif
