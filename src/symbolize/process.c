/* Names addresses in this process, in modules and in announced code, through one shared cache.
 *
 * No lookup depends on getting that cache. Its owner may be the code that a handler interrupted, or
 * a thread that is stopped, and that can last for a whole report. Lookups then use a spare cache,
 * which is emptied once the usual one is free again. With no spare left, a lookup makes a cache for
 * itself alone. */
#include "base/bytes.h"
#include "base/sort.h"
#include "jit/jit.h"
#include "process/hooks.h"
#include "process/lock.h"
#include "symbolize/binary.h"
#include "symbolize/symbolize.h"

/* ---- The shared caches ---- */

enum { SHARED_CACHE_COUNT = 3, CACHE_PATIENCE_MS = 100 };

/* The first is the usual one. */
static struct shared_cache {
    struct sci_lock lock;
    /* These are hints, so they are relaxed. */
    atomic_bool is_stuck; /* A wait for the lock has been given up since it was last taken. */
    atomic_bool is_filled;
    struct sci_cache cache;
} shared_caches[SHARED_CACHE_COUNT];

static bool read_hint(const atomic_bool *hint)
{
    return atomic_load_explicit(hint, memory_order_relaxed);
}

static void set_hint(atomic_bool *hint, bool value)
{
    atomic_store_explicit(hint, value, memory_order_relaxed);
}

/* Waits for as long as the owner gets on. Reading a large file takes seconds, and it would take as
 * long again in a spare cache. */
static bool lock_shared_cache(struct shared_cache *shared)
{
    enum sci_lock_result result;
    uint32_t patience_ms = read_hint(&shared->is_stuck) ? 0 : CACHE_PATIENCE_MS, progress;
    do {
        progress = atomic_load_explicit(&shared->cache.progress, memory_order_relaxed);
        result = sci_lock_acquire_within(&shared->lock, SCI_RANK_SYMBOLS, patience_ms);
    } while (result == SCI_LOCK_TIMED_OUT && patience_ms &&
             progress != atomic_load_explicit(&shared->cache.progress, memory_order_relaxed));
    /* A cache that a fork caught half changed cannot even be released. */
    if (result == SCI_LOCK_ORPHANED)
        shared->cache = (struct sci_cache){0};
    set_hint(&shared->is_stuck, result == SCI_LOCK_TIMED_OUT);
    return sci_lock_was_acquired(result);
}

static void empty_shared_cache(struct shared_cache *shared)
{
    if (!read_hint(&shared->is_filled) || !lock_shared_cache(shared))
        return;
    sci_cache_release(&shared->cache);
    set_hint(&shared->is_filled, false);
    sci_lock_release(&shared->lock, SCI_LOCK_TAKEN);
}

void sc_symbols_release(void)
{
    sci_places_keep_spares(false);
    for (size_t i = 0; i < SHARED_CACHE_COUNT; i++)
        empty_shared_cache(&shared_caches[i]);
}

/* Returns NULL if none can be had. */
static struct shared_cache *acquire_shared_cache(void)
{
    static const struct sci_process_hooks hooks = {.unload = sc_symbols_release};
    for (struct shared_cache *shared = shared_caches; shared < shared_caches + SHARED_CACHE_COUNT;
         shared++) {
        if (!lock_shared_cache(shared))
            continue;
        if (!read_hint(&shared->is_filled)) {
            sci_set_hooks(SCI_HOOKS_SYMBOLS, &hooks);
            sci_places_keep_spares(true);
            set_hint(&shared->is_filled, true);
        }
        return shared;
    }
    return NULL;
}

static void release_shared_cache(struct shared_cache *shared)
{
    sci_lock_release(&shared->lock, SCI_LOCK_TAKEN);
    for (size_t i = 1; i < SHARED_CACHE_COUNT && shared == shared_caches; i++)
        empty_shared_cache(&shared_caches[i]);
}

/* ---- Binaries ---- */

/* Where an address is: in a module, or else in an announced object. */
struct location {
    const struct sci_module *module;
    const struct sci_jit_names *announced;
    uint64_t offset;
};

/* Modules are never freed, and are aligned. */
static uint64_t binary_id_at(struct location location)
{
    return location.module ? (uintptr_t)location.module : location.announced->serial << 1 | 1;
}

