/* The memory of announced code, and ways to fill it.
 * Small pieces are rounded up to a power of two and kept for reuse. Large ones are mappings. */
#include "base/memory.h"
#include "base/bytes.h"
#include "jit/jit.h"

enum { SMALLEST_JIT_PIECE = 32, JIT_PIECE_SIZES = 11, JIT_LENGTH_BYTES = 4 };

struct spare_jit_piece {
    struct spare_jit_piece *next;
};

static struct sci_arena jit_arena;
static struct spare_jit_piece *spare_jit_pieces[JIT_PIECE_SIZES];

/* Returns JIT_PIECE_SIZES for a piece that is a mapping. */
static unsigned jit_piece_rank(size_t size_bytes)
{
    unsigned rank = 0;
    while (rank < JIT_PIECE_SIZES && (size_t)SMALLEST_JIT_PIECE << rank < size_bytes)
        rank++;
    return rank;
}

bool sci_jit_take(struct sci_jit_buffer *buffer)
{
    unsigned rank = jit_piece_rank(buffer->size_bytes);
    if (rank == JIT_PIECE_SIZES) {
        buffer->bytes = sci_map(buffer->size_bytes);
    } else if (spare_jit_pieces[rank]) {
        buffer->bytes = (uint8_t *)spare_jit_pieces[rank];
        spare_jit_pieces[rank] = spare_jit_pieces[rank]->next;
    } else {
        buffer->bytes = sci_arena_take(&jit_arena, (size_t)SMALLEST_JIT_PIECE << rank);
    }
    return buffer->bytes != NULL;
}

void sci_jit_give_back(struct sci_jit_buffer *buffer)
{
    struct spare_jit_piece *piece = (void *)buffer->bytes;
    size_t size_bytes = buffer->size_bytes;
    unsigned rank = jit_piece_rank(size_bytes);
    *buffer = (struct sci_jit_buffer){0};
    if (rank == JIT_PIECE_SIZES) {
        sci_unmap(piece, size_bytes);
    } else if (piece) {
        piece->next = spare_jit_pieces[rank];
        spare_jit_pieces[rank] = piece;
    }
}

struct sci_jit_code *sci_jit_begin(void)
{
    struct sci_jit_buffer piece = {.size_bytes = sizeof(struct sci_jit_code)};
    struct sci_jit_code *code = sci_jit_take(&piece) ? (void *)piece.bytes : NULL;
    if (code)
        *code = (struct sci_jit_code){.holder_count = 1};
    return code;
}

void sci_jit_let_go(struct sci_jit_code *code)
{
    if (--code->holder_count > 0)
        return;
    sci_jit_give_back(&code->description);
    sci_jit_give_back(&code->frames);
    sci_jit_give_back(&(struct sci_jit_buffer){(uint8_t *)code, sizeof *code});
}

void sci_jit_emit(struct sci_jit_buffer *out, const void *bytes, size_t size)
{
    if (out->bytes)
        sci_copy(out->bytes + out->size_bytes, bytes, size);
    out->size_bytes += size;
}

void sci_jit_emit_number(struct sci_jit_buffer *out, uint64_t value, size_t size)
{
    if (out->bytes)
        for (size_t index = 0; index < size; index++, value >>= 8)
            out->bytes[out->size_bytes + index] = (uint8_t)value;
    out->size_bytes += size;
}

void sci_jit_emit_string(struct sci_jit_buffer *out, const char *text)
{
    sci_jit_emit(out, text, sci_string_length(text) + 1);
}

size_t sci_jit_begin_record(struct sci_jit_buffer *out)
{
    out->size_bytes += JIT_LENGTH_BYTES;
    return out->size_bytes - JIT_LENGTH_BYTES;
}

void sci_jit_end_record(struct sci_jit_buffer *out, size_t record)
{
    sci_jit_emit_number(&(struct sci_jit_buffer){out->bytes, record},
                        out->size_bytes - record - JIT_LENGTH_BYTES, JIT_LENGTH_BYTES);
}
