/* The state of the Zstandard decompressor. Callers use formats/compression.h. */
#ifndef SCI_FORMATS_ZSTD_H
#define SCI_FORMATS_ZSTD_H

#include "formats/checksums.h"
#include "formats/stream.h"

enum {
    SCI_ZSTD_MAX_BLOCK_BYTES = 128 * 1024,
    SCI_ZSTD_MAX_HUFFMAN_BITS = 11,
    SCI_FSE_MAX_ACCURACY_LOG = 9,
    SCI_FSE_MAX_SYMBOLS = 53,
    /* Bits are loaded in whole words, and a run past a bitstream's end is noticed a little late. */
    SCI_ZSTD_MARGIN_BYTES = 32,
};

/* The three numbers of a sequence, in the order in which a block describes their codes. */
enum sci_sequence_field { SCI_LITERALS_LENGTH, SCI_OFFSET, SCI_MATCH_LENGTH, SCI_SEQUENCE_FIELDS };

/* The probabilities of an FSE code's symbols, out of 2^accuracy_log. -1 means "less than 1". */
struct sci_fse_distribution {
    uint8_t accuracy_log;
    uint8_t symbol_count; /* 0 until a block has described the code. */
    int16_t probabilities[SCI_FSE_MAX_SYMBOLS];
};

/* What a frame's header says, and what its blocks pass on to the next. */
struct sci_zstd_frame {
    bool is_open, has_content_size, has_checksum;
    uint64_t window_size, content_size;
    uint64_t output_bytes; /* Of its finished blocks. */
    struct sci_xxh64 checksum;
    uint32_t repeated_offsets[3];
    uint16_t weight_count; /* 0 until a block has described a Huffman code. */
    uint8_t weights[256];
    struct sci_fse_distribution distributions[SCI_SEQUENCE_FIELDS];
};

struct sci_zstd_position {
    uint64_t input_offset;      /* Of the next frame or block. */
    uint32_t block_bytes_given; /* The output of that block which earlier pieces hold. */
    struct sci_zstd_frame frame;
};

/* A state of an FSE decoder. Its symbol stands for `baseline` plus `extra_bits` bits of input.
 * The next state is `next_baseline` plus `next_bits` bits of input. */
struct sci_fse_state {
    uint32_t baseline;
    uint16_t next_baseline;
    uint8_t extra_bits, next_bits;
};

struct sci_literal_code {
    uint8_t bit_count, literal;
};

struct sci_zstd_decoder {
    /* Tables for the frame's codes, built when a block first needs them. */
    bool has_huffman_table, has_fse_table[SCI_SEQUENCE_FIELDS];
    struct sci_literal_code huffman_table[1 << SCI_ZSTD_MAX_HUFFMAN_BITS];
    struct sci_fse_state fse_tables[SCI_SEQUENCE_FIELDS][1 << SCI_FSE_MAX_ACCURACY_LOG];
    uint8_t input[SCI_ZSTD_MARGIN_BYTES + SCI_ZSTD_MAX_BLOCK_BYTES + SCI_ZSTD_MARGIN_BYTES];
    uint8_t literals[SCI_ZSTD_MAX_BLOCK_BYTES + SCI_COPY_STEP_BYTES];
};

bool sci_zstd_expand(struct sci_zstd_decoder *decoder, const struct sci_compressed *stream,
                     struct sci_zstd_position *position, struct sci_output_piece piece);

static inline size_t sci_zstd_history_bytes(const struct sci_zstd_position *position)
{
    const struct sci_zstd_frame *frame = &position->frame;
    return SCI_MIN(frame->output_bytes, frame->window_size) + position->block_bytes_given;
}

#endif
