/* Our printf against libc's. */
#include "support/random.h"

#include <sancommon/writer.h>

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

TestSuite(format, .timeout = 120);

#pragma GCC diagnostic ignored "-Wformat"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wformat-overflow"
#endif
#pragma GCC diagnostic ignored "-Wformat-security"

static char ours[8192], libcs[8192];

#define assert_same_as_libc(format, ...)                                     \
    do {                                                                     \
        size_t length = sc_snprintf(ours, sizeof ours, format, __VA_ARGS__); \
        snprintf(libcs, sizeof libcs, format, __VA_ARGS__);                  \
        cr_assert(strcmp(ours, libcs) == 0 && length == strlen(libcs),       \
                  "%s gave \"%s\", not \"%s\"", format, ours, libcs);        \
    } while (0)

static const char *random_format(uint64_t *seed, const char *flags, const char *ending)
{
    static char format[32];
    char *end = stpcpy(format, "<%");
    for (; *flags; flags++)
        if (random_below(seed, 3) == 0)
            *end++ = *flags;
    if (random_below(seed, 2))
        end += sprintf(end, "%u", 1 + random_below(seed, 30));
    if (random_below(seed, 2))
        end += sprintf(end, ".%u", random_below(seed, 30));
    sprintf(end, "%s>", ending);
    return format;
}

Test(format, prints_random_integers_as_libc_does)
{
    static const char *const narrow[] = {"d", "i", "u", "o", "x", "X", "hd", "hu", "hhd", "hhx"};
    static const char *const wide[] = {"lld", "llu", "llo", "jx", "jd"};
    uint64_t seed = 1;
    for (unsigned round = 0; round < 5000; round++) {
        uint64_t value = random_next(&seed) >> random_below(&seed, 64) >> random_below(&seed, 2);
        const char *format = random_format(&seed, "-0+ #", narrow[round % 10]);
        assert_same_as_libc(format, (unsigned)value);
        format = random_format(&seed, "-0+ #", wide[round % 5]);
        assert_same_as_libc(format, round % 2 ? value : -value);
    }
    assert_same_as_libc("%lld %zu %td %lx", INT64_MIN, SIZE_MAX, PTRDIFF_MIN, 0xabcUL);
}

Test(format, prints_random_doubles_as_libc_does)
{
    const double edges[] = {0.0,       -0.0,    0.5,    1.5,      2.5, 0.125,
                            9.9999999, DBL_MAX, 5e-324, INFINITY, NAN};
    uint64_t seed = 2;
    for (unsigned round = 0; round < 3000; round++) {
        uint64_t bits = random_next(&seed);
        double value = (double)(int32_t)bits / (double)(1u << random_below(&seed, 31));
        if (round % 3 == 1)
            memcpy(&value, &bits, sizeof value);
        if (round % 3 == 2)
            value = edges[bits % (sizeof edges / sizeof *edges)];
        const char *format = random_format(&seed, "-0+ #", "f");
        assert_same_as_libc(format, value);
    }
}

Test(format, prints_strings_characters_and_pointers_as_libc_does)
{
    const char unterminated[3] = {'a', 'b', 'c'};
    assert_same_as_libc("%s|%6s|%-6s|%.3s|%c%3c|100%%", "a", "b", "c", unterminated, 'x', 'y');
    assert_same_as_libc("%*d|%*d|%.*s|%.*d", 4, 1, -4, 2, 1, "xy", -1, 0);
    assert_same_as_libc("%p %20p %3000s", (void *)ours, (void *)libcs, "longer than the buffer");
}

Test(format, stops_converting_at_what_it_does_not_know)
{
    sc_snprintf(ours, sizeof ours, "%d %n %s", 1, NULL, "x");
    cr_assert_str_eq(ours, "1 %n %s");
    sc_snprintf(ours, sizeof ours, "%s %p %", NULL, NULL);
    cr_assert_str_eq(ours, "(null) 0x0 %");
    cr_assert_eq(sc_snprintf(NULL, 0, "%99999999999d", 1), 4096);
}

Test(format, cuts_and_terminates_as_snprintf_does)
{
    cr_assert_eq(sc_snprintf(ours, 4, "%s", "abcdef"), 6);
    cr_assert_str_eq(ours, "abc");
}

Test(format, cuts_a_long_text_at_every_capacity)
{
    static char filler[1500];
    memset(filler, 'f', sizeof filler - 1);
    for (size_t capacity = 0; capacity < 3100; capacity++) {
        memset(ours, '?', sizeof ours);
        memset(libcs, '?', sizeof libcs);
        size_t length = sc_snprintf(ours, capacity, "<%s|%40d|%s>", filler, -7, filler);
        cr_assert_eq(length, (size_t)snprintf(libcs, capacity, "<%s|%40d|%s>", filler, -7, filler));
        cr_assert_eq(memcmp(ours, libcs, sizeof ours), 0, "at capacity %zu", capacity);
    }
}
