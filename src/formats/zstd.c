/* Expands Zstandard frames (RFC 8878), piece by piece. Frames that need a dictionary are refused.
 *
 * A position never lies inside a block. When a piece ends within one, the next piece decodes that
 * block again from its start, over the output that it already gave. */
#include "formats/zstd.h"

/* One block while it is decoded. */
struct zstd_block {
    struct sci_history_marks marks;
    struct sci_zstd_decoder *decoder;
    struct sci_zstd_frame *frame;
    const uint8_t *at, *end;                /* Its input. */
    const uint8_t *literals, *literals_end; /* Those that no sequence has used yet. */
    uint8_t *history, *out, *out_end;
    uint32_t repeated_offsets[3];
    bool is_cut; /* It has more output than fits before out_end. */
};

static unsigned highest_set_bit(uint32_t value)
{
    return 31 - (unsigned)__builtin_clz(value);
}

/* Returns the next `size` bytes of the block, or NULL. */
static const uint8_t *take_block_bytes(struct zstd_block *block, size_t size)
{
    if (size > (size_t)(block->end - block->at))
        return NULL;
    block->at += size;
    return block->at - size;
}

/* Returns `count` bits, at most 32, that start `offset` bits after `bytes`. */
SCI_INLINE uint32_t bits_at(const uint8_t *bytes, ptrdiff_t offset, unsigned count)
{
    uint64_t word = sci_load_little_endian(bytes + (offset >> 3), 8);
    return (uint32_t)(word >> (offset & 7) & ((UINT64_C(1) << count) - 1));
}

/* ---- Bitstreams, which are read from their end to their start (section 4.1) ---- */

struct backward_bits {
    const uint8_t *start;
    ptrdiff_t left; /* Negative once more was read than there is. */
};

static bool open_backward_bits(struct backward_bits *in, struct zstd_block *block, size_t size)
{
    in->start = take_block_bytes(block, size);
    if (!in->start || size == 0 || in->start[size - 1] == 0)
        return false;
    in->left = (ptrdiff_t)(8 * (size - 1) + highest_set_bit(in->start[size - 1]));
    return true;
}

SCI_INLINE uint32_t take_backward_bits(struct backward_bits *in, unsigned count)
{
    in->left -= count;
    return bits_at(in->start, in->left, count);
}

/* Returns at least the next 56 bits, at the top of a word. */
SCI_INLINE uint64_t peek_backward_bits(const struct backward_bits *in)
{
    return sci_load_little_endian(in->start + (in->left >> 3) - 7, 8) << (8 - (in->left & 7));
}

/* ---- FSE codes (section 4.1.1) ---- */

/* What a kind of FSE code may hold, and what its symbols stand for. */
struct fse_alphabet {
    uint8_t max_accuracy_log, symbol_count;
    /* The symbols stand for adjacent ranges, from `least` up, of 2^extra_bits values each. */
    uint8_t least, extra_bits[SCI_FSE_MAX_SYMBOLS];
    struct sci_fse_distribution predefined;
};

/* Sections 3.1.1.3.2.1.1 and 3.1.1.3.2.2. */
static const struct fse_alphabet sequence_alphabets[SCI_SEQUENCE_FIELDS] = {
    [SCI_LITERALS_LENGTH] =
        {
            .max_accuracy_log = 9,
            .symbol_count = 36,
            .least = 0,
            .extra_bits = {[16] = 1, 1, 1, 1,  2,  2,  3,  3,  4,  6,
                           7,        8, 9, 10, 11, 12, 13, 14, 15, 16},
            .predefined = {6, 36, {4, 3, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 2, 1, 1,  1,  2,  2,
                                   2, 2, 2, 2, 2, 2, 2, 3, 2, 1, 1, 1, 1, 1, -1, -1, -1, -1}},
        },
    [SCI_OFFSET] =
        {
            .max_accuracy_log = 8,
            .symbol_count = 32,
            .least = 1,
            .extra_bits = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                           16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31},
            .predefined = {5, 29, {1, 1, 1, 1, 1, 1, 2, 2, 2, 1,  1,  1,  1,  1, 1,
                                   1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1}},
        },
    [SCI_MATCH_LENGTH] =
        {
            .max_accuracy_log = 9,
            .symbol_count = 53,
            .least = 3,
            .extra_bits = {[32] = 1, 1, 1, 1,  2,  2,  3,  3,  4,  4, 5,
                           7,        8, 9, 10, 11, 12, 13, 14, 15, 16},
            .predefined = {6, 53, {1, 4, 3, 2, 2, 2, 2, 2, 2, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,  1,  1,  1,  1,  1,  1, 1,
                                   1, 1, 1, 1, 1, 1, 1, 1, 1, 1, -1, -1, -1, -1, -1, -1, -1}},
        },
};

