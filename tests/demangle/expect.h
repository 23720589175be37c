/* Assertions about what one name demangles to. */
#ifndef TESTS_DEMANGLE_EXPECT_H
#define TESTS_DEMANGLE_EXPECT_H

#include <sancommon/symbolize.h>

#include <criterion/criterion.h>
#include <string.h>

static inline void expect(const char *name, const char *wanted)
{
    char text[1024];
    size_t length = sc_demangle(name, text, sizeof text);
    cr_assert_str_eq(text, wanted, "%s\n  gave   %s\n  wanted %s", name, text, wanted);
    cr_assert_eq(length, strlen(wanted), "%s", name);
}

static inline void expect_refusal(const char *name)
{
    expect(name, "");
}

#endif
