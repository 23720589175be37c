/* Built into the benchmark with and without frame pointers, and as plugins. RUNNER names it. */
#include "unwind_chain.h"

static chain_runner *const link_functions[LINK_KINDS];

/* Frames have from 32 to 300 bytes, as most real ones do. */
#define DEFINE_LINK(n)                                                                   \
    static void link_##n(const uint8_t *links, const uint8_t *end, void (*at_end)(void)) \
    {                                                                                    \
        volatile char frame[16 + 0##n * 7 % 18 * 16];                                    \
        frame[0] = 0##n;                                                                 \
        if (links == end)                                                                \
            at_end();                                                                    \
        else                                                                             \
            link_functions[*links](links + 1, end, at_end);                              \
        frame[1] = frame[0];                                                             \
    }
#define LIST_LINK(n) link_##n,

#define EIGHT(X, n) X(n##0) X(n##1) X(n##2) X(n##3) X(n##4) X(n##5) X(n##6) X(n##7)
#define EACH_LINK(X) \
    EIGHT(X, 0) EIGHT(X, 1) EIGHT(X, 2) EIGHT(X, 3) EIGHT(X, 4) EIGHT(X, 5) EIGHT(X, 6) EIGHT(X, 7)

EACH_LINK(DEFINE_LINK)
static chain_runner *const link_functions[LINK_KINDS] = {EACH_LINK(LIST_LINK)};

chain_runner RUNNER;
void RUNNER(const uint8_t *links, const uint8_t *end, void (*at_end)(void))
{
    link_functions[*links](links + 1, end, at_end);
}
