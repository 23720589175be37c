/* Picks the decompressor for a stream's format. */
#include "formats/compression.h"

#include "base/assert.h"
#include "base/memory.h"

bool sci_may_expand_to(const struct sci_compressed *stream, uint64_t size)
{
    static const uint32_t greatest_ratios[] = {
        [SCI_ZLIB] = 258 * 4,        /* The longest match takes two bits. */
        [SCI_ZSTD] = 128 * 1024 / 4, /* The longest block of one byte takes four bytes. */
        [SCI_XZ] = 8192,             /* A match of 273 bytes takes about 0.3 bits. */
    };
    return size / greatest_ratios[stream->format] < stream->size;
}

bool sci_expand(const struct sci_compressed *stream, uint8_t *out, size_t size)
{
    struct sci_expander *expander = sci_map(sizeof *expander);
    if (!expander)
        return false;
    struct sci_expand_position start = {0};
    struct sci_output_piece whole = {.bytes = out, .size = size, .is_last = true};
    bool is_sound = stream->format == SCI_XZ ? sci_xz_expand(&expander->xz, stream, out, size)
                                             : sci_expand_piece(expander, stream, &start, whole);
    sci_unmap(expander, sizeof *expander);
    return is_sound;
}

size_t sci_expand_history_bytes(const struct sci_compressed *stream,
                                const struct sci_expand_position *position)
{
    SCI_ASSERT(stream->format != SCI_XZ);
    return stream->format == SCI_ZLIB ? position->zlib.history_bytes
                                      : sci_zstd_history_bytes(&position->zstd);
}

bool sci_expand_piece(struct sci_expander *expander, const struct sci_compressed *stream,
                      struct sci_expand_position *position, struct sci_output_piece piece)
{
    SCI_ASSERT(piece.history_bytes >= sci_expand_history_bytes(stream, position));
    return stream->format == SCI_ZLIB
               ? sci_inflate(&expander->zlib, stream, &position->zlib, piece)
               : sci_zstd_expand(&expander->zstd, stream, &position->zstd, piece);
}
