/* Expands a zlib stream (RFC 1950 and 1951) piece by piece.
 * A position and the 32 KB of output before it are all that is needed to go on from there. */
#ifndef SCI_FORMATS_INFLATE_H
#define SCI_FORMATS_INFLATE_H

#include "formats/huffman.h"
#include "symbolize/source.h"

enum {
    SCI_INFLATE_WINDOW_BYTES = 32 * 1024,
    /* Matches are copied in whole words, so this much past the end of the output is spoiled. */
    SCI_INFLATE_SLACK_BYTES = 32,
    SCI_INFLATE_INPUT_BYTES = 64 * 1024,
    /* A match of 258 bytes takes at least two bits. */
    SCI_INFLATE_MAX_RATIO = 1032,
};

struct sci_zlib_stream {
    struct sci_source *source;
    uint64_t offset, size;
};

/* Zeroed, it is the start of a stream. */
struct sci_inflate_position {
    uint64_t input_bits;
    enum {
        SCI_AT_STREAM_HEADER,
        SCI_AT_BLOCK_HEADER,
        SCI_IN_STORED_BLOCK,
        SCI_IN_CODED_BLOCK,
        SCI_AT_STREAM_END
    } stage;
    bool is_last_block;
    uint32_t checksum;
    /* What is left of a stored block, or of a match that the end of the output cut short. */
    uint32_t bytes_left, match_distance;
    uint16_t literal_count, distance_count;
    uint8_t code_lengths[SCI_HUFFMAN_MAX_SYMBOLS + 32];
};

/* Working memory. Nothing in it lasts from one call to the next. */
struct sci_inflater {
    struct sci_zlib_stream stream;
    struct sci_inflate_position *position;
    uint8_t *history, *out, *out_end;
    struct sci_huffman literals, distances;
    /* The part of the stream that is in `input`, followed by zeros. */
    uint64_t input_offset;
    size_t input_bytes;
    uint8_t input[SCI_INFLATE_INPUT_BYTES + 32];
};

/* Writes exactly `size` more bytes to `out`, which `history_bytes` of earlier output precede.
 * With `is_last`, the stream must end there and match its checksum. */
bool sci_inflate(struct sci_inflater *inflater, struct sci_zlib_stream stream,
                 struct sci_inflate_position *position, uint8_t *out, size_t size,
                 size_t history_bytes, bool is_last);

/* Extends an Adler-32 checksum, which starts at 1. */
uint32_t sci_adler32(uint32_t checksum, const uint8_t *bytes, size_t size);
/* Extends a CRC-32, which starts at 0. */
uint32_t sci_crc32(uint32_t checksum, const uint8_t *bytes, size_t size);

#endif
