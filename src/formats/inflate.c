/* Decodes DEFLATE blocks. Input past the end of a stream reads as zeros, and fails afterwards. */
#include "formats/inflate.h"

#include "base/bytes.h"

enum {
    /* The longest block header takes under 600 bytes. */
    INFLATE_LOOKAHEAD_BYTES = 1024,
    INFLATE_LITERAL_MASK = (1 << SCI_HUFFMAN_MAX_TABLE_BITS) - 1,
};

enum inflate_block_kind { STORED_BLOCK, FIXED_CODE_BLOCK, OWN_CODE_BLOCK };

SCI_INLINE uint64_t load_input_word(const uint8_t *at)
{
    uint64_t word;
    sci_copy(&word, at, sizeof word);
    return word;
}

/* Brings the input at the position into the buffer. Fails if that is past the stream's end. */
static bool buffer_input(struct sci_inflater *inflater)
{
    uint64_t offset = inflater->position->input_bits / 8;
    if (offset >= inflater->stream.size)
        return false;
    uint64_t left = inflater->stream.size - offset;
    if (offset + SCI_MIN(left, (uint64_t)INFLATE_LOOKAHEAD_BYTES) <=
        inflater->input_offset + inflater->input_bytes)
        return true;
    inflater->input_offset = offset;
    inflater->input_bytes = SCI_MIN(left, (uint64_t)SCI_INFLATE_INPUT_BYTES);
    sci_fill(inflater->input + inflater->input_bytes, 0,
             sizeof inflater->input - SCI_INFLATE_INPUT_BYTES);
    return sci_source_read(inflater->stream.source, inflater->stream.offset + offset,
                           inflater->input, inflater->input_bytes);
}

static uint64_t peek_input(const struct sci_inflater *inflater)
{
    uint64_t bits = inflater->position->input_bits;
    size_t index = SCI_MIN(bits / 8 - inflater->input_offset, inflater->input_bytes);
    return load_input_word(inflater->input + index) >> bits % 8;
}

static SCI_NOINLINE unsigned take_input(struct sci_inflater *inflater, unsigned bit_count)
{
    unsigned value = (unsigned)peek_input(inflater) & ((1u << bit_count) - 1);
    inflater->position->input_bits += bit_count;
    return value;
}

static void skip_to_whole_byte(struct sci_inflate_position *position)
{
    position->input_bits = sci_align_up(position->input_bits, 8);
}

static bool read_stream_header(struct sci_inflater *inflater)
{
    enum { DEFLATE_METHOD = 8, MAX_WINDOW_CODE = 7, NEEDS_DICTIONARY = 0x20 };
    unsigned method = take_input(inflater, 8), flags = take_input(inflater, 8);
    inflater->position->checksum = 1;
    inflater->position->stage = SCI_AT_BLOCK_HEADER;
    return (method & 15) == DEFLATE_METHOD && method >> 4 <= MAX_WINDOW_CODE &&
           !(flags & NEEDS_DICTIONARY) && (method << 8 | flags) % 31 == 0;
}

static void use_fixed_code_lengths(struct sci_inflate_position *position)
{
    position->literal_count = SCI_HUFFMAN_MAX_SYMBOLS;
    position->distance_count = 32;
    for (unsigned i = 0; i < sizeof position->code_lengths; i++)
        position->code_lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
}

/* Reads the code in which a block's code lengths are written, into `distances`. */
static bool read_code_of_lengths(struct sci_inflater *inflater)
{
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[sizeof order] = {0};
    unsigned count = 4 + take_input(inflater, 4);
    for (unsigned i = 0; i < count; i++)
        lengths[order[i]] = (uint8_t)take_input(inflater, 3);
    return sci_huffman_build(&inflater->distances, SCI_CODE_LENGTHS, lengths, sizeof lengths);
}

static bool read_code_lengths(struct sci_inflater *inflater)
{
    enum { REPEAT_LAST = 16, FEW_ZEROS, MANY_ZEROS };
    struct sci_inflate_position *position = inflater->position;
    position->literal_count = (uint16_t)(257 + take_input(inflater, 5));
    position->distance_count = (uint16_t)(1 + take_input(inflater, 5));
    if (!read_code_of_lengths(inflater))
        return false;
    unsigned total = (unsigned)position->literal_count + position->distance_count;
    for (unsigned done = 0; done < total;) {
        sci_huffman_entry entry = inflater->distances.table[peek_input(inflater) & 127];
        position->input_bits += entry & 63;
        unsigned symbol = entry >> 16, repeats = 1;
        if (symbol == MANY_ZEROS)
            repeats = 11 + take_input(inflater, 7);
        else if (symbol >= REPEAT_LAST)
            repeats = 3 + take_input(inflater, symbol == FEW_ZEROS ? 3 : 2);
        if (!entry || repeats > total - done || (symbol == REPEAT_LAST && done == 0))
            return false;
        uint8_t length = symbol < REPEAT_LAST    ? (uint8_t)symbol
                         : symbol == REPEAT_LAST ? position->code_lengths[done - 1]
                                                 : 0;
        while (repeats--)
            position->code_lengths[done++] = length;
    }
    return true;
}

