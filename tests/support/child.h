/* Runs code or a command in a child process, and keeps what it printed and how it ended. */
#ifndef TESTS_SUPPORT_CHILD_H
#define TESTS_SUPPORT_CHILD_H

#include <stdbool.h>

struct outcome {
    bool exited;
    int exit_code;
    int signal;
    /* Terminated. They stay valid until the test ends. */
    const char *output, *errors;
};

/* The child is killed by SIGALRM after a minute. It exits with 0 if `body` returns. */
struct outcome run_in_child(void (*body)(void));
/* Formats a command and runs it with sh. $EMULATOR, if set, starts a program for another CPU. */
struct outcome run_command(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline bool succeeded(struct outcome outcome)
{
    return outcome.exited && outcome.exit_code == 0;
}

/* Returns a number of repeats, or a tenth of it if $FEWER_REPEATS is set, as it is on ports. */
unsigned repeats(unsigned count);

/* The library moves the descriptors that it keeps to high numbers, so all must be counted. */
unsigned count_open_descriptors(void);

/* Counts the times that `part` occurs in `text`. */
unsigned count_of(const char *text, const char *part);

#define assert_contains(text, part) \
    cr_assert(count_of(text, part) > 0, "no \"%s\" in:\n%s", part, text)
#define assert_lacks(text, part) cr_assert(count_of(text, part) == 0, "\"%s\" in:\n%s", part, text)

#endif
