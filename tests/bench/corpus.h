/* The allocation stacks of one run of a program. A file holds, all little-endian:
 *   three 64-bit counts: stacks, words, calls;
 *   the 64-bit words: each distinct stack's depth, then its frames, innermost first;
 *   a 32-bit stack index for each call, in order. */
#ifndef TESTS_BENCH_CORPUS_H
#define TESTS_BENCH_CORPUS_H

#include <stddef.h>
#include <stdint.h>

struct corpus_counts {
    uint64_t stacks, words, calls;
};

struct corpus {
    struct corpus_counts counts;
    uintptr_t *words;
    uintptr_t **stacks; /* Each points at a depth, which its frames follow. */
    uint32_t *calls;
};

/* Reads a file, through xz if it is compressed. Exits with a message if it is no corpus. */
struct corpus read_corpus(const char *path);
void free_corpus(struct corpus *corpus);

#endif