enum { WEIGHT_ACCURACY_LOG = 6 };

static const struct fse_alphabet weight_alphabet = {
    .max_accuracy_log = WEIGHT_ACCURACY_LOG,
    .symbol_count = SCI_ZSTD_MAX_HUFFMAN_BITS + 1,
};

static bool read_distribution(struct zstd_block *block, const struct fse_alphabet *alphabet,
                              struct sci_fse_distribution *distribution)
{
    const ptrdiff_t bit_count = 8 * (block->end - block->at);
    unsigned accuracy_log = 5 + bits_at(block->at, 0, 4), symbol = 0;
    if (accuracy_log > alphabet->max_accuracy_log)
        return false;
    *distribution = (struct sci_fse_distribution){.accuracy_log = (uint8_t)accuracy_log};
    ptrdiff_t offset = 4;
    for (unsigned points_left = 1u << accuracy_log; points_left > 0;) {
        if (symbol >= alphabet->symbol_count || offset > bit_count)
            return false;
        /* The value is from 0 to points_left + 1. As many as can be are written a bit shorter. */
        unsigned short_bits = highest_set_bit(points_left + 1);
        unsigned short_values = (2u << short_bits) - (points_left + 2);
        unsigned value = bits_at(block->at, offset, short_bits);
        offset += short_bits;
        if (value >= short_values && bits_at(block->at, offset++, 1))
            value += (1u << short_bits) - short_values;
        int16_t probability = (int16_t)((int32_t)value - 1);
        distribution->probabilities[symbol++] = probability;
        points_left -= probability < 0 ? 1 : (unsigned)probability;
        /* A zero is followed by two-bit counts of more zeros, for as long as those are 3. */
        for (bool has_count = probability == 0; has_count && symbol < alphabet->symbol_count;) {
            unsigned zeros = bits_at(block->at, offset, 2);
            offset += 2;
            symbol += zeros;
            has_count = zeros == 3;
        }
    }
    distribution->symbol_count = (uint8_t)symbol;
    return take_block_bytes(block, (size_t)(offset + 7) / 8) != NULL;
}

/* Gives each state a symbol, which is left in its `baseline`. */
static void spread_symbols(struct sci_fse_state *table,
                           const struct sci_fse_distribution *distribution)
{
    const unsigned size = 1u << distribution->accuracy_log, step = size / 2 + size / 8 + 3;
    unsigned first_rare = size, state = 0;
    for (unsigned symbol = 0; symbol < distribution->symbol_count; symbol++) {
        if (distribution->probabilities[symbol] < 0)
            table[--first_rare].baseline = symbol;
    }
    for (unsigned symbol = 0; symbol < distribution->symbol_count; symbol++) {
        for (int32_t left = distribution->probabilities[symbol]; left > 0; left--) {
            table[state].baseline = symbol;
            do
                state = (state + step) & (size - 1);
            while (state >= first_rare);
        }
    }
}

