/* The state of the zlib decompressor. Callers use formats/compression.h. */
#ifndef SCI_FORMATS_INFLATE_H
#define SCI_FORMATS_INFLATE_H

#include "formats/stream.h"

enum {
    SCI_DEFLATE_WINDOW_BYTES = 32 * 1024,
    SCI_DEFLATE_MAX_CODE_BITS = 15,
    SCI_DEFLATE_LITERAL_LENGTH_SYMBOLS = 288,
    SCI_DEFLATE_DISTANCE_SYMBOLS = 32,
    SCI_INFLATE_TABLE_BITS = 11,
    SCI_INFLATE_INPUT_BYTES = 64 * 1024,
};

enum sci_inflate_stage {
    SCI_AT_STREAM_HEADER,
    SCI_AT_BLOCK_HEADER,
    SCI_IN_STORED_BLOCK,
    SCI_IN_HUFFMAN_BLOCK,
    SCI_AT_STREAM_END,
};

struct sci_inflate_position {
    uint64_t input_bits;
    enum sci_inflate_stage stage;
    bool is_final_block;
    uint32_t adler32;
    uint32_t history_bytes; /* The output so far, or the window if that is less. */
    /* What is left of a stored block, or of a match that came too near the end of a piece. */
    uint32_t bytes_left, match_distance;
    /* The block's two Huffman codes: the literal/length code, then the distance code. */
    uint16_t literal_length_count, distance_count;
    uint8_t code_lengths[SCI_DEFLATE_LITERAL_LENGTH_SYMBOLS + SCI_DEFLATE_DISTANCE_SYMBOLS];
};

/* All that one code says, in one word, since decoding waits for each load:
 *   bits 0-5    the length of the code together with the extra bits that follow it
 *   bits 8-13   the length of the code alone
 *   bits 16-31  the value to which the extra bits are added
 *   bits 6, 7 and 14 give its kind. An entry with none of them is no valid code. */
typedef uint32_t sci_huffman_entry;

struct sci_huffman_code {
    /* Indexed by the next bits of input. Holds 0 where the code is longer than the index. */
    sci_huffman_entry table[1 << SCI_INFLATE_TABLE_BITS];
    /* Every code, shortest first, and how many there are of each length. */
    sci_huffman_entry in_order[SCI_DEFLATE_LITERAL_LENGTH_SYMBOLS];
    uint16_t counts[SCI_DEFLATE_MAX_CODE_BITS + 1];
};

struct sci_inflater {
    const struct sci_compressed *stream;
    struct sci_inflate_position *position;
    uint8_t *history, *out, *out_end;
    struct sci_history_marks marks;
    struct sci_huffman_code literals_and_lengths, distances;
    bool holds_fixed_codes;
    /* The part of the stream that is in `input`, where zeros follow it. */
    uint64_t input_offset;
    size_t input_bytes;
    uint8_t input[SCI_INFLATE_INPUT_BYTES + 32];
};

bool sci_inflate(struct sci_inflater *inflater, const struct sci_compressed *stream,
                 struct sci_inflate_position *position, struct sci_output_piece piece);

#endif
