/* Names addresses in this process, through a cache of one binary for each module.
 *
 * No lookup depends on getting the cache's lock. Its owner may be the interrupted code, or a thread
 * that is stopped or whose handler waits for us. The lookup then reads a binary of its own. */
#include "base/bytes.h"
#include "base/lock.h"
#include "symbolize/announced.h"
#include "symbolize/binary.h"

enum { CACHED_BINARY_COUNT = 64, BINARY_CACHE_PATIENCE_MS = 100 };

struct cached_binary {
    const struct sci_module *module;
    struct sci_binary *binary;
};

static struct {
    struct sci_lock lock;
    size_t count;
    struct cached_binary entries[CACHED_BINARY_COUNT]; /* The most recently used is first. */
} binary_cache;

static bool lock_binary_cache(enum sci_lock_result *result)
{
    *result = sci_lock_acquire_within(&binary_cache.lock, BINARY_CACHE_PATIENCE_MS);
    /* Binaries that a fork caught half changed cannot even be released. */
    if (*result == SCI_LOCK_ORPHANED)
        binary_cache.count = 0;
    return *result != SCI_LOCK_REENTERED && *result != SCI_LOCK_TIMED_OUT;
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

static void drop_oldest_binary(void)
{
    sci_binary_destroy(binary_cache.entries[--binary_cache.count].binary);
}

static struct sci_binary *use_cached_binary(const struct sci_module *module)
{
    size_t index = 0;
    while (index < binary_cache.count && binary_cache.entries[index].module != module)
        index++;
    struct sci_binary *binary = index < binary_cache.count ? binary_cache.entries[index].binary
                                                           : create_module_binary(module);
    if (!binary)
        return NULL;
    if (index == CACHED_BINARY_COUNT) {
        drop_oldest_binary();
        index--;
    }
    binary_cache.count += index == binary_cache.count;
    sci_move(&binary_cache.entries[1], &binary_cache.entries[0],
             index * sizeof(struct cached_binary));
    binary_cache.entries[0] = (struct cached_binary){module, binary};
    return binary;
}

/* More recent binaries have the first claim on the room. */
static void shrink_binary_cache(size_t room_bytes)
{
    for (size_t i = 0; i < binary_cache.count; i++) {
        struct sci_binary *binary = binary_cache.entries[i].binary;
        sci_binary_shrink(binary, room_bytes);
        size_t used_bytes = sci_binary_mapped_bytes(binary);
        if (used_bytes <= room_bytes)
            room_bytes -= used_bytes;
        else
            while (binary_cache.count > i)
                drop_oldest_binary();
    }
}

static sc_status name_in_module(sc_place *place, const struct sci_module *module,
                                struct sci_answer *answer, unsigned how)
{
    enum sci_lock_result lock;
    bool has_cache = lock_binary_cache(&lock);
    struct sci_binary *binary =
        has_cache ? use_cached_binary(module) : create_module_binary(module);
    sc_status status = SC_NO_MEMORY;
    if (binary)
        status = sci_binary_name(binary, place, answer, how);
    else
        sci_place_fill(place, answer);
    if (has_cache)
        shrink_binary_cache(sci_symbols_limit());
    else
        sci_binary_destroy(binary);
    sci_lock_release(&binary_cache.lock, lock);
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
    enum sci_lock_result lock;
    if (lock_binary_cache(&lock))
        shrink_binary_cache(0);
    sci_lock_release(&binary_cache.lock, lock);
}