static void build_fse_table(struct sci_fse_state *table, const struct fse_alphabet *alphabet,
                            const struct sci_fse_distribution *distribution)
{
    uint32_t baselines[SCI_FSE_MAX_SYMBOLS], baseline = alphabet->least;
    /* A symbol's states are numbered from its probability up to twice that. */
    uint16_t numbers[SCI_FSE_MAX_SYMBOLS];
    for (unsigned symbol = 0; symbol < distribution->symbol_count; symbol++) {
        baselines[symbol] = baseline;
        baseline += UINT32_C(1) << alphabet->extra_bits[symbol];
        numbers[symbol] = (uint16_t)SCI_MAX(distribution->probabilities[symbol], 1);
    }
    spread_symbols(table, distribution);
    const unsigned size = 1u << distribution->accuracy_log;
    for (unsigned state = 0; state < size; state++) {
        unsigned symbol = table[state].baseline, number = numbers[symbol]++;
        unsigned next_bits = distribution->accuracy_log - highest_set_bit(number);
        table[state] = (struct sci_fse_state){
            .baseline = baselines[symbol],
            .extra_bits = alphabet->extra_bits[symbol],
            .next_baseline = (uint16_t)((number << next_bits) - size),
            .next_bits = (uint8_t)next_bits,
        };
    }
}

/* ---- The Huffman code of literals (section 4.2) ---- */

/* Two FSE states take turns, until one of them needs more bits than there are. */
static bool read_compressed_weights(struct zstd_block *block, size_t size)
{
    struct sci_zstd_frame *frame = block->frame;
    const uint8_t *start = take_block_bytes(block, size);
    struct zstd_block part = {.at = start, .end = block->at};
    struct sci_fse_distribution distribution;
    struct backward_bits in;
    if (!start || !read_distribution(&part, &weight_alphabet, &distribution) ||
        !open_backward_bits(&in, &part, (size_t)(part.end - part.at)))
        return false;
    struct sci_fse_state table[1 << WEIGHT_ACCURACY_LOG];
    build_fse_table(table, &weight_alphabet, &distribution);
    const struct sci_fse_state *states[2];
    for (size_t i = 0; i < 2; i++)
        states[i] = &table[take_backward_bits(&in, distribution.accuracy_log)];
    for (unsigned count = 0; count < sizeof frame->weights - 1; count++) {
        frame->weights[count] = (uint8_t)states[count % 2]->baseline;
        if (in.left < 0) {
            frame->weight_count = (uint16_t)(count + 1);
            return count > 0;
        }
        const struct sci_fse_state *state = states[count % 2];
        states[count % 2] =
            &table[state->next_baseline + take_backward_bits(&in, state->next_bits)];
    }
    return false;
}

static bool read_huffman_weights(struct zstd_block *block)
{
    enum { FIRST_DIRECT_HEADER = 128 };
    struct sci_zstd_frame *frame = block->frame;
    const uint8_t *header = take_block_bytes(block, 1);
    block->decoder->has_huffman_table = false;
    if (!header || *header < FIRST_DIRECT_HEADER)
        return header && read_compressed_weights(block, *header);
    frame->weight_count = *header - FIRST_DIRECT_HEADER + 1;
    const uint8_t *pairs = take_block_bytes(block, (frame->weight_count + 1u) / 2);
    for (unsigned i = 0; pairs && i < frame->weight_count; i++)
        frame->weights[i] = i % 2 ? pairs[i / 2] & 15 : pairs[i / 2] >> 4;
    return pairs != NULL;
}

/* A literal of weight w > 0 has a share of 2^(w - 1). The last literal's weight is not written:
 * it is the one that makes the shares add up to a power of two. */
static bool build_literal_table(struct sci_literal_code *table, struct sci_zstd_frame *frame)
{
    uint32_t shares[16] = {0}, total = 0;
    for (unsigned literal = 0; literal < frame->weight_count; literal++) {
        uint32_t share = UINT32_C(1) << frame->weights[literal] >> 1;
        shares[frame->weights[literal]] += share;
        total += share;
    }
    if (total == 0)
        return false;
    unsigned max_bits = highest_set_bit(total) + 1;
    uint32_t last_share = (UINT32_C(1) << max_bits) - total;
    if (max_bits > SCI_ZSTD_MAX_HUFFMAN_BITS || (last_share & (last_share - 1)))
        return false;
    frame->weights[frame->weight_count] = (uint8_t)(highest_set_bit(last_share) + 1);
    shares[frame->weights[frame->weight_count]] += last_share;

    /* The table is indexed by the longest code that there may be. Lower weights come first. */
    unsigned spare_bits = SCI_ZSTD_MAX_HUFFMAN_BITS - max_bits;
    struct sci_literal_code *next[SCI_COUNT(shares)];
    for (size_t weight = 0; weight < SCI_COUNT(shares); weight++) {
        next[weight] = table;
        table += shares[weight] << spare_bits;
    }
    for (unsigned literal = 0; literal <= frame->weight_count; literal++) {
        unsigned weight = frame->weights[literal], count = 1u << weight >> 1 << spare_bits;
        struct sci_literal_code code = {(uint8_t)(max_bits + 1 - weight), (uint8_t)literal};
        struct sci_literal_code *first = next[weight];
        for (unsigned i = 0; i < count; i++)
            first[i] = code;
        next[weight] += count;
    }
    return true;
}

