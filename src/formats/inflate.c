/* Expands a zlib stream (RFC 1950) of DEFLATE blocks (RFC 1951), piece by piece.
 * Input past the end of the stream reads as zeros, and the piece fails afterwards. That spares the
 * decoder a check for each code. */
#include "formats/inflate.h"

#include "formats/checksums.h"

/* ---- Huffman codes (section 3.2.2) ---- */

enum deflate_alphabet { LITERAL_LENGTH_ALPHABET, DISTANCE_ALPHABET, CODE_LENGTH_ALPHABET };

enum { ENTRY_IS_LITERAL = 1 << 6, ENTRY_IS_NUMBER = 1 << 7, ENTRY_IS_END_OF_BLOCK = 1 << 14 };
enum { ENTRY_BITS_MASK = 63, ENTRY_CODE_BITS_SHIFT = 8, ENTRY_VALUE_SHIFT = 16 };

/* The other two alphabets are small, and a smaller table is quicker to fill. */
enum { SMALL_TABLE_BITS = 9 };

/* Lengths and distances both count in groups of 2^group_bits symbols. The first two groups take no
 * extra bits, and each later one takes one more than the last (section 3.2.5). */
static sci_huffman_entry entry_of_number(unsigned index, unsigned group_bits, unsigned least)
{
    unsigned group = index >> group_bits;
    unsigned extra_bits = group ? group - 1 : 0;
    unsigned value = (index - (extra_bits << group_bits)) << extra_bits;
    return (least + value) << ENTRY_VALUE_SHIFT | ENTRY_IS_NUMBER | extra_bits;
}

static sci_huffman_entry entry_of_symbol(enum deflate_alphabet alphabet, unsigned symbol)
{
    enum { END_OF_BLOCK = 256, LONGEST_MATCH = 285, VALID_DISTANCE_SYMBOLS = 30 };
    if (alphabet == DISTANCE_ALPHABET)
        return symbol < VALID_DISTANCE_SYMBOLS ? entry_of_number(symbol, 1, 1) : 0;
    if (symbol < END_OF_BLOCK)
        return symbol << ENTRY_VALUE_SHIFT | ENTRY_IS_LITERAL;
    if (symbol == END_OF_BLOCK)
        return ENTRY_IS_END_OF_BLOCK;
    if (symbol < LONGEST_MATCH)
        return entry_of_number(symbol - END_OF_BLOCK - 1, 2, 3);
    return symbol == LONGEST_MATCH ? 258 << ENTRY_VALUE_SHIFT | ENTRY_IS_NUMBER : 0;
}

/* Codes arrive highest bit first, so they index the table reversed. This adds 1 to such a code. */
static unsigned next_reversed_code(unsigned code, unsigned length)
{
    unsigned zeros = ~code & ((1u << length) - 1);
    if (!zeros)
        return 0;
    unsigned highest_zero = 1u << (31 - __builtin_clz(zeros));
    return (code & (highest_zero - 1)) | highest_zero;
}

/* Doubling the table for each length copies the shorter codes to every index that they start. */
static void fill_huffman_table(struct sci_huffman_code *code, unsigned table_bits)
{
    const sci_huffman_entry *entry = code->in_order;
    unsigned reversed = 0;
    code->table[0] = 0;
    for (unsigned length = 1; length <= table_bits; length++) {
        size_t half = (size_t)1 << (length - 1);
        sci_copy(code->table + half, code->table, half * sizeof *code->table);
        for (unsigned left = code->counts[length]; left > 0; left--) {
            code->table[reversed] = *entry++;
            reversed = next_reversed_code(reversed, length);
        }
    }
}

