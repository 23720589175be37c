/* What the decompressors read from and write to. */
#ifndef SCI_FORMATS_STREAM_H
#define SCI_FORMATS_STREAM_H

#include "base/bytes.h"

enum sci_compression { SCI_ZLIB, SCI_ZSTD, SCI_XZ };

/* `size` compressed bytes: those at `bytes`, or else those that `read` finds from `offset` on. */
struct sci_compressed {
    enum sci_compression format;
    uint64_t size;
    const uint8_t *bytes;
    bool (*read)(void *context, uint64_t offset, void *out, size_t size);
    void *context;
    uint64_t offset;
};

/* Records which parts of some earlier output are repeated: a bit for each SCI_MARKED_BYTES. */
enum { SCI_MARKED_BYTES = 8 };

struct sci_history_marks {
    uintptr_t start, end; /* Zeroed, nothing is marked. */
    uint8_t *bits;
};

/* Marks what a match repeats. `from` must be before the end of the marks. */
void sci_mark_match(const struct sci_history_marks *marks, uintptr_t from, size_t length);

/* Room for exactly `size` bytes of output. */
struct sci_output_piece {
    uint8_t *bytes;
    size_t size;
    /* So much earlier output lies just before `bytes`. Some may be written again, unchanged. */
    size_t history_bytes;
    /* The stream must end with this piece, and match its checksum. */
    bool is_last;
    struct sci_history_marks marks; /* They start no later than the history. */
};

/* Returns false unless the stream has all of these bytes. */
static inline bool sci_compressed_read(const struct sci_compressed *stream, uint64_t offset,
                                       void *out, size_t size)
{
    if (offset > stream->size || size > stream->size - offset)
        return false;
    if (!stream->bytes)
        return stream->read(stream->context, stream->offset + offset, out, size);
    sci_copy(out, stream->bytes + offset, size);
    return true;
}

/* Loads a number of up to 8 bytes. All of the library's CPUs are little-endian. */
SCI_INLINE uint64_t sci_load_little_endian(const uint8_t *bytes, size_t size)
{
    uint64_t value = 0;
    sci_copy(&value, bytes, size);
    return value;
}

/* A match repeats the `length` bytes that start `distance` before `out`, and may overlap them. */
SCI_INLINE void sci_copy_match_exactly(uint8_t *out, size_t distance, size_t length)
{
    for (const uint8_t *from = out - distance; length > 0; length--)
        *out++ = *from++;
}

enum { SCI_COPY_STEP_BYTES = 16 };

/* Copies at least one whole step, and as many as cover `size` bytes. */
SCI_INLINE void sci_copy_in_steps(uint8_t *out, const uint8_t *from, size_t size)
{
    sci_copy(out, from, SCI_COPY_STEP_BYTES);
    for (size_t done = SCI_COPY_STEP_BYTES; SCI_UNLIKELY(done < size); done += SCI_COPY_STEP_BYTES)
        sci_copy(out + done, from + done, SCI_COPY_STEP_BYTES);
}

/* Copies a match fast. It needs SCI_COPY_STEP_BYTES of room after the match, and spoils them. */
SCI_INLINE void sci_copy_match(uint8_t *out, size_t distance, size_t length)
{
    const uint8_t *from = out - distance, *end = out + length;
    if (SCI_LIKELY(distance >= SCI_COPY_STEP_BYTES)) {
        sci_copy_in_steps(out, from, length);
    } else {
        /* Only `distance` bytes of each step are final, and the next step overwrites the rest. */
        uint8_t pattern[SCI_COPY_STEP_BYTES];
        sci_copy(pattern, from, sizeof pattern);
        for (; out < end; out += distance)
            sci_copy(out, pattern, sizeof pattern);
    }
}

#endif
