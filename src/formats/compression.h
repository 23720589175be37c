/* Expands compressed data: zlib (RFC 1950), Zstandard (RFC 8878) and xz.
 *
 * The caller knows the expanded size and supplies the output. Nothing is written outside it, and
 * time is linear in the sizes of input and output, whatever the input holds. */
#ifndef SCI_FORMATS_COMPRESSION_H
#define SCI_FORMATS_COMPRESSION_H

#include "formats/inflate.h"
#include "formats/xz.h"
#include "formats/zstd.h"

/* Fills `out`. Returns false unless the stream is sound and expands to exactly `size` bytes, or if
 * no working memory can be mapped. */
bool sci_expand(const struct sci_compressed *stream, uint8_t *out, size_t size);

/* True unless `size` is more than any stream of this format and length expands to. Ask before
 * mapping the output. */
bool sci_may_expand_to(const struct sci_compressed *stream, uint64_t size);

/* ---- Piece by piece, for zlib and Zstandard ---- */

/* A place in a stream. Zeroed, it is the start. A copy of it, and the output just before it, are
 * all that is needed to go on from there. */
struct sci_expand_position {
    union {
        struct sci_inflate_position zlib;
        struct sci_zstd_position zstd;
    };
};

/* Working memory, of which each format touches only its part. Nothing in it outlasts a call. */
struct sci_expander {
    union {
        struct sci_inflater zlib;
        struct sci_zstd_decoder zstd;
        struct sci_lzma2_decoder xz;
    };
};

/* Returns how much of the output before `position` is needed to go on: up to 32 KB for zlib. For
 * Zstandard it is up to the frame's window and one block, which is about 2 MB at the default level,
 * and 0 between frames. */
size_t sci_expand_history_bytes(const struct sci_compressed *stream,
                                const struct sci_expand_position *position);

/* Fills `piece` with the output at `position`, and moves that on. After a failure, the position is
 * of no use. A Zstandard block, of up to 128 KB, is decoded again for each piece that it spans. */
bool sci_expand_piece(struct sci_expander *expander, const struct sci_compressed *stream,
                      struct sci_expand_position *position, struct sci_output_piece piece);

#endif