enum { LITERALS_PER_PEEK = 56 / SCI_ZSTD_MAX_HUFFMAN_BITS };

/* Decodes up to LITERALS_PER_PEEK literals. Returns false if the bitstream ran out. */
SCI_INLINE bool decode_literals(const struct sci_literal_code *table, struct backward_bits *in,
                                uint8_t *restrict out, size_t count)
{
    uint64_t bits = peek_backward_bits(in);
#pragma GCC unroll 5
    for (size_t i = 0; i < count; i++) {
        struct sci_literal_code code = table[bits >> (64 - SCI_ZSTD_MAX_HUFFMAN_BITS)];
        out[i] = code.literal;
        bits <<= code.bit_count;
        in->left -= code.bit_count;
    }
    return in->left >= 0;
}

/* Decodes literals that must use up their bitstream exactly. */
static bool finish_literal_stream(const struct sci_literal_code *table, struct backward_bits in,
                                  uint8_t *out, size_t count)
{
    for (size_t done = 0; done < count; done += LITERALS_PER_PEEK) {
        if (!decode_literals(table, &in, out + done,
                             SCI_MIN(count - done, (size_t)LITERALS_PER_PEEK)))
            return false;
    }
    return in.left == 0;
}

/* Each stream holds a quarter of the literals. Taking them in turns lets the CPU overlap them. */
static bool decode_four_streams(struct zstd_block *block, uint8_t *out, size_t count)
{
    const struct sci_literal_code *table = block->decoder->huffman_table;
    const uint8_t *jump_table = take_block_bytes(block, 6);
    size_t quarter = (count + 3) / 4;
    if (!jump_table || 3 * quarter > count)
        return false;
    struct backward_bits streams[4];
    for (size_t i = 0; i < 4; i++) {
        size_t size = i < 3 ? sci_load_little_endian(jump_table + 2 * i, 2)
                            : (size_t)(block->end - block->at);
        if (!open_backward_bits(&streams[i], block, size))
            return false;
    }
    size_t done = 0, last_count = count - 3 * quarter;
    for (; done + LITERALS_PER_PEEK <= last_count; done += LITERALS_PER_PEEK) {
#pragma GCC unroll 4
        for (size_t i = 0; i < 4; i++) {
            if (!decode_literals(table, &streams[i], out + i * quarter + done, LITERALS_PER_PEEK))
                return false;
        }
    }
    for (size_t i = 0; i < 4; i++) {
        if (!finish_literal_stream(table, streams[i], out + i * quarter + done,
                                   (i < 3 ? quarter : last_count) - done))
            return false;
    }
    return true;
}

/* ---- The literals section (section 3.1.1.3.1) ---- */

enum literals_block_type { RAW_LITERALS, RLE_LITERALS, COMPRESSED_LITERALS, TREELESS_LITERALS };

/* Decodes all that is left of `part`'s input. */
static bool decode_huffman_literals(struct zstd_block *part, bool has_four_streams, size_t count)
{
    struct sci_zstd_decoder *decoder = part->decoder;
    if (!decoder->has_huffman_table && !build_literal_table(decoder->huffman_table, part->frame))
        return false;
    decoder->has_huffman_table = true;
    if (has_four_streams)
        return decode_four_streams(part, decoder->literals, count);
    struct backward_bits in;
    return open_backward_bits(&in, part, (size_t)(part->end - part->at)) &&
           finish_literal_stream(decoder->huffman_table, in, decoder->literals, count);
}

