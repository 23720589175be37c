/* The input is a zlib stream. Whatever zlib expands, we must expand to the same bytes, in pieces of
 * any size. What zlib refuses must do no harm. */
#include "formats/inflate.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

enum { MAX_OUTPUT_BYTES = 256 * 1024 };

static bool inflate_in_pieces(const uint8_t *data, size_t size, uint8_t *out, size_t out_bytes,
                              size_t piece_bytes, struct sci_inflate_position *position)
{
    static struct sci_inflater inflater;
    struct sci_store store = {.allowance = UINT64_MAX};
    struct sci_source source = {.store = &store, .memory = data, .version.size_bytes = size};
    struct sci_zlib_stream stream = {.source = &source, .size = size};
    for (size_t done = 0;; done += piece_bytes) {
        bool is_last = out_bytes - done <= piece_bytes;
        if (!sci_inflate(&inflater, stream, position, out + done,
                         is_last ? out_bytes - done : piece_bytes, done, is_last))
            return false;
        if (is_last)
            return true;
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static uint8_t expected[MAX_OUTPUT_BYTES];
    uLongf out_bytes = sizeof expected;
    int verdict = uncompress(expected, &out_bytes, data, size);
    uint8_t *out = malloc(out_bytes + SCI_INFLATE_SLACK_BYTES);
    if (!out)
        return 0;
    memset(out, 0, out_bytes);
    struct sci_inflate_position position = {0};
    bool expands =
        inflate_in_pieces(data, size, out, out_bytes, 1 + out_bytes / (1 + size % 7), &position);
    if (verdict == Z_OK && !expands)
        abort();
    /* A mutation seldom keeps the checksum right, so the bytes are compared anyway. Only a cut
     * stream is let off: we refuse it at once, where zlib first finishes the last match. */
    if ((expands || position.input_bits / 8 < size) && memcmp(out, expected, out_bytes) != 0)
        abort();
    free(out);
    return 0;
}
