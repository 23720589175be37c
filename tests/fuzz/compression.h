/* What the fuzzers of the decompressors share. Whatever the standard library expands, we must
 * expand to the same bytes, in pieces of any size. What it refuses must do no harm. */
#ifndef TESTS_FUZZ_COMPRESSION_H
#define TESTS_FUZZ_COMPRESSION_H

#include "formats/compression.h"

#include <stdlib.h>
#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MAX_OUTPUT_BYTES = 256 * 1024 };

static uint8_t expected[MAX_OUTPUT_BYTES];

static bool expand_in_pieces(const struct sci_compressed *stream, uint8_t *out, size_t size)
{
    static struct sci_expander expander;
    if (stream->format == SCI_XZ)
        return sci_xz_expanded_size(stream) == size &&
               sci_xz_expand(&expander.xz, stream, out, size);
    struct sci_expand_position position = {0};
    for (size_t done = 0, step = 1 + size / (1 + stream->size % 7);; done += step) {
        struct sci_output_piece piece = {.bytes = out + done,
                                         .size = SCI_MIN(step, size - done),
                                         .history_bytes = done,
                                         .is_last = size - done <= step};
        if (!sci_expand_piece(&expander, stream, &position, piece))
            return false;
        if (piece.is_last)
            return true;
    }
}

enum peer_verdict { PEER_REFUSES, PEER_EXPANDS, PEER_MAY_BE_LAX };

/* Unless the peer refuses, it has written `size` bytes to `expected`. */
static void compare_with_peer(struct sci_compressed stream, enum peer_verdict verdict, size_t size)
{
    uint8_t *out = malloc(SCI_MAX(size, 1u));
    if (!out)
        return;
    bool expands = expand_in_pieces(&stream, out, size);
    if (expands ? verdict != PEER_REFUSES && memcmp(out, expected, size) != 0
                : verdict == PEER_EXPANDS)
        abort();
    free(out);
}

#endif