static bool read_literals_section(struct zstd_block *block)
{
    /* By Size_Format: where the Regenerated_Size starts, and how many bits it has. If there is a
     * Compressed_Size, it follows with as many bits. */
    static const struct size_format {
        uint8_t offset, bit_count;
    } plain_formats[] = {{3, 5}, {4, 12}, {3, 5}, {4, 20}},
      huffman_formats[] = {{4, 10}, {4, 10}, {4, 14}, {4, 18}};
    const uint8_t *header = block->at;
    enum literals_block_type type = bits_at(header, 0, 2);
    bool uses_huffman = type == COMPRESSED_LITERALS || type == TREELESS_LITERALS;
    unsigned format_index = bits_at(header, 2, 2);
    struct size_format format = (uses_huffman ? huffman_formats : plain_formats)[format_index];
    unsigned header_bits = format.offset + format.bit_count;
    size_t count = bits_at(header, format.offset, format.bit_count);
    size_t input_size = type == RLE_LITERALS ? 1 : count;
    if (uses_huffman) {
        input_size = bits_at(header, header_bits, format.bit_count);
        header_bits += format.bit_count;
    }
    if (count > SCI_ZSTD_MAX_BLOCK_BYTES || !take_block_bytes(block, header_bits / 8 + input_size))
        return false;

    struct zstd_block part = *block;
    part.at = header + header_bits / 8;
    part.end = block->at;
    block->literals = type == RAW_LITERALS ? part.at : block->decoder->literals;
    block->literals_end = block->literals + count;
    if (type == RLE_LITERALS)
        sci_fill(block->decoder->literals, *part.at, count);
    if (type == COMPRESSED_LITERALS && !read_huffman_weights(&part))
        return false;
    return !uses_huffman || decode_huffman_literals(&part, format_index != 0, count);
}

/* ---- The sequences section (section 3.1.1.3.2) ---- */

enum compression_mode { PREDEFINED_MODE, RLE_MODE, FSE_COMPRESSED_MODE, REPEAT_MODE };

static bool read_sequence_code(struct zstd_block *block, enum sci_sequence_field field,
                               enum compression_mode mode)
{
    const struct fse_alphabet *alphabet = &sequence_alphabets[field];
    struct sci_fse_distribution *distribution = &block->frame->distributions[field];
    if (mode == PREDEFINED_MODE) {
        *distribution = alphabet->predefined;
    } else if (mode == RLE_MODE) {
        const uint8_t *symbol = take_block_bytes(block, 1);
        if (!symbol || *symbol >= alphabet->symbol_count)
            return false;
        *distribution = (struct sci_fse_distribution){.symbol_count = *symbol + 1};
        distribution->probabilities[*symbol] = 1;
    } else if (mode == FSE_COMPRESSED_MODE && !read_distribution(block, alphabet, distribution)) {
        return false;
    }
    if (distribution->symbol_count == 0)
        return false;
    if (mode != REPEAT_MODE || !block->decoder->has_fse_table[field])
        build_fse_table(block->decoder->fse_tables[field], alphabet, distribution);
    block->decoder->has_fse_table[field] = true;
    return true;
}

/* Turns an Offset_Value into an offset, and moves that to the front of the repeated ones
 * (section 3.1.1.5). */
SCI_INLINE uint32_t resolve_offset(uint32_t repeated[3], uint32_t value, bool has_literals)
{
    uint32_t offset = value - 3, rank = value - has_literals;
    if (value <= 3) {
        if (rank == 0)
            return repeated[0];
        offset = rank == 1 ? repeated[1] : rank == 2 ? repeated[2] : repeated[0] - 1;
    }
    if (rank != 1)
        repeated[2] = repeated[1];
    repeated[1] = repeated[0];
    return repeated[0] = offset;
}

/* Returns how much of `size` bytes fits in the output, and marks the block if not all does. */
static size_t fit_block_output(struct zstd_block *block, size_t size)
{
    size_t room = (size_t)(block->out_end - block->out);
    block->is_cut |= size > room;
    return SCI_MIN(size, room);
}

