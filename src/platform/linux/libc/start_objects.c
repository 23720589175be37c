/* Tells the objects that were loaded at start, which are never unloaded, from later ones.
 *
 * They come first in the loader's list: all up to the loader's own entry, then each that an earlier
 * one needs. The entry after them may be freed meanwhile, so a candidate is read with checks. */
#include "platform/cpu.h"
#include "platform/linux/libc/link_map.h"

#include <stdatomic.h>

enum { OBJECT_NAME_BYTES = 256, OBJECT_NAME_PIECE_BYTES = 32 };

/* As sci_base_name, which this layer cannot call. */
static const char *last_path_part(const char *path)
{
    const char *part = path;
    while (*path)
        if (*path++ == '/')
            part = path;
    return part;
}

/* Calls no libc function, which the embedding runtime may interpose. */
static bool path_ends_in(const char *path, const char *name)
{
    for (const char *part = last_path_part(path); *part == *name; part++)
        if (!*name++)
            return true;
    return false;
}

/* True if one of the object's DT_NEEDED or DT_SONAME entries, as `tag` says, is `name`. */
static bool object_lists_name(const struct link_map *object, intptr_t tag, const char *name)
{
    const char *strings = sci_dynamic_table(object, DT_STRTAB);
    for (const ElfW(Dyn) *entry = object->l_ld; strings && entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == tag && path_ends_in(strings + entry->d_un.d_val, name))
            return true;
    return false;
}

/* Reads aligned pieces, so that none runs from the name's last page into the next. */
static bool copy_object_name(const struct link_map *object, char name[OBJECT_NAME_BYTES])
{
    uintptr_t address = 0;
    if (!sci_os_read_memory((uintptr_t)&object->l_name, &address, sizeof address))
        return false;
    for (size_t i = 0, copied = 0; i <= OBJECT_NAME_BYTES - OBJECT_NAME_PIECE_BYTES; i++) {
        if (i == copied) {
            copied += OBJECT_NAME_PIECE_BYTES - (address + i) % OBJECT_NAME_PIECE_BYTES;
            if (!sci_os_read_memory(address + i, name + i, copied - i))
                return false;
        }
        if (name[i] == 0)
            return true;
    }
    return false;
}

/* True if an object from `first` to `last` needs the candidate, and none of them meets the need. */
static bool is_needed_at_start(const struct link_map *candidate, const struct link_map *first,
                               const struct link_map *last)
{
    char path[OBJECT_NAME_BYTES] = {0};
    if (!candidate || !copy_object_name(candidate, path))
        return false;
    const char *name = last_path_part(path);
    bool needed = false;
    for (const struct link_map *object = first;; object = object->l_next) {
        if (path_ends_in(object->l_name, name) || object_lists_name(object, DT_SONAME, name))
            return false;
        needed = needed || object_lists_name(object, DT_NEEDED, name);
        if (object == last)
            return needed;
    }
}

static const struct link_map *find_last_start_object(const struct r_debug *loader)
{
    const struct link_map *last = loader->r_map;
    while (last && last->l_addr != loader->r_ldbase)
        last = last->l_next;
    if (!last)
        return loader->r_map;
    for (;;) {
        const struct link_map *next = (const struct link_map *)sci_peek((uintptr_t)&last->l_next);
        if (!is_needed_at_start(next, loader->r_map, last))
            return last;
        last = next;
    }
}

const struct link_map *sci_last_start_object(const struct r_debug *loader)
{
    /* Relaxed: every thread would find the same entry, which is older than all threads. */
    static _Atomic(const struct link_map *) known_last;
    const struct link_map *last = atomic_load_explicit(&known_last, memory_order_relaxed);
    if (!last) {
        last = find_last_start_object(loader);
        atomic_store_explicit(&known_last, last, memory_order_relaxed);
    }
    return last;
}

bool sci_os_was_loaded_at_start(uintptr_t dynamic_section)
{
    const struct r_debug *loader = sci_loader_debug_record();
    if (!loader)
        return false;
    const struct link_map *object = loader->r_map, *last = sci_last_start_object(loader);
    while (object != last && (uintptr_t)object->l_ld != dynamic_section)
        object = object->l_next;
    return (uintptr_t)object->l_ld == dynamic_section;
}
