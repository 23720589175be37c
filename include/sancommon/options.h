/* A runtime's options, in the sanitizers' form: NAME_OPTIONS=top=5:log_path='/tmp/my logs/run'.
 *
 *     static uint64_t top = 10;
 *     static sc_log output;
 *     static const sc_option list[] = {
 *         SC_OPTION_NUMBER("top", &top, 1, 100, "How many sites to print."),
 *         SC_OPTION_LOG_PATH(&output),
 *     };
 *     static const sc_options options = SC_OPTIONS("NAME_OPTIONS", list);
 *
 * Each variable's initial value is its default. `help=1`, `include=FILE` and
 * `include_if_exists=FILE` are built in. */
#ifndef SANCOMMON_OPTIONS_H
#define SANCOMMON_OPTIONS_H

#include "log.h"

SC_BEGIN_DECLS

enum { SC_OPTIONS_MAX_BYTES = 65536, SC_OPTIONS_MAX_INCLUDES = 16 };

/* Make one with a macro below. */
typedef struct sc_option {
    const char *name, *help;
    bool *flag;
    uint64_t *number;
    unsigned *choice;
    char *text;
    sc_log *log;
    uint64_t least, most;
    const char *choices;
    bool is_path;
    int64_t *signed_number;
} sc_option;

/* 0, 1, false, true, no, yes, off or on. */
#define SC_OPTION_FLAG(name, flag, help)                \
    {                                                   \
        name, help, flag, 0, 0, 0, 0, 0, 0, 0, false, 0 \
    }
/* Decimal, or hexadecimal after 0x. K, M or G after it multiplies by a power of 1,024. */
#define SC_OPTION_NUMBER(name, number, least, most, help)        \
    {                                                            \
        name, help, 0, number, 0, 0, 0, least, most, 0, false, 0 \
    }
/* The same for an int64_t, which may be negative. */
#define SC_OPTION_SIGNED(name, number, least, most, help)                                \
    {                                                                                    \
        name, help, 0, 0, 0, 0, 0, (uint64_t)(least), (uint64_t)(most), 0, false, number \
    }
/* Stores the word's place, from 0, in a list such as "pprof|folded". */
#define SC_OPTION_CHOICE(name, choice, choices, help)           \
    {                                                           \
        name, help, 0, 0, choice, 0, 0, 0, 0, choices, false, 0 \
    }
/* Copied into a char array. */
#define SC_OPTION_TEXT(name, array, help)                                \
    {                                                                    \
        name, help, 0, 0, 0, array, 0, 0, sizeof(array) - 1, 0, false, 0 \
    }
/* The same, made absolute, so that it still holds after the program changes directory. */
#define SC_OPTION_PATH(name, array, help)                               \
    {                                                                   \
        name, help, 0, 0, 0, array, 0, 0, sizeof(array) - 1, 0, true, 0 \
    }
#define SC_OPTION_LOG_PATH(log)                                                             \
    {                                                                                       \
        "log_path", "Where reports go: stderr, stdout, or the file LOG_PATH.PID.", 0, 0, 0, \
            (log)->path, log, 0, SC_PATH_BYTES - 1, 0, true, 0                              \
    }

typedef struct sc_options {
    const char *variable; /* In the environment. Messages start with it. */
    const sc_option *list;
    size_t count;
    bool ignores_unknown; /* An unknown name gets a warning, and is no error. */
} sc_options;

#define SC_OPTIONS(variable, list)                              \
    {                                                           \
        variable, list, sizeof(list) / sizeof((list)[0]), false \
    }
/* For a variable that other tools read too, such as TSAN_OPTIONS. */
#define SC_OPTIONS_IGNORING_UNKNOWN(variable, list)            \
    {                                                          \
        variable, list, sizeof(list) / sizeof((list)[0]), true \
    }

/* Sets options from `text`, which may be NULL. The last value of a name wins. Messages and help go
 * to `messages`, or to stderr if that is NULL.
 *
 * Threads: Any, while no other thread uses the variables.
 * Signals: Safe.
 * Failure: Returns SC_BAD_FORMAT, having named each unknown name, bad value and unreadable file,
 *          or SC_LIMIT_REACHED for a text above SC_OPTIONS_MAX_BYTES. No option is then changed. */
sc_status sc_options_parse(const sc_options *options, const char *text, sc_writer *messages);

/* Parses the environment variable, with messages to stderr, and has each log keep hold of stderr.
 *
 * Threads: Any, while no other thread uses the variables or changes the environment.
 * Signals: Safe.
 * Failure: As for sc_options_parse. */
sc_status sc_options_load(const sc_options *options);

/* Prints each option with its present value, the values that it takes, and its help.
 *
 * Threads: Any. Waits for another thread's report.
 * Signals: Safe.
 * Failure: Returns the writer's status. */
sc_status sc_print_options(sc_writer *writer, const sc_options *options);

SC_END_DECLS

#endif