static void copy_literals_exactly(struct zstd_block *block, size_t count)
{
    count = fit_block_output(block, count);
    sci_copy(block->out, block->literals, count);
    block->literals += count;
    block->out += count;
}

/* For the last few sequences before the end of the output. */
static SCI_COLD void execute_sequence_exactly(struct zstd_block *block, size_t literals_length,
                                              size_t offset, size_t match_length)
{
    copy_literals_exactly(block, literals_length);
    match_length = fit_block_output(block, match_length);
    if (match_length > 0)
        sci_copy_match_exactly(block->out, offset, match_length);
    block->out += match_length;
}

SCI_INLINE uint32_t take_field_value(const struct sci_fse_state *state, struct backward_bits *in)
{
    return state->baseline + take_backward_bits(in, state->extra_bits);
}

/* Most lengths have no extra bits, and a branch costs less than reading none. */
SCI_INLINE uint32_t take_length_value(const struct sci_fse_state *state, struct backward_bits *in)
{
    return SCI_UNLIKELY(state->extra_bits) ? take_field_value(state, in) : state->baseline;
}

/* The three updates take at most 26 bits, so one load serves them all. */
SCI_INLINE void update_sequence_states(const struct sci_zstd_decoder *decoder,
                                       const struct sci_fse_state *states[SCI_SEQUENCE_FIELDS],
                                       struct backward_bits *in)
{
    static const enum sci_sequence_field order[] = {SCI_LITERALS_LENGTH, SCI_MATCH_LENGTH,
                                                    SCI_OFFSET};
    uint64_t bits = peek_backward_bits(in) >> 32;
#pragma GCC unroll 3
    for (size_t i = 0; i < SCI_COUNT(order); i++) {
        const struct sci_fse_state *state = states[order[i]];
        bits = (uint64_t)(uint32_t)bits << state->next_bits; /* The upper half gets those bits. */
        in->left -= state->next_bits;
        states[order[i]] = &decoder->fse_tables[order[i]][state->next_baseline + (bits >> 32)];
    }
}

/* Decodes and executes the sequences. It is not inlined, so that its loop has all the registers,
 * and it works on copies of the block's fields, which stores to the output cannot alias. */
static SCI_NOINLINE bool run_sequences(struct zstd_block *block, struct backward_bits in,
                                       size_t count)
{
    const struct sci_zstd_decoder *decoder = block->decoder;
    const struct sci_fse_state *states[SCI_SEQUENCE_FIELDS];
#pragma GCC unroll 3
    for (size_t field = 0; field < SCI_SEQUENCE_FIELDS; field++) {
        unsigned accuracy_log = block->frame->distributions[field].accuracy_log;
        states[field] = &decoder->fse_tables[field][take_backward_bits(&in, accuracy_log)];
    }
    uint32_t repeated[3];
    sci_copy(repeated, block->repeated_offsets, sizeof repeated);
    const uint8_t *literals = block->literals;
    uint8_t *out = block->out;
    while (in.left >= 0) {
        uint32_t offset_value = take_field_value(states[SCI_OFFSET], &in);
        size_t match_length = take_length_value(states[SCI_MATCH_LENGTH], &in);
        size_t literals_length = take_length_value(states[SCI_LITERALS_LENGTH], &in);
        size_t offset = resolve_offset(repeated, offset_value, literals_length != 0);
        if (SCI_UNLIKELY(literals_length > (size_t)(block->literals_end - literals) ||
                         offset - 1 >= (size_t)(out - block->history) + literals_length))
            return false;
        uintptr_t from = (uintptr_t)out + literals_length - offset;
        if (SCI_UNLIKELY(from < block->marks.end))
            sci_mark_match(&block->marks, from, match_length);
        if (SCI_LIKELY(literals_length + match_length + SCI_COPY_STEP_BYTES <=
                       (size_t)(block->out_end - out))) {
            sci_copy_in_steps(out, literals, literals_length);
            literals += literals_length;
            out += literals_length;
            sci_copy_match(out, offset, match_length);
            out += match_length;
        } else {
            block->literals = literals;
            block->out = out;
            execute_sequence_exactly(block, literals_length, offset, match_length);
            if (block->is_cut)
                return true;
            literals = block->literals;
            out = block->out;
        }
        if (--count == 0)
            break;
        update_sequence_states(decoder, states, &in);
    }
    sci_copy(block->repeated_offsets, repeated, sizeof repeated);
    block->literals = literals;
    block->out = out;
    return in.left == 0;
}

