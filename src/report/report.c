/* Begins and ends reports, keeps the process's options, and quotes text. Every user of a report
 * call links this file, so it also lends its printers to fatal messages. */
#include "report/report.h"

#include "base/utf8.h"
#include "mutex/violation.h"
#include "output/fatal.h"
#include "report/names.h"

const struct sci_fatal_printers *sci_fatal_printers =
    &(const struct sci_fatal_printers){.call_site = sci_report_call_site,
                                       .own_stack = sci_report_own_stack,
                                       .violation_json = sci_report_violation_json};

static _Atomic(const sc_report_options *) process_report_options;

const sc_report_options *sc_set_report_options(const sc_report_options *options)
{
    /* Releases to the load below, and acquires from the last exchange. */
    return atomic_exchange_explicit(&process_report_options, options, memory_order_acq_rel);
}

const sc_report_options *sci_report_options(const sc_writer *writer)
{
    static const sc_report_options defaults;
    if (writer && writer->options)
        return writer->options;
    /* Acquire: pairs with the exchange above, so the members are visible. */
    const sc_report_options *options =
        atomic_load_explicit(&process_report_options, memory_order_acquire);
    return options ? options : &defaults;
}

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
    sci_out_widen(out);
    sci_report_open(report, out);
}

sc_status sci_report_end(struct sci_report *report)
{
    sc_status own = sci_report_close(report), written = sci_out_end(report->out);
    return written != SC_OK ? written : own;
}

/* ---- Text that may hold any bytes ---- */

enum { REPLACEMENT_CHARACTER = 0xfffd };

/* As RFC 8259 asks. What could act on a terminal is escaped too. */
void sci_json_string(struct sci_out *out, const char *text)
{
    if (!text) {
        sci_out_text(out, "null");
        return;
    }
    sci_out_text(out, "\"");
    while (*text) {
        uint32_t code_point = REPLACEMENT_CHARACTER;
        size_t length = sci_utf8_decode(text, &code_point);
        if (code_point == '"' || code_point == '\\')
            sci_out_text(out, "\\");
        if (length > 0 && sci_prints_as_itself(code_point))
            sci_out_bytes(out, text, length);
        else
            sci_out_format(out, "\\u%04x", (unsigned)code_point);
        text += SCI_MAX(length, 1);
    }
    sci_out_text(out, "\"");
}

void sci_json_member(struct sci_out *out, const char *key, const char *text)
{
    if (text) {
        sci_out_format(out, ",\"%s\":", key);
        sci_json_string(out, text);
    }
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
