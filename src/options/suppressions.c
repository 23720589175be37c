/* Reads suppressions, and matches names and stacks against them. A text is read twice, first to
 * check and then to add, so that a bad one adds nothing. */
#include "base/utf8.h"
#include "demangle/demangle.h"
#include "options/patterns.h"
#include "options/text.h"
#include "report/frames.h"
#include "report/names.h"

#include <sancommon/suppressions.h>

/* ---- Reading ---- */

enum { MAX_SUPPRESSION_MESSAGES = 10 };

struct suppressions_source {
    sc_suppressions *suppressions;
    const char *name;
    sc_writer *messages;
};

static sc_status refuse_suppressions(const struct suppressions_source *source,
                                     struct sci_refusal refusal)
{
    struct sci_out out;
    sci_out_begin(&out, source->messages);
    sci_out_escaped(&out, source->name);
    sci_out_format(&out, ": cannot read suppressions: %s\n",
                   refusal.status == SC_LIMIT_REACHED ? "larger than 1 MiB" : refusal.reason);
    sci_out_end(&out);
    return refusal.status;
}

static void refuse_suppression_line(const struct suppressions_source *source, size_t number,
                                    struct sci_text line, const char *mistake)
{
    struct sci_out out;
    sci_out_begin(&out, source->messages);
    sci_out_escaped(&out, source->name);
    sci_out_format(&out, ": line %zu: ", number);
    sci_out_quoted(&out, line);
    sci_out_format(&out, " %s; write KIND:PATTERN", mistake);
    if (source->suppressions->kinds)
        sci_out_format(&out, ", with KIND one of %s", source->suppressions->kinds);
    sci_out_text(&out, "\n");
    sci_out_end(&out);
}

/* Takes one line, and returns it without its comment. A # inside a word, as in the C++ name
 * {lambda()#1}, starts none. */
static struct sci_text take_suppression_line(struct sci_text *text)
{
    struct sci_text line = sci_text_trim(sci_text_take_line(text));
    for (const char *at = line.start; at != line.end; at++)
        if (*at == '#' && (at == line.start || at[-1] == ' ' || at[-1] == '\t'))
            return sci_text_trim((struct sci_text){line.start, at});
    return line;
}

/* Returns false if the line has no colon. */
static bool split_suppression(struct sci_text line, struct sci_text *kind, struct sci_text *pattern)
{
    line = sci_text_unquote(line);
    const char *colon = sci_text_find(line, ":");
    if (colon == line.end)
        return false;
    *kind = sci_text_trim((struct sci_text){line.start, colon});
    *pattern = sci_text_unquote(sci_text_trim((struct sci_text){colon + 1, line.end}));
    return true;
}

static bool is_valid_utf8(struct sci_text text)
{
    while (text.start != text.end) {
        char character[5] = {0}; /* The decoder wants a terminator, which the text lacks. */
        uint32_t code_point;
        size_t length = 1;
        if ((uint8_t)*text.start >= 0x80) {
            sci_copy(character, text.start, SCI_MIN(sci_text_size(text), sizeof character - 1));
            length = sci_utf8_decode(character, &code_point);
        }
        if (length == 0)
            return false;
        text.start += length;
    }
    return true;
}

/* Returns what is wrong with a line, or NULL. */
static const char *suppression_mistake(struct sci_text line, const char *kinds)
{
    struct sci_text kind, pattern;
    if (sci_text_size(line) > SC_SUPPRESSION_MAX_LINE_BYTES)
        return "is longer than 4096 bytes";
    if (!split_suppression(line, &kind, &pattern))
        return "has no colon";
    if (!sci_text_size(kind) || (kinds && sci_text_choice(kind, kinds) < 0))
        return "has an unknown kind";
    if (!sci_text_size(pattern))
        return "has no pattern";
    if (sci_text_has_curly_quote(pattern))
        return "has a curly quote";
    return is_valid_utf8(pattern) ? NULL : "is not UTF-8";
}

static bool check_suppression_lines(const struct suppressions_source *source, struct sci_text text)
{
    unsigned bad_count = 0;
    for (size_t number = 1; text.start != text.end && bad_count < MAX_SUPPRESSION_MESSAGES;
         number++) {
        struct sci_text line = take_suppression_line(&text);
        const char *mistake =
            sci_text_size(line) ? suppression_mistake(line, source->suppressions->kinds) : NULL;
        if (mistake) {
            refuse_suppression_line(source, number, line, mistake);
            bad_count++;
        }
    }
    return bad_count == 0;
}