static bool read_sequences_section(struct zstd_block *block)
{
    const uint8_t *header = block->at;
    size_t count_bytes = header[0] < 128 ? 1 : header[0] < 255 ? 2 : 3;
    if (!take_block_bytes(block, count_bytes))
        return false;
    size_t count = count_bytes == 1   ? header[0]
                   : count_bytes == 2 ? (header[0] - 128u) << 8 | header[1]
                                      : sci_load_little_endian(header + 1, 2) + 0x7f00;
    if (count == 0)
        return block->at == block->end;
    const uint8_t *modes = take_block_bytes(block, 1);
    struct backward_bits in;
    return modes && bits_at(modes, 0, 2) == 0 &&
           read_sequence_code(block, SCI_LITERALS_LENGTH, bits_at(modes, 6, 2)) &&
           read_sequence_code(block, SCI_OFFSET, bits_at(modes, 4, 2)) &&
           read_sequence_code(block, SCI_MATCH_LENGTH, bits_at(modes, 2, 2)) &&
           open_backward_bits(&in, block, (size_t)(block->end - block->at)) &&
           run_sequences(block, in, count);
}

/* ---- Blocks (section 3.1.1.2) and frames (section 3.1.1) ---- */

struct zstd_input {
    const struct sci_compressed *stream;
    uint64_t offset;
    bool has_failed;
};

static bool take_zstd_bytes(struct zstd_input *input, void *out, size_t size)
{
    input->has_failed |= size > 0 && !sci_compressed_read(input->stream, input->offset, out, size);
    input->offset += size;
    return !input->has_failed;
}

static uint64_t take_zstd_number(struct zstd_input *input, size_t size)
{
    uint8_t bytes[8] = {0};
    take_zstd_bytes(input, bytes, size);
    return sci_load_little_endian(bytes, sizeof bytes);
}

enum zstd_block_type { RAW_BLOCK, RLE_BLOCK, COMPRESSED_BLOCK };

static bool decode_zstd_block(struct zstd_block *block, struct zstd_input *input,
                              enum zstd_block_type type, size_t size)
{
    uint8_t *content = block->decoder->input + SCI_ZSTD_MARGIN_BYTES;
    if (size > SCI_ZSTD_MAX_BLOCK_BYTES ||
        !take_zstd_bytes(input, content, type == RLE_BLOCK ? 1 : size))
        return false;
    block->at = block->literals = content;
    block->end = block->literals_end = content + size;
    if (type == RLE_BLOCK)
        sci_fill(content, *content, size);
    else if (type != RAW_BLOCK && (type != COMPRESSED_BLOCK || !read_literals_section(block) ||
                                   !read_sequences_section(block)))
        return false;
    copy_literals_exactly(block, (size_t)(block->literals_end - block->literals));
    return true;
}

/* Opens a frame, or passes over a skippable one. */
static bool read_frame_header(struct zstd_input *input, struct sci_zstd_frame *frame)
{
    const uint32_t magic_number = 0xfd2fb528, skippable_magic_number = 0x184d2a50;
    enum { CONTENT_CHECKSUM_FLAG = 1 << 2, RESERVED_BIT = 1 << 3, SINGLE_SEGMENT_FLAG = 1 << 5 };
    uint64_t magic = take_zstd_number(input, 4);
    if (magic >> 4 == skippable_magic_number >> 4) {
        uint64_t frame_size = take_zstd_number(input, 4);
        input->offset += frame_size;
        return !input->has_failed && input->offset <= input->stream->size;
    }
    unsigned descriptor = (unsigned)take_zstd_number(input, 1);
    bool is_single_segment = descriptor & SINGLE_SEGMENT_FLAG;
    size_t dictionary_id_bytes = 1u << (descriptor & 3) >> 1;
    size_t content_size_bytes = descriptor >> 6 ? 1u << (descriptor >> 6) : is_single_segment;
    unsigned window = (unsigned)take_zstd_number(input, !is_single_segment);
    uint64_t dictionary_id = take_zstd_number(input, dictionary_id_bytes);
    uint64_t content_size = take_zstd_number(input, content_size_bytes);
    if (content_size_bytes == 2)
        content_size += 256;
    unsigned window_log = 10 + (window >> 3), eighths = 8 + (window & 7);
    *frame = (struct sci_zstd_frame){
        .is_open = true,
        .has_content_size = content_size_bytes > 0,
        .has_checksum = descriptor & CONTENT_CHECKSUM_FLAG,
        .window_size = is_single_segment ? content_size : (uint64_t)eighths << (window_log - 3),
        .content_size = content_size,
        .repeated_offsets = {1, 4, 8},
    };
    return !input->has_failed && magic == magic_number && !(descriptor & RESERVED_BIT) &&
           dictionary_id == 0;
}

