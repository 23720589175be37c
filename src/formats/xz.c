/* Reads "The .xz File Format", version 1.1: any number of streams and blocks, every check that it
 * defines, and the branch filters of the CPUs that the symbolizer runs on.
 * Measuring a file and expanding it are the same walk, with or without a decoder. */
#include "formats/xz.h"

#include "formats/checksums.h"

struct xz_reader {
    const struct sci_compressed *stream;
    struct sci_lzma2_decoder *decoder; /* NULL when measuring. */
    uint8_t *out;
    size_t out_bytes, out_capacity;
    uint64_t offset;
    uint32_t crc32; /* Of what was taken since it was last set to 0. */
    bool has_failed;
};

/* What the index must say of a stream's blocks. */
struct xz_records {
    uint64_t count, crc64;
};

enum xz_check { XZ_CHECK_NONE = 0, XZ_CHECK_CRC32 = 1, XZ_CHECK_CRC64 = 4, XZ_CHECK_SHA256 = 10 };
enum xz_filter_id { XZ_FILTER_X86 = 0x04, XZ_FILTER_ARM64 = 0x0a, XZ_FILTER_LZMA2 = 0x21 };

/* ---- Branch filters (section 5.3.2). The encoder made relative targets absolute. ---- */

/* True for the top byte of a displacement that is short enough to have been converted. */
static bool is_sign_extension(uint32_t byte)
{
    return (uint8_t)byte == 0 || (uint8_t)byte == 0xff;
}

/* x86 code is not aligned, so a byte that looks like CALL or JMP may be an operand of a look-alike
 * just before it that was passed over. Converting must not change what was decided there. */
static void unfilter_x86(uint8_t *code, size_t size, uint32_t start_offset)
{
    enum { CALL = 0xe8, JMP = 0xe9, INSTRUCTION_BYTES = 5, OVERLAP = 3 };
    /* How far back the last two that were passed over are. */
    size_t last = OVERLAP + 1, second_last = OVERLAP + 1;
    for (size_t at = 0; at + INSTRUCTION_BYTES <= size; at++, last++, second_last++) {
        if (code[at] != CALL && code[at] != JMP)
            continue;
        bool overlaps = last <= OVERLAP;
        if (!is_sign_extension(code[at + 4]) || second_last <= OVERLAP ||
            (overlaps && is_sign_extension(code[at + 4 - last]))) {
            second_last = last;
            last = 0;
            continue;
        }
        uint32_t next_address = start_offset + (uint32_t)at + INSTRUCTION_BYTES;
        uint32_t target = (uint32_t)sci_load_little_endian(code + at + 1, 4) - next_address;
        if (overlaps && is_sign_extension(target >> (24 - 8 * last)))
            target = (target ^ UINT32_MAX >> 8 * last) - next_address;
        target = target & 1 << 24 ? target | 0xff000000 : target & 0x00ffffff;
        sci_copy(code + at + 1, &target, sizeof target);
        at += INSTRUCTION_BYTES - 1;
        last = second_last = OVERLAP;
    }
}

/* Converts BL, and ADRP where its 21 bits of pages fit in 18. */
static void unfilter_arm64(uint8_t *code, size_t size, uint32_t start_offset)
{
    const uint32_t bl_mask = 0xfc000000, bl = 0x94000000, adrp_mask = 0x9f000000, adrp = 0x90000000;
    const uint32_t register_mask = 0x1f, sign = 1 << 17, pages_mask = (1 << 21) - 1;
    for (size_t at = 0; at + 4 <= size; at += 4) {
        uint32_t instruction = (uint32_t)sci_load_little_endian(code + at, 4);
        uint32_t address = start_offset + (uint32_t)at;
        if ((instruction & bl_mask) == bl) {
            instruction = bl | ((instruction - address / 4) & ~bl_mask);
        } else if ((instruction & adrp_mask) == adrp) {
            uint32_t pages = (instruction >> 29 & 3) | (instruction >> 5 << 2 & pages_mask);
            if (((pages + sign) & pages_mask) >= 2 * sign)
                continue;
            pages = (((pages - (address >> 12) + sign) & (2 * sign - 1)) - sign) & pages_mask;
            instruction =
                adrp | (pages & 3) << 29 | pages >> 2 << 5 | (instruction & register_mask);
        }
        sci_copy(code + at, &instruction, sizeof instruction);
    }
}

/* ---- Fields. After a failure they all read as 0. ---- */

static void require_of_xz(struct xz_reader *reader, bool condition)
{
    reader->has_failed |= !condition;
}

