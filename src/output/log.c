/* A file for each process, or a standard stream. The report gate guards a log's state.
 *
 * A log holds a duplicate of its stream, so that a report outlasts a program that closes it. But a
 * pipe's reader waits until every writer has let go. So a forked child, which may become a daemon,
 * holds no pipe, nor does a process that will say when its exit begins. The log then goes by the
 * stream's own descriptor, for as long as that is the same file. */
#include "output/log.h"

#include "base/bytes.h"
#include "base/hash_table.h"
#include "output/out.h"
#include "process/hooks.h"

/* Each dump of a server that runs for months takes a name. */
enum { LOG_NAME_ATTEMPTS = 1000000, LOG_STDOUT = 1 };

/* Makes each folder on the way to a file. `path` is as it was afterwards. */
static void make_folders_of(char *path)
{
    for (char *at = path + 1; *at; at++) {
        if (*at != '/')
            continue;
        *at = '\0';
        sci_os_make_folder(path);
        *at = '/';
    }
}

static sc_status create_numbered_file(const char *prefix, uint32_t number, char *name, sci_fd *fd)
{
    /* A precision of 0 prints the number 0 as nothing. */
    if (sc_snprintf(name, SC_PATH_BYTES, "%s.%llu%s%.0u", prefix,
                    (unsigned long long)sci_os_process_id(), number ? "." : "",
                    (unsigned)number) >= SC_PATH_BYTES)
        return SC_INVALID_ARGUMENT;
    sc_status status = sci_os_create(name, fd);
    if (status != SC_NOT_FOUND)
        return status;
    make_folders_of(name);
    return sci_os_create(name, fd);
}

/* Goes on from the last number, if that was for the same name, or each dump would try them all. */
static sc_status create_next_file(const char *prefix, char *name, sci_fd *fd)
{
    static _Atomic uint32_t last_hash, last_number; /* A torn pair only skips some numbers. */
    sc_status status = create_numbered_file(prefix, 0, name, fd);
    if (status != SC_ALREADY_EXISTS)
        return status;
    uint32_t hash = (uint32_t)sci_hash_bytes(name, sci_string_length(name));
    uint32_t number = hash == last_hash ? last_number : 0;
    while (status == SC_ALREADY_EXISTS && ++number < LOG_NAME_ATTEMPTS)
        status = create_numbered_file(prefix, number, name, fd);
    last_hash = hash;
    last_number = status == SC_OK ? number : 0;
    return status;
}

sc_status sc_writer_create(sc_writer *created, const char *prefix, char *name)
{
    char own_name[SC_PATH_BYTES];
    sci_fd fd = SCI_NO_FD;
    sc_status status = create_next_file(prefix, name ? name : own_name, &fd);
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

/* ---- The standard streams ---- */

/* Shared by all logs. The duplicates come and go without the gate, which exit must not wait for. */
static sc_writer kept_stdout, kept_stderr;
static _Atomic bool holds_no_pipes;

static _Atomic sci_fd *duplicate_of(sc_writer *kept)
{
    return SCI_ATOMIC(kept->to.file.fd);
}

static void let_go_of_pipe(sc_writer *kept)
{
    struct sci_file_info file;
    sci_fd fd = kept->write ? sci_writer_fd(kept) : SCI_NO_FD;
    if (sci_os_file_info(fd, &file) != SC_OK || file.is_regular || sci_os_is_terminal(fd))
        return;
    /* If the program has closed the duplicate, its number is the program's. */
    if (atomic_exchange(duplicate_of(kept), SCI_NO_FD) == fd)
        sci_os_close(fd);
}

static void hold_pipe(sc_writer *kept)
{
    sci_fd fd = kept->write ? sci_writer_fd(kept) : SCI_NO_FD;
    if (fd != SCI_NO_FD && fd != *duplicate_of(kept))
        *duplicate_of(kept) = sci_os_duplicate(fd);
}

void sci_logs_let_go_of_pipes(void)
{
    holds_no_pipes = true;
    let_go_of_pipe(&kept_stdout);
    let_go_of_pipe(&kept_stderr);
}

void sci_logs_hold_pipes(void)
{
    holds_no_pipes = false;
    hold_pipe(&kept_stdout);
    hold_pipe(&kept_stderr);
}

void sci_log_keep_stream(sc_log *log)
{
    static const struct sci_process_hooks hooks = {.reset_child = sci_logs_let_go_of_pipes};
    sci_set_hooks(SCI_HOOKS_LOGS, &hooks);
    bool to_stdout = sci_string_equals(log->path, "stdout");
    sc_writer *kept = to_stdout ? &kept_stdout : &kept_stderr;
    sc_report_begin();
    if (!kept->write) {
        *kept = sc_writer_keep_fd(to_stdout ? LOG_STDOUT : SCI_STDERR);
        if (holds_no_pipes)
            let_go_of_pipe(kept);
    }
    log->stream.write = kept->write;
    log->stream.to = kept->to;
    sc_report_end();
}

/* ---- Files ---- */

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
    bool is_own_file = log->file_owner == sci_os_process_id();
    bool program_closed_it = log->file.write && sci_writer_fd(&log->file) == SCI_NO_FD;
    if (!log_path_is_stream(log->path) && (!is_own_file || program_closed_it))
        create_log_file(log);
    sc_writer *writer =
        log->file.write && log->file_owner == sci_os_process_id() ? &log->file : &log->stream;
    writer->options = log->options;
    sc_report_end();
    return writer;
}

/* Only a write tells whether a pipe still has a reader. */
sc_writer *sc_log_fatal_writer(sc_log *log)
{
    sc_report_begin();
    sc_writer *writer = sc_log_writer(log);
    if (sc_printf(writer, "\n") != SC_OK) {
        const char *folder = sci_os_environment("TMPDIR");
        char prefix[SC_PATH_BYTES];
        sc_snprintf(prefix, sizeof prefix, "%s/sancommon-report",
                    folder && *folder ? folder : "/tmp");
        if (sc_writer_create(&log->file, prefix, NULL) == SC_OK) {
            log->file_owner = sci_os_process_id();
            writer = sc_log_writer(log);
        }
    }
    sc_report_end();
    return writer;
}
