/* Lists a suite's tests, or runs the one that is named. */
#include "criterion.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static struct listed_test *tests;

void list_test(struct listed_test *test)
{
    test->next = tests;
    tests = test;
}

void fail_test(const char *file, unsigned line, const char *claim, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%u: not true: %s\n", file, line, claim);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    _exit(EXIT_FAILURE);
}

bool texts_are_equal(const char *actual, const char *expected)
{
    if (actual && expected && strcmp(actual, expected) == 0)
        return true;
    fprintf(stderr, "got:\n%s\nexpected:\n%s\n", actual ? actual : "NULL",
            expected ? expected : "NULL");
    return false;
}

int main(int count, char **arguments)
{
    for (const struct listed_test *test = tests; test; test = test->next) {
        if (count == 1) {
            puts(test->name);
        } else if (strcmp(test->name, arguments[1]) == 0) {
            test->body();
            return EXIT_SUCCESS;
        }
    }
    return count == 1 && tests ? EXIT_SUCCESS : EXIT_FAILURE;
}