static struct sci_binary binary_at(struct location location)
{
    const struct sci_module *module = location.module;
    struct sci_binary binary = {.id = binary_id_at(location), .module = module};
    if (!module) {
        binary.memory = location.announced->object;
        binary.memory_bytes = location.announced->object_bytes;
        return binary;
    }
    binary.path = module->path;
    binary.version = module->file;
    binary.build_id.size = module->build_id_bytes;
    sci_copy(binary.build_id.bytes, module->build_id, sizeof module->build_id);
    if (module->kind == SCI_MODULE_PROGRAM)
        binary.lasting_path = sci_os_program_file();
    /* A sandbox may hide the program's path. Its frames still have a module and an offset. */
    if (binary.lasting_path && !binary.path[0])
        binary.path = binary.lasting_path;
    if (module->kind == SCI_MODULE_VDSO) {
        binary.memory = (const void *)module->span.start;
        binary.memory_bytes = module->span.end - module->span.start;
    }
    return binary;
}

/* Fills in only the module, offset and build id. */
static sc_status describe_location(sc_place *place, struct location location)
{
    struct sci_binary binary = binary_at(location);
    return sci_place_fill(place, &(struct sci_answer){.module = binary.path,
                                                      .module_offset = location.offset,
                                                      .build_id = &binary.build_id});
}

/* `cache` may be NULL. */
static sc_status look_up_location(struct sci_cache *cache, sc_place *place,
                                  struct location location, unsigned how)
{
    struct sci_cache *own_cache = cache ? NULL : sci_map(sizeof *own_cache);
    if (!cache && !own_cache) {
        describe_location(place, location);
        return SC_NO_MEMORY;
    }
    struct sci_binary binary = binary_at(location);
    sc_status status =
        sci_binary_look_up(cache ? cache : own_cache, &binary, location.offset, how, place);
    if (own_cache)
        sci_cache_release(own_cache);
    sci_unmap(own_cache, sizeof *own_cache);
    return status;
}

/* ---- One address ---- */

static sc_status name_location(sc_place *place, struct location location, unsigned how)
{
    struct shared_cache *shared = acquire_shared_cache();
    if (!shared)
        return look_up_location(NULL, place, location, how);
    sc_status status;
    const sc_place *cached =
        sci_binary_recall(&shared->cache, binary_id_at(location), location.offset, how, &status);
    if (!sci_place_assign(place, cached))
        status = look_up_location(&shared->cache, place, location, how);
    release_shared_cache(shared);
    return status;
}

static sc_status name_announced_code(sc_place *place, uintptr_t address, unsigned how,
                                     const struct sci_jit_names *names)
{
    /* No tool could name this frame later, so SC_MODULE_ONLY leaves nothing to say. */
    if (how & SC_MODULE_ONLY)
        return sci_place_fill(place, &(struct sci_answer){0});
    if (names->object)
        return name_location(place, (struct location){.announced = names, .offset = address}, how);
    struct sci_source_frame frame = {.function = names->function,
                                     .path = {names->file},
                                     .line = names->line,
                                     .column = names->column};
    struct sci_answer answer = {.frames = &frame,
                                .frame_count = 1,
                                .symbol_offset = address - names->span.start,
                                .symbol_size = names->span.end - names->span.start};
    return sci_place_fill(place, &answer);
}

sc_status sc_symbolize(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    if (!place)
        return SC_INVALID_ARGUMENT;
    if (how & SC_RETURN_ADDRESS)
        address--;
    bool is_code = !(how & SC_DATA_ADDRESS);
    struct sci_jit_names names;
    struct sci_jit_range *pin = is_code ? sci_jit_pin_names(address, generation, &names) : NULL;
    if (pin) {
        sc_status status = name_announced_code(place, address, how, &names);
        sci_jit_unpin(pin);
        return status;
    }

    const struct sci_module *module;
    sc_status found = sci_module_find(address, generation, &module);
    bool may_have_been_announced = is_code &&
                                   !(found == SC_OK && sci_span_holds(module->code, address)) &&
                                   sci_jit_may_have_dropped(address, generation);
    if (found == SC_TRUNCATED || may_have_been_announced)
        return sci_place_fill(place, &(struct sci_answer){.unloaded = true});
    if (found != SC_OK) {
        sci_place_fill(place, &(struct sci_answer){0});
        return found;
    }
    struct location location = {.module = module, .offset = address - module->bias};
    return how & SC_MODULE_ONLY ? describe_location(place, location)
                                : name_location(place, location, how);
}

/* ---- Many addresses ---- */

static struct location location_of_lookup(const struct sci_lookup *lookup)
{
    return (struct location){.module = lookup->module,
                             .offset = lookup->address - lookup->module->bias};
}

/* Sets `module` and `file_position`. Returns false if there is nothing to work out, or nowhere to
 * keep it. */
