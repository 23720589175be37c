/* Names addresses in this process, through a cache of one binary for each module.
 *
 * No lookup depends on getting the cache's lock. Its owner may be the interrupted code, or a thread
 * that is stopped or whose handler waits for us. That can last for a whole report, so lookups then
 * use a spare cache. One that can get neither reads a binary of its own. */
#include "base/bytes.h"
#include "process/lock.h"
#include "symbolize/announced.h"
#include "symbolize/binary.h"

enum { CACHED_BINARY_COUNT = 64, BINARY_CACHE_PATIENCE_MS = 100 };

struct cached_binary {
    const struct sci_module *module;
    struct sci_binary *binary;
};

static struct binary_cache {
    struct sci_lock lock;
    /* Hints, which order nothing. */
    atomic_bool is_stuck; /* A wait for the lock has timed out since it was last taken. */
    atomic_bool is_filled;
    size_t count;
    struct cached_binary entries[CACHED_BINARY_COUNT]; /* The most recently used is first. */
} usual_binaries, spare_binaries;

/* Returns `cache`, or NULL if it cannot be had. */
static struct binary_cache *lock_binary_cache(struct binary_cache *cache)
{
    enum sci_lock_result result =
        sci_lock_acquire_within(&cache->lock, cache->is_stuck ? 0 : BINARY_CACHE_PATIENCE_MS);
    /* Binaries that a fork caught half changed cannot even be released. */
    if (result == SCI_LOCK_ORPHANED)
        cache->count = 0;
    atomic_store_explicit(&cache->is_stuck, result == SCI_LOCK_TIMED_OUT, memory_order_relaxed);
    return result == SCI_LOCK_REENTERED || result == SCI_LOCK_TIMED_OUT ? NULL : cache;
}

static struct sci_binary *create_module_binary(const struct sci_module *module)
{
    struct sci_binary_spec spec = {
        .build_id = sci_build_id_from(module->build_id, module->build_id_bytes),
        .version = module->file,
    };
    if (module->kind == SCI_MODULE_VDSO) {
        spec.memory = (const void *)module->span.start;
        spec.memory_bytes = module->span.end - module->span.start;
    } else {
        spec.paths[0] = module->kind == SCI_MODULE_PROGRAM ? sci_os_program_file() : NULL;
        spec.paths[1] = module->path;
    }
    return sci_binary_create(&spec);
}

static void drop_oldest_binary(struct binary_cache *cache)
{
    sci_binary_destroy(cache->entries[--cache->count].binary);
}

static struct sci_binary *use_cached_binary(struct binary_cache *cache,
                                            const struct sci_module *module)
{
    size_t index = 0;
    while (index < cache->count && cache->entries[index].module != module)
        index++;
    struct sci_binary *binary =
        index < cache->count ? cache->entries[index].binary : create_module_binary(module);
    if (!binary)
        return NULL;
    if (index == CACHED_BINARY_COUNT) {
        drop_oldest_binary(cache);
        index--;
    }
    cache->count += index == cache->count;
    sci_move(&cache->entries[1], &cache->entries[0], index * sizeof(struct cached_binary));
    cache->entries[0] = (struct cached_binary){module, binary};
    return binary;
}

/* Shrinks the cache first. More recent binaries have the first claim on the room. */
static void unlock_binary_cache(struct binary_cache *cache, size_t room_bytes)
{
    for (size_t i = 0; i < cache->count; i++) {
        struct sci_binary *binary = cache->entries[i].binary;
        sci_binary_shrink(binary, room_bytes);
        size_t used_bytes = sci_binary_mapped_bytes(binary);
        if (used_bytes <= room_bytes)
            room_bytes -= used_bytes;
        else
            while (cache->count > i)
                drop_oldest_binary(cache);
    }
    atomic_store_explicit(&cache->is_filled, cache->count > 0, memory_order_relaxed);
    sci_lock_release(&cache->lock, SCI_LOCK_TAKEN);
}

static void empty_binary_cache(struct binary_cache *cache)
{
    if (cache->is_filled && lock_binary_cache(cache))
        unlock_binary_cache(cache, 0);
}

static sc_status name_in_module(sc_place *place, const struct sci_module *module,
                                struct sci_answer *answer, unsigned how)
{
    struct binary_cache *cache = lock_binary_cache(&usual_binaries);
    if (!cache)
        cache = lock_binary_cache(&spare_binaries);
    struct sci_binary *binary =
        cache ? use_cached_binary(cache, module) : create_module_binary(module);
    sc_status status = SC_NO_MEMORY;
    if (binary)
        status = sci_binary_name(binary, place, answer, how);
    else
        sci_place_fill(place, answer);
    if (cache)
        unlock_binary_cache(cache, sci_symbols_limit());
    else
        sci_binary_destroy(binary);
    if (cache == &usual_binaries)
        empty_binary_cache(&spare_binaries);
    return status;
}

sc_status sc_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    if (!place)
        return SC_INVALID_ARGUMENT;
    if (how & SC_RETURN_ADDRESS)
        address--;
    sc_status status = SC_OK;
    if (!(how & SC_DATA_ADDRESS) &&
        sci_symbolize_announced(place, address, how, generation, &status))
        return status;

    const struct sci_module *module;
    status = sci_module_find(address, generation, &module);
    struct sci_answer answer = {.unloaded = status == SC_TRUNCATED};
    if (status != SC_OK) {
        sci_place_fill(place, &answer);
        return answer.unloaded ? SC_OK : status;
    }
    answer.module = module->path;
    answer.module_offset = address - module->bias;
    answer.build_id = sci_build_id_from(module->build_id, module->build_id_bytes);
    if (how & SC_MODULE_ONLY)
        return sci_place_fill(place, &answer);
    return name_in_module(place, module, &answer, how);
}

void sc_symbols_release(void)
{
    empty_binary_cache(&usual_binaries);
    empty_binary_cache(&spare_binaries);
}