static uint64_t take_xz_number(struct xz_reader *reader, size_t size)
{
    uint8_t bytes[8] = {0};
    require_of_xz(reader, sci_compressed_read(reader->stream, reader->offset, bytes, size));
    reader->offset += size;
    reader->crc32 = sci_crc32(reader->crc32, bytes, size);
    return reader->has_failed ? 0 : sci_load_little_endian(bytes, sizeof bytes);
}

/* Section 1.2. */
static uint64_t take_multibyte_integer(struct xz_reader *reader)
{
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
        uint64_t byte = take_xz_number(reader, 1);
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
    reader->has_failed = true;
    return 0;
}

static void take_xz_padding(struct xz_reader *reader)
{
    require_of_xz(reader, take_xz_number(reader, -reader->offset % 4) == 0);
}

static void take_matching_crc32(struct xz_reader *reader)
{
    uint32_t expected = reader->crc32;
    require_of_xz(reader, take_xz_number(reader, 4) == expected);
}

static void add_xz_record(struct xz_records *records, uint64_t unpadded_size,
                          uint64_t uncompressed_size)
{
    const uint64_t sizes[] = {unpadded_size, uncompressed_size};
    records->count++;
    records->crc64 = sci_crc64(records->crc64, (const uint8_t *)sizes, sizeof sizes);
}

/* ---- Blocks (section 3) ---- */

#define XZ_UNKNOWN_SIZE UINT64_MAX

struct xz_block_header {
    uint64_t compressed_size, uncompressed_size;
    size_t branch_filter_count;
    struct xz_branch_filter {
        bool is_x86;
        uint32_t start_offset;
    } branch_filters[3];
};

/* The header's first byte has been taken. Its CRC32 is at `crc_offset`. */
static struct xz_block_header read_xz_block_header(struct xz_reader *reader, uint64_t crc_offset)
{
    enum { COUNT_MASK = 3, RESERVED = 0x3c, HAS_COMPRESSED = 0x40, HAS_UNCOMPRESSED = 0x80 };
    uint64_t flags = take_xz_number(reader, 1);
    struct xz_block_header header = {XZ_UNKNOWN_SIZE, XZ_UNKNOWN_SIZE, flags & COUNT_MASK, {{0}}};
    require_of_xz(reader, !(flags & RESERVED));
    if (flags & HAS_COMPRESSED)
        header.compressed_size = take_multibyte_integer(reader);
    if (flags & HAS_UNCOMPRESSED)
        header.uncompressed_size = take_multibyte_integer(reader);
    for (size_t i = 0; i < header.branch_filter_count; i++) {
        uint64_t id = take_multibyte_integer(reader);
        uint64_t properties_size = take_multibyte_integer(reader);
        require_of_xz(reader, id == XZ_FILTER_X86 || id == XZ_FILTER_ARM64);
        require_of_xz(reader, properties_size == 0 || properties_size == 4);
        header.branch_filters[i].is_x86 = id == XZ_FILTER_X86;
        if (properties_size)
            header.branch_filters[i].start_offset = (uint32_t)take_xz_number(reader, 4);
    }
    require_of_xz(reader, take_multibyte_integer(reader) == XZ_FILTER_LZMA2);
    require_of_xz(reader, take_multibyte_integer(reader) == 1);
    take_xz_number(reader, 1); /* The dictionary size. */
    while (reader->offset < crc_offset)
        require_of_xz(reader, take_xz_number(reader, 1) == 0);
    require_of_xz(reader, reader->offset == crc_offset);
    take_matching_crc32(reader);
    return header;
}

static size_t xz_check_bytes(enum xz_check check)
{
    return check == XZ_CHECK_NONE ? 0 : (size_t)4 << (check - 1) / 3;
}

/* Finishes a block's output, and compares it with the check at the reader's offset. */
static void unfilter_and_check(struct xz_reader *reader, const struct xz_block_header *header,
                               enum xz_check check, uint8_t *out, size_t size)
{
    for (size_t i = header->branch_filter_count; i-- > 0;) {
        struct xz_branch_filter filter = header->branch_filters[i];
        (filter.is_x86 ? unfilter_x86 : unfilter_arm64)(out, size, filter.start_offset);
    }
    union {
        uint64_t crc;
        uint8_t bytes[SCI_SHA256_BYTES];
    } computed = {0}, stored;
    if (check == XZ_CHECK_CRC32)
        computed.crc = sci_crc32(0, out, size);
    else if (check == XZ_CHECK_CRC64)
        computed.crc = sci_crc64(0, out, size);
    else if (check == XZ_CHECK_SHA256)
        sci_sha256(out, size, computed.bytes);
    size_t check_bytes = xz_check_bytes(check);
    require_of_xz(reader,
                  sci_compressed_read(reader->stream, reader->offset, stored.bytes, check_bytes) &&
                      sci_compare(stored.bytes, computed.bytes, check_bytes) == 0);
}