static bool build_block_codes(struct sci_inflater *inflater)
{
    const struct sci_inflate_position *position = inflater->position;
    return sci_huffman_build(&inflater->literals, SCI_LITERALS_AND_LENGTHS, position->code_lengths,
                             position->literal_count) &&
           sci_huffman_build(&inflater->distances, SCI_DISTANCES,
                             position->code_lengths + position->literal_count,
                             position->distance_count);
}

static SCI_COLD bool read_block_header(struct sci_inflater *inflater)
{
    /* A block can be ten bits long, but its tables take microseconds to build. */
    enum { TABLE_COST = 1024 };
    struct sci_inflate_position *position = inflater->position;
    position->is_last_block = take_input(inflater, 1);
    enum inflate_block_kind kind = take_input(inflater, 2);
    if (kind == STORED_BLOCK) {
        skip_to_whole_byte(position);
        position->stage = SCI_IN_STORED_BLOCK;
        position->bytes_left = take_input(inflater, 16);
        return (position->bytes_left ^ take_input(inflater, 16)) == 0xffff;
    }
    position->stage = SCI_IN_CODED_BLOCK;
    if (kind == FIXED_CODE_BLOCK)
        use_fixed_code_lengths(position);
    else if (kind != OWN_CODE_BLOCK || !read_code_lengths(inflater))
        return false;
    return sci_store_spend(inflater->stream.source->store, TABLE_COST) &&
           build_block_codes(inflater);
}

static void end_block(struct sci_inflate_position *position)
{
    position->stage = position->is_last_block ? SCI_AT_STREAM_END : SCI_AT_BLOCK_HEADER;
}

static bool copy_stored_bytes(struct sci_inflater *inflater)
{
    struct sci_inflate_position *position = inflater->position;
    size_t index = position->input_bits / 8 - inflater->input_offset;
    size_t size = SCI_MIN(inflater->input_bytes - index, position->bytes_left);
    size = SCI_MIN(size, (size_t)(inflater->out_end - inflater->out));
    sci_copy(inflater->out, inflater->input + index, size);
    inflater->out += size;
    position->input_bits += 8 * size;
    position->bytes_left -= (uint32_t)size;
    if (position->bytes_left)
        return size > 0;
    end_block(position);
    return true;
}

/* Copies as much of the position's match as fits. */
static SCI_NOINLINE bool copy_cut_match(struct sci_inflater *inflater)
{
    struct sci_inflate_position *position = inflater->position;
    uint8_t *out = inflater->out;
    if (out == inflater->out_end)
        return false;
    for (; position->bytes_left && out < inflater->out_end; position->bytes_left--, out++)
        *out = *(out - position->match_distance);
    inflater->out = out;
    return true;
}

SCI_INLINE void copy_match(uint8_t *out, size_t distance, size_t length)
{
    const uint8_t *from = out - distance, *end = out + length;
    if (SCI_LIKELY(distance >= 16)) {
        do {
            sci_copy(out, from, 16);
            out += 16, from += 16;
        } while (SCI_UNLIKELY(out < end));
    } else {
        /* Only `distance` bytes of each piece are final, and the next piece overwrites the rest. */
        uint64_t pattern[2] = {load_input_word(from), load_input_word(from + 8)};
        for (; out < end; out += distance)
            sci_copy(out, pattern, sizeof pattern);
    }
}

/* Input that is ready to decode, lowest bit first. */
struct inflate_bits {
    uint64_t bits;
    unsigned count; /* Only its low 6 bits mean anything. */
    const uint8_t *next;
};

/* Leaves at least 56 bits counted. All 64 are true input. */
SCI_INLINE void refill_bits(struct inflate_bits *in)
{
    in->bits |= load_input_word(in->next) << (in->count & 63);
    in->next += 7 - (in->count >> 3 & 7);
    in->count |= 56;
}

/* Consumes a code with its extra bits, and returns its value. */
SCI_INLINE size_t consume_code(struct inflate_bits *in, sci_huffman_entry entry)
{
    uint64_t own_bits = in->bits & ((UINT64_C(1) << (entry & 63)) - 1);
    in->bits >>= entry & 63;
    in->count -= entry;
    return (entry >> 16) + (own_bits >> (entry >> 8 & 63));
}

