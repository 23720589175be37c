/* A lock-free allocator for records that are never freed. */
#include "base/memory.h"
#include "modules/records.h"

enum { RECORD_CHUNK_BYTES = 32 << 10 };

struct record_chunk {
    _Atomic size_t used_bytes;
    size_t earlier_bytes; /* The size of all earlier chunks. */
    _Alignas(uint64_t) unsigned char bytes[RECORD_CHUNK_BYTES - 2 * sizeof(uint64_t)];
};

void *sci_take_record_memory(size_t size_bytes, size_t limit_bytes)
{
    static _Atomic(struct record_chunk *) newest;
    size_bytes = sci_align_up(size_bytes, sizeof(uint64_t));
    for (struct record_chunk *chunk = atomic_load(&newest);;) {
        size_t taken_bytes = chunk ? chunk->earlier_bytes + sizeof *chunk : 0;
        if (taken_bytes > limit_bytes)
            return NULL;
        if (chunk) {
            size_t offset = atomic_fetch_add(&chunk->used_bytes, size_bytes);
            if (offset + size_bytes <= sizeof chunk->bytes)
                return chunk->bytes + offset;
        }
        struct record_chunk *fresh = taken_bytes < limit_bytes ? sci_map(sizeof *fresh) : NULL;
        if (!fresh)
            return NULL;
        fresh->earlier_bytes = taken_bytes;
        if (atomic_compare_exchange_strong(&newest, &chunk, fresh))
            chunk = fresh;
        else
            sci_unmap(fresh, sizeof *fresh);
    }
}
