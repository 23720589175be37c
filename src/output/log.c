/* A file for each process. The report gate guards a log's state. */
#include "output/log.h"

#include "base/bytes.h"
#include "output/out.h"
#include "process/fork.h"

enum { LOG_NAME_ATTEMPTS = 100, LOG_STDOUT = 1 };

sc_status sc_writer_create(sc_writer *created, const char *prefix, char *name)
{
    char own_name[SC_PATH_BYTES];
    name = name ? name : own_name;
    sc_status status = SC_ALREADY_EXISTS;
    sci_fd fd = SCI_NO_FD;
    for (unsigned attempt = 0; attempt < LOG_NAME_ATTEMPTS && status == SC_ALREADY_EXISTS;
         attempt++) {
        /* A precision of 0 prints the number 0 as nothing. */
        size_t length =
            sc_snprintf(name, SC_PATH_BYTES, "%s.%llu%s%.0u", prefix,
                        (unsigned long long)sci_os_process_id(), attempt ? "." : "", attempt);
        status = length < SC_PATH_BYTES ? sci_os_create(name, &fd) : SC_INVALID_ARGUMENT;
    }
    if (status != SC_OK)
        return status;
    /* If the program has closed stdout, the new file is 1, and would get the program's output. */
    sci_fd moved = sci_os_duplicate(fd);
    if (moved != SCI_NO_FD)
        sci_os_close(fd);
    *created = sci_writer_own_fd(moved != SCI_NO_FD ? moved : fd);
    return SC_OK;
}

static bool log_path_is_stream(const char *path)
{
    return !*path || sci_string_equals(path, "stderr") || sci_string_equals(path, "stdout");
}

/* Shared by all logs, so that a child can find them. */
static sc_writer kept_stdout, kept_stderr;

/* A forked child may become a daemon, and a pipe's reader waits until every writer has let go.
 * The logs' copies of the writer then go by the stream's own descriptor, while it is that file. */
static void let_go_of_pipe(sc_writer *kept)
{
    struct sci_file_info file;
    sci_fd fd = kept->write ? sci_writer_fd(kept) : SCI_NO_FD;
    if (sci_os_file_info(fd, &file) != SC_OK || file.is_regular || sci_os_is_terminal(fd))
        return;
    sc_writer_close(&(sc_writer){.write = kept->write, .to = kept->to});
    /* The number is the program's to reuse, so a later fork must not close it again. */
    kept->to.file.fd = SCI_NO_FD;
}

static void let_go_of_pipes(void)
{
    let_go_of_pipe(&kept_stdout);
    let_go_of_pipe(&kept_stderr);
}

static const struct sci_process_hooks log_hooks = {.reset_child = let_go_of_pipes};

void sci_log_keep_stream(sc_log *log)
{
    if (log->stream.write)
        return;
    sci_set_hooks(SCI_HOOKS_LOGS, &log_hooks);
    bool to_stdout = sci_string_equals(log->path, "stdout");
    sc_writer *kept = to_stdout ? &kept_stdout : &kept_stderr;
    sc_report_begin();
    if (!kept->write)
        *kept = sc_writer_keep_fd(to_stdout ? LOG_STDOUT : SCI_STDERR);
    log->stream = *kept;
    sc_report_end();
}

static void create_log_file(sc_log *log)
{
    if (log->file.write)
        sc_writer_close(&log->file);
    log->file = (sc_writer){0};
    log->file_owner = sci_os_process_id();
    sc_status status = sc_writer_create(&log->file, log->path, NULL);
    if (status == SC_OK)
        return;
    struct sci_out out;
    sci_out_begin(&out, &log->stream);
    sci_out_text(&out, "sancommon: cannot create a log file for log_path=");
    sci_out_escaped(&out, log->path);
    sci_out_format(&out, " (%s); printing here instead\n", sc_status_text(status));
    sci_out_end(&out);
}

sc_writer *sc_log_writer(sc_log *log)
{
    sc_report_begin();
    sci_log_keep_stream(log);
    bool program_closed_it = log->file.write && sci_writer_fd(&log->file) == SCI_NO_FD;
    if (!log_path_is_stream(log->path) &&
        (log->file_owner != sci_os_process_id() || program_closed_it))
        create_log_file(log);
    sc_writer *writer = log->file.write ? &log->file : &log->stream;
    writer->options = log->options;
    sc_report_end();
    return writer;
}