/* Decodes until the block, the buffered input or the room for output ends. */
static SCI_NOINLINE bool decode_symbols(struct sci_inflater *inflater)
{
    struct sci_inflate_position *position = inflater->position;
    const size_t distance_mask = ((size_t)1 << sci_huffman_table_bits(SCI_DISTANCES)) - 1;
    bool holds_end = inflater->input_offset + inflater->input_bytes == inflater->stream.size;
    const uint8_t *stop = inflater->input + inflater->input_bytes + (holds_end ? 8 : -16);
    uint8_t *out = inflater->out, *out_end = inflater->out_end;
    struct inflate_bits in = {.next = inflater->input +
                                      (position->input_bits / 8 - inflater->input_offset)};
    refill_bits(&in);
    consume_code(&in, position->input_bits % 8);
    sci_huffman_entry entry = inflater->literals.table[in.bits & INFLATE_LITERAL_MASK];

    /* A match takes at most 48 bits, so the next entry can be fetched before the next refill. */
    do {
        refill_bits(&in);
        if (SCI_UNLIKELY(!entry))
            entry = sci_huffman_search(&inflater->literals, in.bits);
        if (entry & SCI_HUFFMAN_LITERAL) {
            if (SCI_UNLIKELY(out == out_end))
                break;
            consume_code(&in, entry);
            *out++ = (uint8_t)(entry >> 16);
            entry = inflater->literals.table[in.bits & INFLATE_LITERAL_MASK];
            continue;
        }
        size_t length = consume_code(&in, entry);
        if (SCI_UNLIKELY(!(entry & SCI_HUFFMAN_NUMBER))) {
            if (!(entry & SCI_HUFFMAN_END))
                return false;
            end_block(position);
            break;
        }
        entry = inflater->distances.table[in.bits & distance_mask];
        if (SCI_UNLIKELY(!entry))
            entry = sci_huffman_search(&inflater->distances, in.bits);
        size_t distance = consume_code(&in, entry);
        if (SCI_UNLIKELY(distance - 1 >= (size_t)(out - inflater->history)))
            return false;
        if (SCI_UNLIKELY(length > (size_t)(out_end - out))) {
            position->bytes_left = (uint32_t)length;
            position->match_distance = (uint32_t)distance;
            break;
        }
        entry = inflater->literals.table[in.bits & INFLATE_LITERAL_MASK];
        copy_match(out, distance, length);
        out += length;
    } while (in.next < stop);

    uint64_t began = position->input_bits;
    position->input_bits =
        8 * (inflater->input_offset + (size_t)(in.next - inflater->input)) - (in.count & 63);
    inflater->out = out;
    return position->input_bits != began;
}

/* Returns false unless it made progress. */
static bool inflate_some(struct sci_inflater *inflater)
{
    if (!buffer_input(inflater))
        return false;
    switch (inflater->position->stage) {
    case SCI_AT_STREAM_HEADER:
        return read_stream_header(inflater);
    case SCI_AT_BLOCK_HEADER:
        return read_block_header(inflater);
    case SCI_IN_STORED_BLOCK:
        return copy_stored_bytes(inflater);
    case SCI_IN_CODED_BLOCK:
        return inflater->position->bytes_left ? copy_cut_match(inflater) : decode_symbols(inflater);
    default:
        return false;
    }
}

static bool checksum_matches(struct sci_inflater *inflater)
{
    skip_to_whole_byte(inflater->position);
    return buffer_input(inflater) &&
           inflater->position->input_bits / 8 + 4 <= inflater->stream.size &&
           __builtin_bswap32((uint32_t)peek_input(inflater)) == inflater->position->checksum;
}

bool sci_inflate(struct sci_inflater *inflater, struct sci_zlib_stream stream,
                 struct sci_inflate_position *position, uint8_t *out, size_t size,
                 size_t history_bytes, bool is_last)
{
    inflater->stream = stream;
    inflater->position = position;
    inflater->history = out - history_bytes;
    inflater->out = out;
    inflater->out_end = out + size;
    inflater->input_offset = inflater->input_bytes = 0;
    if (position->stage == SCI_IN_CODED_BLOCK && !build_block_codes(inflater))
        return false;
    while (inflater->out < inflater->out_end || (is_last && position->stage != SCI_AT_STREAM_END)) {
        if (!inflate_some(inflater))
            return false;
    }
    position->checksum = sci_adler32(position->checksum, out, size);
    return is_last ? checksum_matches(inflater) : position->input_bits / 8 < stream.size;
}
