/* Sends a runtime's output to stderr, or to a file for each process. */
#ifndef SANCOMMON_LOG_H
#define SANCOMMON_LOG_H

#include "writer.h"

SC_BEGIN_DECLS

/* The room for a path, with its terminator. */
enum { SC_PATH_BYTES = 1024 };

/* Works zeroed, and then prints to stderr. */
typedef struct sc_log {
    /* "", "stderr", "stdout", or a prefix for sc_writer_create. Set it before first use. */
    char path[SC_PATH_BYTES];
    /* Given to the writer. See report.h. */
    const struct sc_report_options *options;

    /* The rest is private. */
    sc_writer stream, file;
    uint64_t file_owner;
} sc_log;

/* Returns the writer for the calling process. The first call in each process creates its file, and
 * any missing folders, so a runtime with nothing to say leaves none. The first call of all, or
 * sc_options_load, keeps hold of stderr, so that reports outlast a program that closes it.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: If the file cannot be created, it says so on stderr and returns a writer to there. */
sc_writer *sc_log_writer(sc_log *log);

/* The same for a report that must not be lost. It starts a new line. If even that cannot be
 * written, it returns a writer to the new file sancommon-report.PID, in $TMPDIR or else in /tmp.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: If that file cannot be created either, printing returns SC_IO_ERROR. */
sc_writer *sc_log_fatal_writer(sc_log *log);

/* Creates the file PREFIX.PID, readable only by its owner, and its folders. It never opens what is
 * already there, such as a planted link: it goes on to PREFIX.PID.1 and so on. The name is written
 * to `name`, which may be NULL or holds SC_PATH_BYTES. Pair it with sc_writer_close.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: SC_NOT_FOUND or SC_IO_ERROR. SC_ALREADY_EXISTS after a million names.
 * SC_INVALID_ARGUMENT if the name is too long. */
sc_status sc_writer_create(sc_writer *created, const char *prefix, char *name);

SC_END_DECLS

#endif
