/* Decodes LZMA, in the names of the LZMA SDK's specification, and LZMA2, which cuts it into chunks.
 * The output is the dictionary too, so a stream's dictionary size costs no memory. */
#include "formats/lzma2.h"

/* ---- The range decoder ---- */

enum { PROBABILITY_BITS = 11, PROBABILITY_MOVE_BITS = 5, RANGE_TOP_VALUE = 1 << 24 };

struct range_decoder {
    uint32_t range, code;
    const uint8_t *next;
};

SCI_INLINE void normalize_range(struct range_decoder *in)
{
    if (in->range < RANGE_TOP_VALUE) {
        in->range <<= 8;
        in->code = in->code << 8 | *in->next++;
    }
}

/* For a bit that the caller branches on. */
SCI_INLINE bool decode_bit(struct range_decoder *in, sci_probability *probability)
{
    normalize_range(in);
    uint32_t bound = (in->range >> PROBABILITY_BITS) * *probability;
    if (in->code < bound) {
        in->range = bound;
        *probability +=
            (sci_probability)(((1 << PROBABILITY_BITS) - *probability) >> PROBABILITY_MOVE_BITS);
        return false;
    }
    in->range -= bound;
    in->code -= bound;
    *probability -= *probability >> PROBABILITY_MOVE_BITS;
    return true;
}

/* The same for a bit of a number. Those are hard to predict, so it takes no branch on them. */
SCI_INLINE unsigned decode_digit(struct range_decoder *in, sci_probability *probability)
{
    normalize_range(in);
    uint32_t old = *probability, bound = (in->range >> PROBABILITY_BITS) * old;
    uint32_t if_one = -(uint32_t)(in->code >= bound);
    in->code -= bound & if_one;
    in->range = bound + ((in->range - 2 * bound) & if_one);
    uint32_t rise = ((1 << PROBABILITY_BITS) - old) >> PROBABILITY_MOVE_BITS;
    *probability =
        (sci_probability)(old + (rise & ~if_one) - (old >> PROBABILITY_MOVE_BITS & if_one));
    return if_one & 1;
}

SCI_INLINE unsigned decode_bit_tree(struct range_decoder *in, sci_probability *tree, unsigned bits)
{
    unsigned node = 1;
#pragma GCC unroll 8
    for (unsigned i = 0; i < bits; i++)
        node = 2 * node + decode_digit(in, &tree[node]);
    return node - (1u << bits);
}

SCI_INLINE unsigned decode_reverse_bit_tree(struct range_decoder *in, sci_probability *tree,
                                            unsigned bits)
{
    unsigned node = 1, value = 0;
    for (unsigned i = 0; i < bits; i++) {
        unsigned digit = decode_digit(in, &tree[node]);
        node = 2 * node + digit;
        value |= digit << i;
    }
    return value;
}

SCI_INLINE uint32_t decode_direct_bits(struct range_decoder *in, unsigned bits)
{
    uint32_t value = 0;
    while (bits--) {
        normalize_range(in);
        in->range >>= 1;
        uint32_t digit = in->code >= in->range;
        in->code -= in->range & -digit;
        value = 2 * value + digit;
    }
    return value;
}

/* ---- LZMA packets ---- */

/* The state sums up the last few packets. Below this one, the last was a literal. */
enum { FIRST_STATE_AFTER_MATCH = 7 };
enum { LZMA_MIN_MATCH_BYTES = 2 };

/* After a match, the byte that would have continued it is context, until a bit differs from it. */
SCI_INLINE uint8_t decode_matched_literal(struct range_decoder *in, sci_probability *trees,
                                          unsigned match_byte)
{
    unsigned node = 1, while_equal = 0x100;
#pragma GCC unroll 8
    for (unsigned i = 0; i < 8; i++) {
        match_byte <<= 1;
        unsigned match_bit = match_byte & while_equal;
        unsigned digit = decode_digit(in, &trees[while_equal + match_bit + node]);
        node = 2 * node + digit;
        while_equal &= ~(match_bit ^ digit << 8);
    }
    return (uint8_t)node;
}

SCI_INLINE size_t decode_match_length(struct range_decoder *in, struct sci_lzma_length_model *model,
                                      size_t pos_state)
{
    if (!decode_bit(in, &model->choice))
        return LZMA_MIN_MATCH_BYTES + decode_bit_tree(in, model->low[pos_state], 3);
    if (!decode_bit(in, &model->choice2))
        return LZMA_MIN_MATCH_BYTES + 8 + decode_bit_tree(in, model->mid[pos_state], 3);
    return LZMA_MIN_MATCH_BYTES + 16 + decode_bit_tree(in, model->high, 8);
}

