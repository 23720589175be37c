/* Maps the unwinder's cache, and adds to it. */
#include "unwind/cache.h"

#include "base/assert.h"
#include "base/memory.h"
#include "process/hooks.h"

void *_Atomic sci_mapped_unwind_cache;

static void unmap_unwind_cache(void)
{
    sci_unmap(atomic_exchange(&sci_mapped_unwind_cache, NULL), sizeof(struct sci_unwind_cache));
}

struct sci_unwind_cache *sci_map_unwind_cache(void)
{
    static const struct sci_process_hooks hooks = {.unload = unmap_unwind_cache};
    sci_set_hooks(SCI_HOOKS_UNWIND, &hooks);
    return sci_map_once(&sci_mapped_unwind_cache, sizeof(struct sci_unwind_cache));
}

void sci_learn(enum sci_cache_topic topic, uint64_t key, uint32_t value)
{
    SCI_ASSERT(value != 0 && value >> SCI_CACHE_VALUE_BITS == 0);
    struct sci_unwind_cache *cache = sci_unwind_cache();
    if (!cache || key >> SCI_CACHE_KEY_BITS != 0)
        return;
    _Atomic uint64_t *set = sci_cache_set(cache, key);
    uint64_t older = atomic_load_explicit(&set[0], memory_order_relaxed);
    atomic_store_explicit(&set[1], older, memory_order_relaxed);
    atomic_store_explicit(&set[0], sci_cache_entry(topic, key, value), memory_order_relaxed);
}