/* Takes each symbol's code length. Returns false if no prefix code has those lengths. */
static bool build_huffman_code(struct sci_huffman_code *code, enum deflate_alphabet alphabet,
                               const uint8_t *lengths, unsigned symbol_count)
{
    sci_fill(code->counts, 0, sizeof code->counts);
    for (unsigned symbol = 0; symbol < symbol_count; symbol++)
        code->counts[lengths[symbol]]++;

    unsigned next[SCI_DEFLATE_MAX_CODE_BITS + 1];
    unsigned free_codes = 1, total = 0;
    for (unsigned length = 1; length <= SCI_DEFLATE_MAX_CODE_BITS; length++) {
        if (code->counts[length] > 2 * free_codes)
            return false;
        free_codes = 2 * free_codes - code->counts[length];
        next[length] = total;
        total += code->counts[length];
    }
    for (unsigned symbol = 0; symbol < symbol_count; symbol++) {
        unsigned length = lengths[symbol];
        if (length)
            code->in_order[next[length]++] =
                entry_of_symbol(alphabet, symbol) + (length << ENTRY_CODE_BITS_SHIFT) + length;
    }
    fill_huffman_table(code, alphabet == LITERAL_LENGTH_ALPHABET ? SCI_INFLATE_TABLE_BITS
                                                                 : SMALL_TABLE_BITS);
    return true;
}

/* Volatile, so that the compiler does not put off a load that is early on purpose. */
SCI_INLINE sci_huffman_entry look_up_code(const struct sci_huffman_code *code, uint64_t bits,
                                          unsigned table_bits)
{
    return *(const volatile sci_huffman_entry *)&code->table[bits & ((1u << table_bits) - 1)];
}

/* Decodes a code that is too long for the table, from the low end of `bits`. */
static SCI_NOINLINE sci_huffman_entry search_for_code(const struct sci_huffman_code *code,
                                                      uint64_t bits)
{
    const sci_huffman_entry *of_length = code->in_order;
    unsigned rank = 0; /* Among the codes and unfinished codes of this length. */
    for (unsigned length = 1; length <= SCI_DEFLATE_MAX_CODE_BITS; length++, bits >>= 1) {
        rank = rank << 1 | (bits & 1);
        if (rank < code->counts[length])
            return of_length[rank];
        rank -= code->counts[length];
        of_length += code->counts[length];
    }
    return 0;
}

/* ---- Headers ---- */

/* Brings the input at the position into the buffer. Fails if that is past the stream's end. */
static bool buffer_deflate_input(struct sci_inflater *inflater)
{
    const uint64_t lookahead_bytes = 1024; /* The longest block header takes under 600. */
    uint64_t offset = inflater->position->input_bits / 8;
    if (offset >= inflater->stream->size)
        return false;
    uint64_t left = inflater->stream->size - offset;
    if (offset + SCI_MIN(left, lookahead_bytes) <= inflater->input_offset + inflater->input_bytes)
        return true;
    inflater->input_offset = offset;
    inflater->input_bytes = SCI_MIN(left, (uint64_t)SCI_INFLATE_INPUT_BYTES);
    sci_fill(inflater->input + inflater->input_bytes, 0,
             sizeof inflater->input - SCI_INFLATE_INPUT_BYTES);
    return sci_compressed_read(inflater->stream, offset, inflater->input, inflater->input_bytes);
}

static uint64_t peek_header_bits(const struct sci_inflater *inflater)
{
    uint64_t bits = inflater->position->input_bits;
    size_t index = SCI_MIN(bits / 8 - inflater->input_offset, inflater->input_bytes);
    return sci_load_little_endian(inflater->input + index, 8) >> bits % 8;
}

static unsigned take_header_bits(struct sci_inflater *inflater, unsigned count)
{
    unsigned value = (unsigned)peek_header_bits(inflater) & ((1u << count) - 1);
    inflater->position->input_bits += count;
    return value;
}

static void skip_to_whole_byte(struct sci_inflate_position *position)
{
    position->input_bits = sci_align_up(position->input_bits, 8);
}