/* Returns the distance less 1. Its slot gives the top two bits, and how many follow them. */
SCI_INLINE uint32_t decode_match_distance(struct range_decoder *in, struct sci_lzma_model *model,
                                          size_t length)
{
    enum { START_POS_MODEL_INDEX = 4, END_POS_MODEL_INDEX = 14, ALIGN_BITS = 4 };
    size_t length_state = SCI_MIN(length - LZMA_MIN_MATCH_BYTES, SCI_COUNT(model->pos_slot) - 1);
    unsigned slot = decode_bit_tree(in, model->pos_slot[length_state], 6);
    if (slot < START_POS_MODEL_INDEX)
        return slot;
    unsigned low_bits = slot / 2 - 1;
    uint32_t distance = (2 | (slot & 1)) << low_bits;
    if (slot < END_POS_MODEL_INDEX)
        return distance +
               decode_reverse_bit_tree(in, model->pos_special + (distance - slot), low_bits);
    distance += decode_direct_bits(in, low_bits - ALIGN_BITS) << ALIGN_BITS;
    return distance + decode_reverse_bit_tree(in, model->align, ALIGN_BITS);
}

/* Decodes a packet that is no literal. Returns its length, and leaves its distance in reps[0]. */
SCI_INLINE size_t decode_match(struct range_decoder *in, struct sci_lzma2_decoder *decoder,
                               size_t pos_state)
{
    struct sci_lzma_model *model = &decoder->model;
    uint32_t *reps = decoder->reps;
    unsigned state = decoder->state;
    bool follows_literal = state < FIRST_STATE_AFTER_MATCH;
    if (!decode_bit(in, &model->is_rep[state])) {
        decoder->state = follows_literal ? 7 : 10;
        size_t length = decode_match_length(in, &model->match_length, pos_state);
        reps[3] = reps[2];
        reps[2] = reps[1];
        reps[1] = reps[0];
        reps[0] = decode_match_distance(in, model, length);
        return length;
    }
    if (decode_bit(in, &model->is_rep_g0[state])) {
        uint32_t distance = reps[1];
        if (decode_bit(in, &model->is_rep_g1[state])) {
            distance = reps[2];
            if (decode_bit(in, &model->is_rep_g2[state])) {
                distance = reps[3];
                reps[3] = reps[2];
            }
            reps[2] = reps[1];
        }
        reps[1] = reps[0];
        reps[0] = distance;
    } else if (!decode_bit(in, &model->is_rep0_long[state][pos_state])) {
        decoder->state = follows_literal ? 9 : 11;
        return 1;
    }
    decoder->state = follows_literal ? 8 : 11;
    return decode_match_length(in, &model->rep_length, pos_state);
}

/* Fills the dictionary from `at` to `end`, with exactly the `packed_bytes` in the input. */
static bool decode_lzma_chunk(struct sci_lzma2_decoder *restrict decoder, size_t packed_bytes,
                              uint8_t *restrict dictionary, size_t at, size_t end)
{
    static const uint8_t state_after_literal[] = {0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 4, 5};
    const uint8_t *input_end = decoder->input + packed_bytes;
    struct range_decoder in = {
        .range = UINT32_MAX,
        .code = __builtin_bswap32((uint32_t)sci_load_little_endian(decoder->input + 1, 4)),
        .next = decoder->input + 5,
    };
    const size_t pos_mask = (1u << decoder->pb) - 1, literal_pos_mask = (1u << decoder->lp) - 1;
    while (at < end && in.next <= input_end) {
        size_t pos_state = at & pos_mask;
        if (decode_bit(&in, &decoder->model.is_match[decoder->state][pos_state])) {
            size_t length = decode_match(&in, decoder, pos_state);
            size_t distance = (size_t)decoder->reps[0] + 1;
            if (distance > at || length > end - at)
                return false;
            if (SCI_LIKELY(length + SCI_COPY_STEP_BYTES <= end - at))
                sci_copy_match(dictionary + at, distance, length);
            else
                sci_copy_match_exactly(dictionary + at, distance, length);
            at += length;
            continue;
        }
        unsigned previous = at ? dictionary[at - 1] : 0;
        size_t context = (at & literal_pos_mask) << decoder->lc | previous >> (8 - decoder->lc);
        sci_probability *trees = decoder->model.literals[context];
        dictionary[at] =
            decoder->state < FIRST_STATE_AFTER_MATCH
                ? (uint8_t)decode_bit_tree(&in, trees, 8)
                : decode_matched_literal(&in, trees, dictionary[at - decoder->reps[0] - 1]);
        at++;
        decoder->state = state_after_literal[decoder->state];
    }
    if (at < end || in.next > input_end)
        return false;
    normalize_range(&in);
    return decoder->input[0] == 0 && in.next == input_end && in.code == 0;
}