/* Returns false if the index comes next, or on failure. */
static bool read_xz_block(struct xz_reader *reader, enum xz_check check, struct xz_records *records)
{
    uint64_t start = reader->offset;
    reader->crc32 = 0;
    uint64_t header_words = take_xz_number(reader, 1);
    if (header_words == 0)
        return false;
    struct xz_block_header header = read_xz_block_header(reader, start + 4 * header_words);
    uint64_t data_start = reader->offset;
    uint8_t *out = reader->decoder ? reader->out + reader->out_bytes : NULL;
    size_t size = reader->out_capacity - reader->out_bytes;
    require_of_xz(reader, !reader->has_failed && sci_lzma2_expand(reader->decoder, reader->stream,
                                                                  &reader->offset, out, &size));
    require_of_xz(reader, header.compressed_size == XZ_UNKNOWN_SIZE ||
                              header.compressed_size == reader->offset - data_start);
    require_of_xz(reader,
                  header.uncompressed_size == XZ_UNKNOWN_SIZE || header.uncompressed_size == size);
    add_xz_record(records, reader->offset - start + xz_check_bytes(check), size);
    take_xz_padding(reader);
    if (out && !reader->has_failed)
        unfilter_and_check(reader, &header, check, out, size);
    reader->offset += xz_check_bytes(check);
    reader->out_bytes += size;
    return !reader->has_failed;
}

/* ---- The index (section 4) and streams (section 2) ---- */

/* The index's first byte has been taken. Returns its size. */
static uint64_t read_xz_index(struct xz_reader *reader, struct xz_records expected)
{
    uint64_t start = reader->offset - 1;
    struct xz_records records = {0};
    require_of_xz(reader, take_multibyte_integer(reader) == expected.count);
    while (records.count < expected.count && !reader->has_failed) {
        uint64_t unpadded_size = take_multibyte_integer(reader);
        add_xz_record(&records, unpadded_size, take_multibyte_integer(reader));
    }
    require_of_xz(reader, records.crc64 == expected.crc64);
    take_xz_padding(reader);
    take_matching_crc32(reader);
    return reader->offset - start;
}

/* Reads a stream, or four bytes of the padding that may follow one. */
static void read_xz_stream(struct xz_reader *reader)
{
    static const uint8_t header_magic[] = {0xfd, '7', 'z', 'X', 'Z', 0},
                         footer_magic[] = {'Y', 'Z'};
    bool may_be_padding = reader->offset > 0;
    uint64_t magic = take_xz_number(reader, 4);
    if (magic == 0 && may_be_padding)
        return;
    magic |= take_xz_number(reader, 2) << 32;
    require_of_xz(reader, magic == sci_load_little_endian(header_magic, sizeof header_magic));
    reader->crc32 = 0;
    uint64_t flags = take_xz_number(reader, 2);
    enum xz_check check = (enum xz_check)(flags >> 8);
    require_of_xz(reader,
                  flags % 256 == 0 && (check == XZ_CHECK_NONE || check == XZ_CHECK_CRC32 ||
                                       check == XZ_CHECK_CRC64 || check == XZ_CHECK_SHA256));
    take_matching_crc32(reader);

    struct xz_records records = {0};
    while (read_xz_block(reader, check, &records))
        continue;
    uint64_t index_bytes = read_xz_index(reader, records);

    uint64_t footer_crc32 = take_xz_number(reader, 4);
    reader->crc32 = 0;
    require_of_xz(reader, 4 * (take_xz_number(reader, 4) + 1) == index_bytes);
    require_of_xz(reader, take_xz_number(reader, 2) == flags);
    require_of_xz(reader, reader->crc32 == footer_crc32);
    require_of_xz(reader, take_xz_number(reader, 2) == sci_load_little_endian(footer_magic, 2));
}

static bool read_xz_file(struct xz_reader *reader)
{
    do
        read_xz_stream(reader);
    while (!reader->has_failed && reader->offset < reader->stream->size);
    return !reader->has_failed;
}

size_t sci_xz_expanded_size(const struct sci_compressed *stream)
{
    struct xz_reader reader = {.stream = stream, .out_capacity = SIZE_MAX};
    return read_xz_file(&reader) ? reader.out_bytes : 0;
}

bool sci_xz_expand(struct sci_lzma2_decoder *decoder, const struct sci_compressed *stream,
                   uint8_t *out, size_t size)
{
    struct xz_reader reader = {
        .stream = stream, .decoder = decoder, .out = out, .out_capacity = size};
    return read_xz_file(&reader) && reader.out_bytes == size;
}
