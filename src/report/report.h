/* One report on its way out: its text buffer, its options, and the names of its frames. */
#ifndef SCI_REPORT_REPORT_H
#define SCI_REPORT_REPORT_H

#include "output/out.h"
#include "report/frames.h"

struct sci_report {
    struct sci_out *out;
    struct sci_frames frames;
    bool is_json, has_color;
    sc_status status; /* What the report has had to leave out. */
};

/* A report that is part of `out`, which has begun. */
void sci_report_open(struct sci_report *report, struct sci_out *out);
sc_status sci_report_close(struct sci_report *report);

/* A report that is all of `out`. Ending it returns the writer's status, or else the report's. */
void sci_report_begin(struct sci_report *report, struct sci_out *out, sc_writer *writer);
sc_status sci_report_end(struct sci_report *report);

/* Terminal attributes, as the numbers of SGR sequences. */
enum sci_color {
    SCI_COLOR_PLAIN = 0,
    SCI_COLOR_THREAD = 1,
    SCI_COLOR_FUNCTION = 33,
    SCI_COLOR_SOURCE = 36
};
/* Does nothing in a report without colour. */
static inline void sci_report_color(struct sci_report *report, enum sci_color color)
{
    if (report->has_color)
        sci_out_format(report->out, "\033[%um", (unsigned)color);
}

/* Returns `path` less the options' prefix. */
static inline const char *sci_short_path(const sc_report_options *options, const char *path)
{
    const char *prefix = options->path_prefix;
    if (!path || !prefix || !*prefix || !sci_string_starts_with(path, prefix))
        return path;
    const char *rest = path + sci_string_length(prefix);
    return rest[-1] == '/' ? rest : *rest == '/' ? rest + 1 : path;
}

/* Trims and prints a stack, as text or JSON. */
void sci_report_stack(struct sci_report *report, struct sci_stack whole);
/* Prints where the current frame lies, as ` (module+0xoffset)`. */
void sci_report_module(struct sci_report *report);

/* Prints a JSON string. An invalid byte becomes U+FFFD, and NULL prints as null. */
void sci_json_string(struct sci_out *out, const char *text);
/* Prints `,"key":"text"`, or nothing if `text` is NULL. */
void sci_json_member(struct sci_out *out, const char *key, const char *text);

/* What reports lend to fatal messages. See struct sci_fatal_printers. */
struct sc_lock_violation;
void sci_report_call_site(struct sci_out *out, uintptr_t return_address);
void sci_report_own_stack(struct sci_out *out, uintptr_t return_address);
bool sci_report_violation_json(struct sci_out *out, const struct sc_lock_violation *violation);

#endif