static bool close_zstd_frame(struct zstd_input *input, struct sci_zstd_frame *frame)
{
    if (frame->has_content_size && frame->output_bytes != frame->content_size)
        return false;
    if (frame->has_checksum &&
        take_zstd_number(input, 4) != (uint32_t)sci_xxh64_digest(&frame->checksum))
        return false;
    *frame = (struct sci_zstd_frame){0};
    return !input->has_failed;
}

/* Decodes the block at the position. Returns the end of its output, or NULL. */
static uint8_t *expand_zstd_block(struct sci_zstd_decoder *decoder, struct zstd_input *input,
                                  struct sci_zstd_position *position,
                                  const struct sci_output_piece *piece, uint8_t *out)
{
    struct sci_zstd_frame *frame = &position->frame;
    uint8_t *out_end = piece->bytes + piece->size;
    uint8_t *start = out - position->block_bytes_given;
    struct zstd_block block = {
        .marks = piece->marks,
        .decoder = decoder,
        .frame = frame,
        .history = out - sci_zstd_history_bytes(position),
        .out = start,
        .out_end = start + SCI_MIN(out_end - start, SCI_ZSTD_MAX_BLOCK_BYTES),
    };
    sci_copy(block.repeated_offsets, frame->repeated_offsets, sizeof block.repeated_offsets);
    uint64_t header = take_zstd_number(input, 3);
    bool is_last_block = header & 1;
    if (!decode_zstd_block(&block, input, header >> 1 & 3, header >> 3))
        return NULL;
    size_t size = (size_t)(block.out - start);
    if (block.is_cut) {
        input->offset = position->input_offset;
        position->block_bytes_given = (uint32_t)size;
        return size < SCI_ZSTD_MAX_BLOCK_BYTES && block.out > out ? block.out : NULL;
    }
    position->block_bytes_given = 0;
    sci_copy(frame->repeated_offsets, block.repeated_offsets, sizeof block.repeated_offsets);
    frame->output_bytes += size;
    if (frame->has_checksum)
        sci_xxh64_add(&frame->checksum, start, size);
    return !is_last_block || close_zstd_frame(input, frame) ? block.out : NULL;
}

static void forget_zstd_tables(struct sci_zstd_decoder *decoder)
{
    decoder->has_huffman_table = false;
    sci_fill(decoder->has_fse_table, false, sizeof decoder->has_fse_table);
}

bool sci_zstd_expand(struct sci_zstd_decoder *decoder, const struct sci_compressed *stream,
                     struct sci_zstd_position *position, struct sci_output_piece piece)
{
    struct zstd_input input = {.stream = stream, .offset = position->input_offset};
    uint8_t *out = piece.bytes, *out_end = out + piece.size;
    forget_zstd_tables(decoder);
    while (out < out_end ||
           (piece.is_last && (position->frame.is_open || input.offset < stream->size))) {
        if (position->frame.is_open) {
            out = expand_zstd_block(decoder, &input, position, &piece, out);
            if (!out)
                return false;
        } else {
            forget_zstd_tables(decoder);
            if (!read_frame_header(&input, &position->frame))
                return false;
        }
        position->input_offset = input.offset;
    }
    return true;
}
