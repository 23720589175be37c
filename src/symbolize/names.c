/* A table in which a name takes the slot of any other with its hash. */
#include "symbolize/names.h"

#include "base/bytes.h"

#include <sancommon/symbolize.h>

enum { KNOWN_NAME_BITS = 13, MAX_KNOWN_NAME_BYTES = 8192 };

struct sci_known_name {
    const char *raw, *demangled;
};

/* Failing to remember a name is no trouble, so this goes straight to the store's memory. */
const char *sci_names_demangle(struct sci_names *names, struct sci_store *store, const char *raw)
{
    if (!raw || raw[0] != '_' || raw[1] != 'Z')
        return NULL;
    if (!names->slots)
        names->slots = sci_arena_take(&store->cache, sizeof *names->slots << KNOWN_NAME_BITS);
    if (!names->slots)
        return NULL;
    struct sci_known_name *slot = &names->slots[sci_hash_index((uintptr_t)raw, KNOWN_NAME_BITS)];
    if (slot->raw == raw)
        return slot->demangled;

    store->new_records.count = 0;
    char *text = sci_array_add(&store->new_records, 1, MAX_KNOWN_NAME_BYTES);
    size_t length = text ? sc_demangle(raw, text, MAX_KNOWN_NAME_BYTES) : 0;
    bool fits = length > 0 && length < MAX_KNOWN_NAME_BYTES;
    char *kept = fits ? sci_arena_take(&store->cache, length + 1) : NULL;
    *slot = (struct sci_known_name){raw, kept ? sci_copy(kept, text, length) : NULL};
    return slot->demangled;
}