static const char *keep_suppression_word(struct sci_rules *rules, struct sci_text word)
{
    char *kept = sci_arena_take(&rules->words, sci_text_size(word) + 1);
    return kept ? sci_copy(kept, word.start, sci_text_size(word)) : NULL;
}

/* Returns false if memory runs out. */
static bool add_suppression_lines(struct sci_rules *rules, struct sci_text text)
{
    size_t first = rules->list.count;
    bool has_room = true;
    while (has_room && text.start != text.end) {
        struct sci_text kind, pattern;
        if (!split_suppression(take_suppression_line(&text), &kind, &pattern))
            continue;
        struct sci_rule *rule = sci_array_add(&rules->list, sizeof *rule, 1);
        if (rule)
            *rule = (struct sci_rule){.kind = keep_suppression_word(rules, kind),
                                      .pattern = keep_suppression_word(rules, pattern)};
        has_room = rule && rule->kind && rule->pattern;
    }
    if (has_room && (rules->list.count == first || sci_index_rules(rules, first)))
        return true;
    rules->list.count = first;
    return false;
}

static sc_status add_suppressions(const struct suppressions_source *source, struct sci_text text)
{
    sc_suppressions *suppressions = source->suppressions;
    if (!check_suppression_lines(source, text))
        return SC_BAD_FORMAT;
    if (!suppressions->rules)
        suppressions->rules = sci_map(sizeof *suppressions->rules);
    if (suppressions->rules && add_suppression_lines(suppressions->rules, text))
        return SC_OK;
    return refuse_suppressions(source,
                               (struct sci_refusal){SC_NO_MEMORY, sc_status_text(SC_NO_MEMORY)});
}

sc_status sc_suppressions_parse(sc_suppressions *suppressions, const char *text, size_t size_bytes,
                                sc_writer *messages)
{
    if (size_bytes == 0)
        return SC_OK;
    struct suppressions_source source = {suppressions, "<text>", messages};
    struct sci_text all = {text, text + size_bytes};
    struct sci_refusal refusal = sci_text_check(all, SC_SUPPRESSIONS_MAX_BYTES);
    return refusal.status == SC_OK ? add_suppressions(&source, all)
                                   : refuse_suppressions(&source, refusal);
}

sc_status sc_suppressions_load(sc_suppressions *suppressions, const char *path, sc_writer *messages)
{
    if (!path || !*path)
        return SC_OK;
    struct suppressions_source source = {suppressions, path, messages};
    struct sci_text_file file;
    struct sci_refusal refusal = sci_text_file_read(&file, path, SC_SUPPRESSIONS_MAX_BYTES);
    if (refusal.status != SC_OK)
        return refuse_suppressions(&source, refusal);
    sc_status status = add_suppressions(&source, file.text);
    sci_text_file_release(&file);
    return status;
}

void sc_suppressions_destroy(sc_suppressions *suppressions)
{
    struct sci_rules *rules = suppressions->rules;
    if (!rules)
        return;
    suppressions->rules = NULL;
    sci_array_release(&rules->list);
    sci_arena_release(&rules->words);
    sci_hash_table_release(&rules->by_key);
    sci_unmap(rules, sizeof *rules);
}

/* ---- Matching ---- */

/* Relaxed, here and where it is printed: the count is a statistic, and guards nothing. */
static bool count_rule_hit(struct sci_rule *rule)
{
    if (rule)
        atomic_fetch_add_explicit(&rule->hits, 1, memory_order_relaxed);
    return rule != NULL;
}

bool sc_suppressions_match(sc_suppressions *suppressions, const char *kind, const char *name)
{
    return suppressions->rules && count_rule_hit(sci_find_rule(suppressions->rules, kind, name));
}

/* LeakSanitizer's "<unknown module>" is any address that is in no module at the time of the report.
 * That includes a plugin which has been unloaded, though we can still name it. */
static bool is_in_no_module_now(const struct sci_frames *frames)
{
    if (!frames->place.module)
        return frames->place_status != SC_NO_MEMORY;
    sc_place now = {0};
    sc_status status = sci_name_address(&now, frames->pc, SC_MODULE_ONLY, 0);
    bool has_module = now.module || status == SC_NO_MEMORY;
    sci_release_names(&now);
    return !has_module;
}

/* People copy names from the reports of LLVM's tools. Returns false if that spelling could not be
 * had. Not inlined, so that its buffer is gone while a frame is named. */
