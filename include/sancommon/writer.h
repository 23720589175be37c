/* Destinations for text, and a printf that never calls malloc.
 *
 * Every call that prints has written everything when it returns. It holds the report gate
 * meanwhile, so output from several threads does not mix. The gate's owner may enter it again,
 * from a callback or a signal handler. */
#ifndef SANCOMMON_WRITER_H
#define SANCOMMON_WRITER_H

#include "status.h"

#include <stdarg.h>

SC_BEGIN_DECLS

/* Takes all `size` bytes, or returns why not. It may call the library. */
typedef sc_status sc_write_callback(void *context, const char *bytes, size_t size);

typedef struct sc_writer sc_writer;
struct sc_writer {
    /* How stacks and reports print. NULL gives the defaults. See report.h. */
    const struct sc_report_options *options;
    /* The bytes printed so far, with any that a full buffer dropped. */
    size_t length;

    /* The rest is private. A zeroed writer prints to stderr. */
    sc_status (*write)(sc_writer *writer, const char *bytes, size_t size);
    union {
        struct {
            int fd, original_fd;
            uint64_t device, inode;
        } file;
        struct {
            char *bytes;
            size_t capacity;
        } buffer;
        struct {
            sc_write_callback *write;
            void *context;
        } callback;
    } to;
};

/* Returns a writer that borrows `fd`. It outlasts short writes and raises no SIGPIPE.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None here. Printing returns SC_IO_ERROR if `fd` cannot be written. */
sc_writer sc_writer_to_fd(int fd);

/* Returns a writer that keeps a close-on-exec duplicate of `fd`, so it reaches the same file
 * after the program closes or redirects `fd`. Pair it with sc_writer_close.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None here. Printing returns SC_IO_ERROR once neither descriptor is that file. */
sc_writer sc_writer_keep_fd(int fd);

/* Closes the descriptor that a writer owns, if it owns one.
 *
 * Threads: No other thread may be using the writer.
 * Signals: Safe.
 * Failure: None. */
void sc_writer_close(sc_writer *writer);

/* Returns a writer that fills `bytes` and keeps it terminated by a NUL.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None here. Printing returns SC_TRUNCATED once the buffer is full. */
sc_writer sc_writer_to_buffer(char *bytes, size_t capacity);

/* Returns a writer that hands its text to `write`, in pieces of up to 32 KB.
 *
 * Threads: Any.
 * Signals: Safe.
 * Failure: None here. Printing stops at the callback's first failure and returns it. */
sc_writer sc_writer_to_callback(sc_write_callback *write, void *context);

/* Prints as printf does. It knows the flags, width, precision and length modifiers of
 * %d %i %u %o %x %X %c %s %p %f and %%. Another conversion prints as it is, with all after it.
 * %f is exact, to at most 64 decimals. A width counts as at most 4,096.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_printf(sc_writer *writer, const char *format, ...) SC_PRINTF(2, 3);
sc_status sc_vprintf(sc_writer *writer, const char *format, va_list arguments) SC_PRINTF(2, 0);

/* Formats as sc_printf does into `out`, and returns the length needed, as snprintf does.
 *
 * Threads: Any. Takes no lock.
 * Signals: Safe.
 * Failure: The text was cut if the result is `capacity` or more. */
size_t sc_snprintf(char *out, size_t capacity, const char *format, ...) SC_PRINTF(3, 4);

/* Holds the report gate across several printing calls, so that they form one report. Pairs nest.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: None. */
void sc_report_begin(void);
void sc_report_end(void);

/* Does what sc_report_begin does, for a report of a crash. Pair it with sc_report_end.
 *
 * Threads: Any. After two seconds it goes on without the gate, whose owner may never return.
 * Signals: Safe.
 * Failure: None. */
void sc_report_begin_fatal(void);

SC_END_DECLS

#endif