static bool prepare_lookup(struct sci_lookup *lookup)
{
    if (sci_module_find(lookup->address, lookup->generation, &lookup->module) != SC_OK)
        return false;
    struct shared_cache *shared = acquire_shared_cache();
    if (!shared)
        return false;
    struct location location = location_of_lookup(lookup);
    bool is_new = !sci_binary_has_answer(&shared->cache, binary_id_at(location), location.offset);
    if (is_new) {
        struct sci_binary binary = binary_at(location);
        lookup->file_position = sci_binary_file_position(&shared->cache, &binary, location.offset);
    }
    release_shared_cache(shared);
    return is_new;
}

/* Two addresses with one key only cost the second its place in the order. */
static bool is_first_sight_of(struct sci_hash_table *seen, const struct sci_lookup *lookup)
{
    uint64_t *count =
        sci_hash_table_add(seen, lookup->address ^ lookup->generation * SCI_GOLDEN_RATIO);
    return count && (*count)++ == 0;
}

static bool lookup_precedes(const void *left, const void *right)
{
    const struct sci_lookup *a = left, *b = right;
    if (a->module != b->module)
        return (uintptr_t)a->module < (uintptr_t)b->module;
    if (a->file_position != b->file_position)
        return a->file_position < b->file_position;
    return a->address < b->address;
}

void sci_symbolize_together(struct sci_lookup *lookups, size_t count)
{
    struct sci_hash_table seen = {0};
    size_t new_count = 0;
    for (size_t i = 0; i < count; i++) {
        if (is_first_sight_of(&seen, &lookups[i]) && prepare_lookup(&lookups[i]))
            lookups[new_count++] = lookups[i];
    }
    sci_hash_table_release(&seen);
    sci_sort(lookups, new_count, sizeof *lookups, lookup_precedes);

    sc_place place = {0};
    for (size_t i = 0; i < new_count; i++)
        name_location(&place, location_of_lookup(&lookups[i]), SC_EXACT_PC);
    sc_place_release(&place);
}

/* ---- The cached answers of a stack ---- */

static bool may_be_announced(const struct sci_lookup *lookup)
{
    struct sci_jit_names names;
    struct sci_jit_range *pin = sci_jit_pin_names(lookup->address, lookup->generation, &names);
    if (pin)
        sci_jit_unpin(pin);
    return pin || sci_jit_was_replaced(lookup->address);
}

/* Leaves out announced code. A frame is mostly in the same module as the one before. */
static void find_modules(struct sci_lookup *lookups, size_t count)
{
    const struct sci_module *module = NULL;
    struct sci_span code = {0};
    for (struct sci_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        uintptr_t address = lookup->address;
        if (!sci_span_holds(code, address)) {
            sci_module_find(address, lookup->generation, &module);
            code = module ? sci_module_unshared_code(module, address) : (struct sci_span){0};
        }
        lookup->is_unshared = sci_span_holds(code, address);
        lookup->module = may_be_announced(lookup) ? NULL : module;
    }
}

/* Points the lookups into the cache. Returns false if an answer is missing. */
static bool recall_answers(struct sci_cache *cache, struct sci_lookup *lookups, size_t count)
{
    for (struct sci_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        lookup->place = NULL;
        if (!lookup->module)
            continue;
        struct location location = location_of_lookup(lookup);
        sc_status status;
        const sc_place *cached =
            sci_binary_recall(cache, binary_id_at(location), location.offset, SC_EXACT_PC, &status);
        if (!cached)
            return false;
        if (status == SC_OK && lookup->is_unshared)
            lookup->place = cached;
    }
    return true;
}

static void copy_answers(struct sci_lookup *lookups, size_t count, char *room, size_t room_bytes)
{
    for (struct sci_lookup *lookup = lookups; lookup < lookups + count; lookup++) {
        const sc_place *cached = lookup->place;
        lookup->place = NULL;
        size_t size_bytes =
            cached ? sci_align_up(sizeof *cached + cached->storage_bytes, _Alignof(sc_place)) : 0;
        if (!cached || size_bytes > room_bytes)
            continue;
        sc_place *copy = (void *)room;
        copy->storage = copy + 1;
        copy->storage_bytes = cached->storage_bytes;
        sci_place_copy(copy, cached, cached->storage_bytes);
        lookup->place = copy;
        room += size_bytes;
        room_bytes -= size_bytes;
    }
}

bool sci_recall_together(struct sci_lookup *lookups, size_t count, void *room, size_t room_bytes)
{
    find_modules(lookups, count);
    struct shared_cache *shared = acquire_shared_cache();
    if (!shared)
        return false;
    bool are_known = recall_answers(&shared->cache, lookups, count);
    if (are_known)
        copy_answers(lookups, count, room, room_bytes);
    release_shared_cache(shared);
    return are_known;
}
