/* sc_snprintf beside glibc's snprintf and stb_sprintf. */
#include "bench/measure.h"

#include <sancommon/writer.h>

#include <stdio.h>
#include <string.h>

#ifdef WITH_STB
#define STB_SPRINTF_IMPLEMENTATION
#include <stb/stb_sprintf.h>
#else
#define stbsp_snprintf snprintf
#endif

enum { CALLS = 50000, ROUNDS = 9 };

static char line[2048], long_text[1001];

/* Adds one sample of the cost of a call. The arguments may use the call's number, `i`. */
#define SAMPLE(samples, print, ...)                    \
    do {                                               \
        double start = now_ns();                       \
        for (unsigned i = 0; i < CALLS; i++)           \
            print(line, sizeof line, __VA_ARGS__);     \
        (samples)[round] = (now_ns() - start) / CALLS; \
    } while (0)

#define COMPARE(what, ...)                                                             \
    do {                                                                               \
        double ours[ROUNDS], glibc[ROUNDS], stb[ROUNDS];                               \
        for (unsigned round = 0; round < ROUNDS; round++) {                            \
            SAMPLE(ours, sc_snprintf, __VA_ARGS__);                                    \
            SAMPLE(glibc, snprintf, __VA_ARGS__);                                      \
            SAMPLE(stb, stbsp_snprintf, __VA_ARGS__);                                  \
        }                                                                              \
        print_row("sc_snprintf of " what, median(ours, ROUNDS), median(glibc, ROUNDS), \
                  median(stb, ROUNDS));                                                \
    } while (0)

static void print_row(const char *what, double ours, double glibc, double stb)
{
    print_cost(what, ours, stb < glibc ? "stb_sprintf" : "glibc", stb < glibc ? stb : glibc, "ns",
               1.5);
}

int main(void)
{
    memset(long_text, 'x', sizeof long_text - 1);
    COMPARE("a frame line", "    #%u 0x%llx in %s %s:%u:%u\n", i % 30, 0x55b8c5caf90bULL + i,
            "parse_declaration_list", "/home/user/project/src/frontend/parser.c", i % 5000, i % 80);
    COMPARE("a small number", "%d", (int)(i % 1000));
    COMPARE("a 64-bit number", "%llu", i * 0x9e3779b97f4a7c15ULL);
    COMPARE("a string of 200 bytes", "%s", long_text + 800 + i % 2);
    COMPARE("a string of 1,000 bytes", "%s", long_text + i % 2);
    COMPARE("%.2f", "%.2f", i * 0.37);
}