static bool read_zlib_header(struct sci_inflater *inflater)
{
    enum { CM_DEFLATE = 8, MAX_CINFO = 7, FDICT = 0x20 };
    unsigned cmf = take_header_bits(inflater, 8), flg = take_header_bits(inflater, 8);
    inflater->position->adler32 = 1;
    inflater->position->stage = SCI_AT_BLOCK_HEADER;
    return (cmf & 15) == CM_DEFLATE && cmf >> 4 <= MAX_CINFO && !(flg & FDICT) &&
           (cmf << 8 | flg) % 31 == 0;
}

/* Section 3.2.6. */
static void use_fixed_code_lengths(struct sci_inflate_position *position)
{
    position->literal_length_count = SCI_DEFLATE_LITERAL_LENGTH_SYMBOLS;
    position->distance_count = SCI_DEFLATE_DISTANCE_SYMBOLS;
    for (unsigned i = 0; i < sizeof position->code_lengths; i++)
        position->code_lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
}

/* Reads the code in which a block's code lengths are written. */
static bool read_code_length_code(struct sci_inflater *inflater, struct sci_huffman_code *code)
{
    static const uint8_t order[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    uint8_t lengths[sizeof order] = {0};
    unsigned count = 4 + take_header_bits(inflater, 4);
    for (unsigned i = 0; i < count; i++)
        lengths[order[i]] = (uint8_t)take_header_bits(inflater, 3);
    return build_huffman_code(code, CODE_LENGTH_ALPHABET, lengths, sizeof lengths);
}

/* Section 3.2.7. */
static bool read_dynamic_code_lengths(struct sci_inflater *inflater)
{
    enum { REPEAT_LAST = 16, FEW_ZEROS, MANY_ZEROS };
    struct sci_inflate_position *position = inflater->position;
    struct sci_huffman_code *code = &inflater->distances; /* It is free until the block starts. */
    position->literal_length_count = (uint16_t)(257 + take_header_bits(inflater, 5));
    position->distance_count = (uint16_t)(1 + take_header_bits(inflater, 5));
    if (!read_code_length_code(inflater, code))
        return false;
    unsigned total = (unsigned)position->literal_length_count + position->distance_count;
    for (unsigned done = 0; done < total;) {
        sci_huffman_entry entry = look_up_code(code, peek_header_bits(inflater), SMALL_TABLE_BITS);
        position->input_bits += entry & ENTRY_BITS_MASK;
        unsigned symbol = entry >> ENTRY_VALUE_SHIFT, repeats = 1;
        if (symbol == MANY_ZEROS)
            repeats = 11 + take_header_bits(inflater, 7);
        else if (symbol >= REPEAT_LAST)
            repeats = 3 + take_header_bits(inflater, symbol == FEW_ZEROS ? 3 : 2);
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
    return build_huffman_code(&inflater->literals_and_lengths, LITERAL_LENGTH_ALPHABET,
                              position->code_lengths, position->literal_length_count) &&
           build_huffman_code(&inflater->distances, DISTANCE_ALPHABET,
                              position->code_lengths + position->literal_length_count,
                              position->distance_count);
}

static bool read_deflate_block_header(struct sci_inflater *inflater)
{
    enum { BTYPE_STORED, BTYPE_FIXED, BTYPE_DYNAMIC };
    struct sci_inflate_position *position = inflater->position;
    position->is_final_block = take_header_bits(inflater, 1);
    position->stage = SCI_IN_HUFFMAN_BLOCK;
    switch (take_header_bits(inflater, 2)) {
    case BTYPE_STORED:
        skip_to_whole_byte(position);
        position->stage = SCI_IN_STORED_BLOCK;
        position->bytes_left = take_header_bits(inflater, 16);
        return (position->bytes_left ^ take_header_bits(inflater, 16)) == 0xffff;
    case BTYPE_FIXED:
        /* Such a block can be ten bits long, and its tables take microseconds to build. */
        if (inflater->holds_fixed_codes)
            return true;
        inflater->holds_fixed_codes = true;
        use_fixed_code_lengths(position);
        return build_block_codes(inflater);
    case BTYPE_DYNAMIC:
        inflater->holds_fixed_codes = false;
        return read_dynamic_code_lengths(inflater) && build_block_codes(inflater);
    default:
        return false;
    }
}

/* ---- The contents of blocks. Each step returns false unless it made progress. ---- */

static void end_deflate_block(struct sci_inflate_position *position)
{
    position->stage = position->is_final_block ? SCI_AT_STREAM_END : SCI_AT_BLOCK_HEADER;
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
    end_deflate_block(position);
    return true;
}

static bool copy_pending_match(struct sci_inflater *inflater)
{
    struct sci_inflate_position *position = inflater->position;
    size_t size = SCI_MIN(position->bytes_left, (size_t)(inflater->out_end - inflater->out));
    uintptr_t from = (uintptr_t)inflater->out - position->match_distance;
    if (size > 0 && from < inflater->marks.end)
        sci_mark_match(&inflater->marks, from, size);
    sci_copy_match_exactly(inflater->out, position->match_distance, size);
    inflater->out += size;
    position->bytes_left -= (uint32_t)size;
    return size > 0;
}

/* Input that is ready to decode, lowest bit first. */
struct deflate_bits {
    uint64_t bits;
    unsigned count; /* Only its low 6 bits mean anything, so a whole entry can be subtracted. */
    const uint8_t *next;
};

/* Leaves at least 56 bits counted. All 64 are true input. */
SCI_INLINE void refill_deflate_bits(struct deflate_bits *in)
{
    in->bits |= sci_load_little_endian(in->next, 8) << (in->count & 63);
    in->next += 7 - (in->count >> 3 & 7);
    in->count |= 56;
}

/* Consumes a code with its extra bits, and returns its value. */
SCI_INLINE size_t consume_code(struct deflate_bits *in, sci_huffman_entry entry)
{
    uint64_t own_bits = in->bits & ((UINT64_C(1) << (entry & ENTRY_BITS_MASK)) - 1);
    in->bits >>= entry & ENTRY_BITS_MASK;
    in->count -= entry;
    return (entry >> ENTRY_VALUE_SHIFT) +
           (own_bits >> (entry >> ENTRY_CODE_BITS_SHIFT & ENTRY_BITS_MASK));
}

/* Decodes until the block, the buffered input or the room for output ends.
 * It is not inlined, so that its loop has all the registers. */
static SCI_NOINLINE bool decode_huffman_block(struct sci_inflater *inflater)
{
    struct sci_inflate_position *position = inflater->position;
    const struct sci_huffman_code *literals = &inflater->literals_and_lengths;
    /* `next` runs up to 8 bytes ahead of what was decoded, and a refill reads 8 more. */
    bool holds_end = inflater->input_offset + inflater->input_bytes == inflater->stream->size;
    const uint8_t *stop = inflater->input + inflater->input_bytes + (holds_end ? 8 : -16);
    uint8_t *out = inflater->out, *out_end = inflater->out_end;
    /* One test finds both the matches that are invalid and those that must be marked. */
    uintptr_t unmarked_start = SCI_MAX((uintptr_t)inflater->history, inflater->marks.end);
    struct deflate_bits in = {.next = inflater->input +
                                      (position->input_bits / 8 - inflater->input_offset)};
    refill_deflate_bits(&in);
    consume_code(&in, position->input_bits % 8);
    sci_huffman_entry entry = look_up_code(literals, in.bits, SCI_INFLATE_TABLE_BITS);

    /* A match takes at most 48 bits, so the next entry can be fetched before the next refill. */
    do {
        refill_deflate_bits(&in);
        if (SCI_UNLIKELY(!entry))
            entry = search_for_code(literals, in.bits);
        if (SCI_UNLIKELY(out == out_end) && entry & ENTRY_IS_LITERAL)
            break;
        /* The branch on the kind is often mispredicted. What either side needs next is fetched
         * before it, and so is ready by the time that the CPU has recovered. */
        sci_huffman_entry kind = entry;
        size_t length = consume_code(&in, entry);
        sci_huffman_entry as_distance =
            look_up_code(&inflater->distances, in.bits, SMALL_TABLE_BITS);
        entry = look_up_code(literals, in.bits, SCI_INFLATE_TABLE_BITS);
        if (kind & ENTRY_IS_LITERAL) {
            *out++ = (uint8_t)(kind >> ENTRY_VALUE_SHIFT);
            continue;
        }
        if (SCI_UNLIKELY(!(kind & ENTRY_IS_NUMBER))) {
            if (!(kind & ENTRY_IS_END_OF_BLOCK))
                return false;
            end_deflate_block(position);
            break;
        }
        entry = as_distance;
        if (SCI_UNLIKELY(!entry))
            entry = search_for_code(&inflater->distances, in.bits);
        size_t distance = consume_code(&in, entry); /* An invalid code gives 0. */
        if (SCI_UNLIKELY(distance - 1 >= (uintptr_t)out - unmarked_start)) {
            if (distance - 1 >= (size_t)(out - inflater->history))
                return false;
            sci_mark_match(&inflater->marks, (uintptr_t)out - distance, length);
        }
        if (SCI_UNLIKELY(length + SCI_COPY_STEP_BYTES > (size_t)(out_end - out))) {
            position->bytes_left = (uint32_t)length;
            position->match_distance = (uint32_t)distance;
            break;
        }
        entry = look_up_code(literals, in.bits, SCI_INFLATE_TABLE_BITS);
        sci_copy_match(out, distance, length);
        out += length;
    } while (in.next < stop);

    uint64_t began = position->input_bits;
    position->input_bits =
        8 * (inflater->input_offset + (size_t)(in.next - inflater->input)) - (in.count & 63);
    inflater->out = out;
    return position->input_bits != began;
}

static bool inflate_some(struct sci_inflater *inflater)
{
    if (!buffer_deflate_input(inflater))
        return false;
    switch (inflater->position->stage) {
    case SCI_AT_STREAM_HEADER:
        return read_zlib_header(inflater);
    case SCI_AT_BLOCK_HEADER:
        return read_deflate_block_header(inflater);
    case SCI_IN_STORED_BLOCK:
        return copy_stored_bytes(inflater);
    case SCI_IN_HUFFMAN_BLOCK:
        return inflater->position->bytes_left ? copy_pending_match(inflater)
                                              : decode_huffman_block(inflater);
    default:
        return false;
    }
}

static bool adler32_matches(struct sci_inflater *inflater)
{
    skip_to_whole_byte(inflater->position);
    return buffer_deflate_input(inflater) &&
           inflater->position->input_bits / 8 + 4 <= inflater->stream->size &&
           __builtin_bswap32((uint32_t)peek_header_bits(inflater)) == inflater->position->adler32;
}

bool sci_inflate(struct sci_inflater *inflater, const struct sci_compressed *stream,
                 struct sci_inflate_position *position, struct sci_output_piece piece)
{
    inflater->stream = stream;
    inflater->position = position;
    inflater->history = piece.bytes - position->history_bytes;
    inflater->out = piece.bytes;
    inflater->out_end = piece.bytes + piece.size;
    inflater->marks = piece.marks;
    inflater->holds_fixed_codes = false;
    inflater->input_offset = inflater->input_bytes = 0;
    if (position->stage == SCI_IN_HUFFMAN_BLOCK && !build_block_codes(inflater))
        return false;
    while (inflater->out < inflater->out_end ||
           (piece.is_last && position->stage != SCI_AT_STREAM_END)) {
        if (!inflate_some(inflater))
            return false;
    }
    position->adler32 = sci_adler32(position->adler32, piece.bytes, piece.size);
    position->history_bytes =
        (uint32_t)SCI_MIN(position->history_bytes + piece.size, (size_t)SCI_DEFLATE_WINDOW_BYTES);
    return piece.is_last ? adler32_matches(inflater) : position->input_bits / 8 < stream->size;
}