SCI_NOINLINE static bool find_rule_as_llvm_spells(const struct sci_rules *rules, const char *kind,
                                                  const sc_frame *frame, struct sci_rule **rule)
{
    char usual[2048], *name = usual;
    size_t size = sci_demangle(frame->raw_function, SCI_LLVM_SPELLING, usual, sizeof usual) + 1;
    if (size > sizeof usual && (name = sci_map(size)))
        sci_demangle(frame->raw_function, SCI_LLVM_SPELLING, name, size);
    bool is_spelled = size > 1 && name && *name;
    if (is_spelled && !(frame->function && sci_string_equals(name, frame->function)))
        *rule = sci_find_rule(rules, kind, name);
    if (name != usual)
        sci_unmap(name, size);
    return is_spelled;
}

/* A hash of all that a frame's match depends on. Rules are only added, so their count tells them.
 */
static uint64_t fingerprint_of_match(const struct sci_rules *rules, const char *kind,
                                     const struct sci_frames *frames)
{
    const char *texts[] = {kind, frames->place.module, frames->frame->function,
                           frames->frame->raw_function, frames->frame->file};
    uint64_t hashes[SCI_COUNT(texts) + 1] = {rules->list.count};
    for (size_t i = 0; i < SCI_COUNT(texts); i++)
        hashes[i + 1] = texts[i] ? sci_hash_bytes(texts[i], sci_string_length(texts[i])) : 0;
    return sci_hash_bytes(hashes, sizeof hashes);
}

/* Stacks share most of their frames, and few frames match. So those that did not are remembered. */
static struct sci_rule *find_rule_for_frame(struct sci_rules *rules, const char *kind,
                                            const struct sci_frames *frames)
{
    const sc_frame *frame = frames->frame;
    uint64_t fingerprint = fingerprint_of_match(rules, kind, frames);
    _Atomic uint64_t *slot = &rules->unmatched[fingerprint % SCI_COUNT(rules->unmatched)];
    if (atomic_load_explicit(slot, memory_order_relaxed) == fingerprint)
        return NULL;
    struct sci_rule *rule = sci_find_rule(rules, kind, frames->place.module);
    if (!rule)
        rule = sci_find_rule(rules, kind, frame->function);
    if (!rule)
        rule = sci_find_rule(rules, kind, frame->file);
    if (rule)
        return rule;
    bool has_one_spelling = frame->function == frame->raw_function;
    /* A spelling that was lacking for want of memory may match next time. */
    if ((find_rule_as_llvm_spells(rules, kind, frame, &rule) || has_one_spelling) && !rule)
        atomic_store_explicit(slot, fingerprint, memory_order_relaxed);
    return rule;
}

bool sc_suppressions_match_stack(sc_suppressions *suppressions, const char *kind, sc_depot *depot,
                                 sc_stack_id stack)
{
    struct sci_rules *rules = suppressions->rules;
    if (!rules || rules->list.count == 0)
        return false;
    struct sci_rule *unknown_module_rule = sci_find_rule(rules, kind, "<unknown module>");
    struct sci_rule *rule = NULL;
    /* How reports look must not change which there are. */
    static const sc_report_options hiding_nothing = {.all_frames = true};
    struct sci_frames frames = {.options = &hiding_nothing};
    sci_frames_start(&frames, sci_stack_in_depot(depot, stack));
    while (!rule && sci_frames_next(&frames)) {
        rule = find_rule_for_frame(rules, kind, &frames);
        if (!rule && unknown_module_rule && is_in_no_module_now(&frames))
            rule = unknown_module_rule;
    }
    sci_frames_release(&frames);
    return count_rule_hit(rule);
}

sc_status sc_print_suppressions(sc_writer *writer, sc_suppressions *suppressions)
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    const char *heading = "Suppressions used:\n";
    const struct sci_rules *rules = suppressions->rules;
    for (size_t place = 0; rules && place < rules->list.count; place++) {
        struct sci_rule *rule = (struct sci_rule *)rules->list.items + place;
        size_t hits = atomic_load_explicit(&rule->hits, memory_order_relaxed);
        if (hits == 0)
            continue;
        sci_out_format(&out, "%s%7zu ", heading, hits);
        sci_out_escaped(&out, rule->kind);
        sci_out_text(&out, ":");
        sci_out_escaped(&out, rule->pattern);
        sci_out_text(&out, "\n");
        heading = "";
    }
    return sci_out_end(&out);
}
