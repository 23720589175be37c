/* Hands out pieces of chunks that grow with the arena. */
#include "base/memory.h"

#include "platform/platform.h"

struct sci_arena_chunk {
    _Alignas(16) struct sci_arena_chunk *older;
    size_t size_bytes;
};

enum { SMALLEST_ARENA_CHUNK = 16 << 10, LARGEST_ARENA_STEP = 1 << 20 };

static bool add_arena_chunk(struct sci_arena *arena, size_t piece_bytes)
{
    size_t size = SCI_MIN(SCI_MAX(arena->mapped_bytes, SMALLEST_ARENA_CHUNK), LARGEST_ARENA_STEP);
    size = sci_align_up(SCI_MAX(size, sizeof *arena->newest + piece_bytes), SCI_PAGE_BYTES);
    struct sci_arena_chunk *chunk = sci_map(size);
    if (!chunk)
        return false;
    *chunk = (struct sci_arena_chunk){.older = arena->newest, .size_bytes = size};
    arena->newest = chunk;
    arena->used_bytes = sizeof *chunk;
    arena->mapped_bytes += size;
    return true;
}

void *sci_arena_take(struct sci_arena *arena, size_t size_bytes)
{
    if (size_bytes > SIZE_MAX / 2)
        return NULL;
    size_bytes = sci_align_up(size_bytes, _Alignof(struct sci_arena_chunk));
    bool fits = arena->newest && size_bytes <= arena->newest->size_bytes - arena->used_bytes;
    if (!fits && !add_arena_chunk(arena, size_bytes))
        return NULL;
    void *piece = (char *)arena->newest + arena->used_bytes;
    arena->used_bytes += size_bytes;
    return piece;
}

void sci_arena_release(struct sci_arena *arena)
{
    for (struct sci_arena_chunk *chunk = arena->newest, *older; chunk; chunk = older) {
        older = chunk->older;
        sci_unmap(chunk, chunk->size_bytes);
    }
    *arena = (struct sci_arena){0};
}