/* ---- LZMA2 chunks ---- */

/* Each reset includes those before it. */
enum lzma2_reset { RESET_NOTHING, RESET_STATE, RESET_PROPERTIES, RESET_DICTIONARY };

struct lzma2_chunk {
    bool is_end, is_compressed;
    enum lzma2_reset reset;
    size_t packed_bytes, unpacked_bytes;
    uint8_t properties;
};

static bool read_chunk_header(const struct sci_compressed *stream, uint64_t *offset,
                              struct lzma2_chunk *chunk)
{
    enum { END_MARKER, UNCOMPRESSED_WITH_RESET, UNCOMPRESSED, FIRST_COMPRESSED = 0x80 };
    uint8_t header[6]; /* In an xz file, more than this follows even the end marker. */
    if (!sci_compressed_read(stream, *offset, header, sizeof header))
        return false;
    size_t size = (size_t)(header[1] << 8 | header[2]) + 1;
    if (header[0] < FIRST_COMPRESSED) {
        *chunk = (struct lzma2_chunk){
            .is_end = header[0] == END_MARKER,
            .reset = header[0] == UNCOMPRESSED_WITH_RESET ? RESET_DICTIONARY : RESET_NOTHING,
            .packed_bytes = size,
            .unpacked_bytes = size,
        };
        *offset += chunk->is_end ? 1 : 3;
        return header[0] <= UNCOMPRESSED;
    }
    *chunk = (struct lzma2_chunk){
        .is_compressed = true,
        .reset = header[0] >> 5 & 3,
        .packed_bytes = (size_t)(header[3] << 8 | header[4]) + 1,
        .unpacked_bytes = ((size_t)(header[0] & 31) << 16) + size,
        .properties = header[5],
    };
    *offset += chunk->reset >= RESET_PROPERTIES ? 6 : 5;
    return true;
}

static bool reset_lzma(struct sci_lzma2_decoder *decoder, const struct lzma2_chunk *chunk)
{
    if (chunk->reset >= RESET_PROPERTIES) {
        decoder->lc = chunk->properties % 9u;
        decoder->lp = chunk->properties / 9u % 5;
        decoder->pb = chunk->properties / 45u;
    }
    if (chunk->reset >= RESET_STATE) {
        decoder->state = 0;
        sci_fill(decoder->reps, 0, sizeof decoder->reps);
        for (size_t i = 0; i < SCI_COUNT(decoder->probabilities); i++)
            decoder->probabilities[i] = 1 << (PROBABILITY_BITS - 1);
    }
    return decoder->lc + decoder->lp <= SCI_LZMA_MAX_LITERAL_CONTEXT_BITS &&
           1u << decoder->pb <= SCI_LZMA_POS_STATES;
}

static bool expand_lzma2_chunk(struct sci_lzma2_decoder *decoder,
                               const struct sci_compressed *stream, uint64_t offset,
                               const struct lzma2_chunk *chunk, uint8_t *dictionary, size_t at)
{
    if (!chunk->is_compressed)
        return sci_compressed_read(stream, offset, dictionary + at, chunk->unpacked_bytes);
    return reset_lzma(decoder, chunk) &&
           sci_compressed_read(stream, offset, decoder->input, chunk->packed_bytes) &&
           decode_lzma_chunk(decoder, chunk->packed_bytes, dictionary, at,
                             at + chunk->unpacked_bytes);
}

bool sci_lzma2_expand(struct sci_lzma2_decoder *decoder, const struct sci_compressed *stream,
                      uint64_t *offset, uint8_t *out, size_t *size)
{
    size_t done = 0, dictionary_start = 0;
    bool has_properties = false;
    for (struct lzma2_chunk chunk; read_chunk_header(stream, offset, &chunk);) {
        if (chunk.is_end) {
            *size = done;
            return true;
        }
        if (chunk.reset == RESET_DICTIONARY) {
            dictionary_start = done;
            has_properties = false;
        } else if (done == 0) {
            return false;
        }
        has_properties |= chunk.is_compressed && chunk.reset >= RESET_PROPERTIES;
        if ((chunk.is_compressed && !has_properties) || chunk.unpacked_bytes > *size - done)
            return false;
        if (decoder && !expand_lzma2_chunk(decoder, stream, *offset, &chunk, out + dictionary_start,
                                           done - dictionary_start))
            return false;
        *offset += chunk.packed_bytes;
        done += chunk.unpacked_bytes;
    }
    return false;
}
