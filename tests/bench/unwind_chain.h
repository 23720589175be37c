/* Chains of calls through many different functions, for unwind_rows.c. */
#ifndef TESTS_BENCH_UNWIND_CHAIN_H
#define TESTS_BENCH_UNWIND_CHAIN_H

#include <stdint.h>

enum { LINK_KINDS = 64 };

/* Makes one nested call for each byte from `links` to `end`, which picks the function, and then
 * calls `at_end`. */
typedef void chain_runner(const uint8_t *links, const uint8_t *end, void (*at_end)(void));

#endif
