/* Begins and ends reports, and keeps the process's options. Every user of a report call links this
 * file, so it also gives the lower layers their hooks. */
#include "report/report.h"

#include "base/bytes.h"
#include "mutex/violation.h"
#include "output/fatal.h"
#include "report/fatal.h"
#include "report/json.h"
#include "report/names.h"

const struct sci_fatal_printers *sci_fatal_printers =
    &(const struct sci_fatal_printers){.call_site = sci_fatal_place,
                                       .own_stack = sci_fatal_stack,
                                       .violation_json = sci_fatal_violation_json};

void sci_report_open(struct sci_report *report, struct sci_out *out)
{
    const sc_report_options *options = sci_report_options(out->writer);
    *report = (struct sci_report){.out = out, .frames.options = options, .is_json = options->json};
    if (!options->json)
        report->has_color = options->color == SC_COLOR_AUTO ? sci_writer_wants_color(out->writer)
                                                            : options->color == SC_COLOR_ALWAYS;
}

sc_status sci_report_close(struct sci_report *report)
{
    sci_frames_release(&report->frames);
    return report->frames.failure == SC_NO_MEMORY ? SC_NO_MEMORY : report->status;
}

void sci_report_begin(struct sci_report *report, struct sci_out *out, sc_writer *writer)
{
    sci_out_begin(out, writer);
    sci_report_open(report, out);
}

sc_status sci_report_end(struct sci_report *report)
{
    sc_status own = sci_report_close(report), written = sci_out_end(report->out);
    return written != SC_OK ? written : own;
}

void sci_report_ink(struct sci_report *report, enum sci_ink ink)
{
    if (report->has_color)
        sci_out_format(report->out, "\033[%um", (unsigned)ink);
}

const char *sci_short_path(const sc_report_options *options, const char *path)
{
    const char *prefix = options->path_prefix;
    if (!path || !prefix || !*prefix || !sci_string_starts_with(path, prefix))
        return path;
    const char *rest = path + sci_string_length(prefix);
    return rest[-1] == '/' ? rest : *rest == '/' ? rest + 1 : path;
}

static sc_status print_users_text(sc_writer *writer, const char *text,
                                  void (*print)(struct sci_out *out, const char *text))
{
    struct sci_out out;
    sci_out_begin(&out, writer);
    print(&out, text);
    return sci_out_end(&out);
}

sc_status sc_print_escaped(sc_writer *writer, const char *text)
{
    return print_users_text(writer, text ? text : "", sci_out_escaped);
}

sc_status sc_print_json_string(sc_writer *writer, const char *text)
{
    return print_users_text(writer, text, sci_json_string);
}
