/* Finds the rule that matches a name, without trying every rule.
 *
 * A name can match a pattern only if it holds every run of plain bytes in it. So each rule is filed
 * under a key: eight adjacent plain bytes of its pattern, or four, two or one of a shorter run. Of
 * its possible keys it takes the one that is rarest among the patterns, since that is likely to be
 * rare among names too. A search slides over the name once for each length, and tries only the
 * rules whose keys it meets.
 *
 * A key is its bytes packed into a word, the last byte lowest. A pattern with no plain bytes has
 * the key 0, which every name is taken to hold. */
#include "options/patterns.h"

#include "options/text.h"

enum { MAX_KEY_BYTES = sizeof(uint64_t) };

/* Backs up only to the latest star, which is enough, so the cost is at most the product of the two
 * lengths. A pattern with no anchor has an unwritten star at that end. */
static bool pattern_matches(const char *pattern, const char *name)
{
    bool anchored = *pattern == '^';
    pattern += anchored;
    const char *after_star = anchored ? NULL : pattern, *star_end = name;
    while (*pattern) {
        bool wants_end = pattern[0] == '$' && !pattern[1];
        if (*pattern == '*') {
            after_star = ++pattern;
            star_end = name;
        } else if (!*name) {
            return wants_end;
        } else if (!wants_end && *pattern == *name) {
            pattern++;
            name++;
        } else if (after_star) {
            pattern = after_star;
            name = ++star_end;
        } else {
            return false;
        }
    }
    return true;
}

/* ---- Choosing keys ---- */

/* A walk over the keys that a pattern could have. */
struct key_walk {
    const char *next;
    uint64_t key;
    unsigned length;
};

static struct key_walk walk_keys_of(const char *pattern)
{
    return (struct key_walk){.next = pattern + (*pattern == '^')};
}

static bool is_plain_byte(const char *at)
{
    return at[0] && at[0] != '*' && (at[0] != '$' || at[1]);
}

static bool next_possible_key(struct key_walk *walk)
{
    while (*walk->next) {
        const char *at = walk->next++;
        unsigned plain_count = 0;
        while (plain_count < MAX_KEY_BYTES && is_plain_byte(at + plain_count))
            plain_count++;
        if (plain_count == 0 || walk->length == 0) /* Between runs, or at the start of one. */
            for (walk->length = MAX_KEY_BYTES; walk->length > plain_count;)
                walk->length /= 2;
        if (plain_count == 0 || plain_count < walk->length)
            continue;
        walk->key = 0;
        for (unsigned i = 0; i < walk->length; i++)
            walk->key = walk->key << 8 | (uint8_t)at[i];
        return true;
    }
    return false;
}

/* How often each possible key occurs in the new patterns. Keys with equal hashes share a count. */
struct key_census {
    uint32_t *counts;
    unsigned bits;
};

static bool take_key_census(struct key_census *census, const struct sci_rule *first,
                            const struct sci_rule *end)
{
    size_t total_bytes = 0;
    for (const struct sci_rule *rule = first; rule < end; rule++)
        total_bytes += sci_string_length(rule->pattern);
    for (census->bits = 10; total_bytes >> census->bits;)
        census->bits++;
    census->counts = sci_map(sizeof *census->counts << census->bits);
    for (const struct sci_rule *rule = first; census->counts && rule < end; rule++)
        for (struct key_walk walk = walk_keys_of(rule->pattern); next_possible_key(&walk);)
            census->counts[sci_hash_index(walk.key, census->bits)]++;
    return census->counts != NULL;
}

/* Among equally rare keys it prefers one that no rule has, and then a long one. */
static void choose_rule_key(struct sci_rules *rules, struct sci_rule *rule,
                            const struct key_census *census)
{
    struct key_walk best = {0};
    uint64_t best_cost = UINT64_MAX;
    for (struct key_walk walk = walk_keys_of(rule->pattern); next_possible_key(&walk);) {
        uint64_t cost =
            (uint64_t)census->counts[sci_hash_index(walk.key, census->bits)] * 2 * MAX_KEY_BYTES +
            (MAX_KEY_BYTES - walk.length);
        if (cost < best_cost && sci_hash_table_find(&rules->by_key, walk.key))
            cost += MAX_KEY_BYTES;
        if (cost < best_cost) {
            best = walk;
            best_cost = cost;
        }
    }
    rule->key = best.key;
    rules->key_lengths |= UINT32_C(1) << best.length;
}

/* A key that no rule is filed under is harmless, so all that can fail comes before any filing. */
bool sci_index_rules(struct sci_rules *rules, size_t first)
{
    struct sci_rule *list = rules->list.items;
    struct key_census census;
    bool has_room = take_key_census(&census, list + first, list + rules->list.count);
    for (size_t place = first; has_room && place < rules->list.count; place++) {
        choose_rule_key(rules, &list[place], &census);
        has_room = sci_hash_table_add(&rules->by_key, list[place].key) != NULL;
    }
    sci_unmap(census.counts, sizeof *census.counts << census.bits);
    for (size_t place = first; has_room && place < rules->list.count; place++) {
        uint64_t *last = sci_hash_table_find(&rules->by_key, list[place].key);
        list[place].next = (uint32_t)*last;
        *last = place + 1;
        uint32_t bit = sci_hash_index(list[place].key, SCI_KEY_FILTER_BITS);
        rules->key_filter[bit / 8] |= (uint8_t)(1 << bit % 8);
    }
    return has_room;
}

/* ---- Searching ---- */

enum { TRIED_KEY_COUNT = 32 };

struct rule_search {
    const struct sci_rules *rules;
    const char *kind, *name;
    struct sci_rule *found;
    /* The last rules of keys that were met lately. A long name may hold a key many times. */
    uint32_t tried[TRIED_KEY_COUNT];
};

static void try_rules_with_key(struct rule_search *search, uint64_t key)
{
    const uint64_t *last = sci_hash_table_find(&search->rules->by_key, key);
    if (!last || search->tried[*last % TRIED_KEY_COUNT] == *last)
        return;
    uint32_t link = search->tried[*last % TRIED_KEY_COUNT] = (uint32_t)*last;
    while (link) {
        struct sci_rule *rule = (struct sci_rule *)search->rules->list.items + (link - 1);
        if ((!search->found || rule < search->found) &&
            sci_text_is_word(sci_text_of(search->kind), rule->kind) &&
            pattern_matches(rule->pattern, search->name))
            search->found = rule;
        link = rule->next;
    }
}

static void try_keys_of_length(struct rule_search *search, unsigned length)
{
    const uint8_t *filter = search->rules->key_filter;
    uint64_t window = 0, mask = UINT64_MAX >> 8 * (MAX_KEY_BYTES - length);
    for (const char *at = search->name; *at; at++) {
        window = window << 8 | (uint8_t)*at;
        uint32_t bit = sci_hash_index(window & mask, SCI_KEY_FILTER_BITS);
        if (SCI_UNLIKELY(filter[bit / 8] >> bit % 8 & 1))
            try_rules_with_key(search, window & mask);
    }
}

struct sci_rule *sci_find_rule(const struct sci_rules *rules, const char *kind, const char *name)
{
    if (!name || !*name)
        return NULL;
    struct rule_search search = {.rules = rules, .kind = kind, .name = name};
    if (rules->key_lengths & 1)
        try_rules_with_key(&search, 0);
    for (unsigned length = 1; length <= MAX_KEY_BYTES; length *= 2)
        if (rules->key_lengths >> length & 1)
            try_keys_of_length(&search, length);
    return search.found;
}
