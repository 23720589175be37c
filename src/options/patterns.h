/* A set of suppression rules, indexed so that a match costs about the same however many there are.
 */
#ifndef SCI_OPTIONS_PATTERNS_H
#define SCI_OPTIONS_PATTERNS_H

#include "base/hash_table.h"
#include "base/memory.h"

struct sci_rule {
    const char *kind, *pattern;
    _Atomic size_t hits; /* Relaxed: a statistic. */
    uint64_t key;        /* See patterns.c. */
    uint32_t next;       /* The place, plus one, of an earlier rule with that key. Or 0. */
};

enum { SCI_KEY_FILTER_BITS = 18 };

/* Works zeroed. */
struct sci_rules {
    struct sci_array list;  /* Of struct sci_rule, in the order of their lines. */
    struct sci_arena words; /* Their kinds and patterns. */

    struct sci_hash_table by_key; /* The place, plus one, of the last rule with each key. */
    uint32_t key_lengths;         /* Bit n is set if some key has n bytes. */
    uint8_t key_filter[(1 << SCI_KEY_FILTER_BITS) / 8]; /* Has a bit set for each key's hash. */

    /* Fingerprints of frames that no rule matches. Relaxed: each is a whole fact. */
    _Atomic uint64_t unmatched[8192];
};

/* Indexes the rules from `first` on, which the caller has added to the list. Returns false, with
 * none of them indexed, if memory runs out. */
bool sci_index_rules(struct sci_rules *rules, size_t first);

/* Returns the first rule of a kind that matches `name`, or NULL. It only reads `rules`. */
struct sci_rule *sci_find_rule(const struct sci_rules *rules, const char *kind, const char *name);

#endif
