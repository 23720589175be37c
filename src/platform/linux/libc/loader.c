/* Asks the dynamic loader which images are loaded, and whether that has changed, without its lock.
 *
 * Nothing public reveals an unload: the next image may get the same list entry, addresses and name.
 * dl_iterate_phdr reports glibc's counts of loads and unloads, but it takes a lock, which a signal
 * handler or a forked child may never get. So the counts are read where glibc keeps them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/link_map.h"

#include <pthread.h>

/* The loader changes its data under a lock that is not taken here, which a race detector would
 * report. Each such read is checked afterwards, or is right with either value. */
#define READS_LOADER_DATA __attribute__((no_sanitize("thread")))
#define LOADER_FIELD(field) (*(const volatile __typeof__(field) *)&(field))

/* ---- Counting changes ---- */

#ifdef __GLIBC__

/* The start of glibc's struct link_namespaces. dlmopen adds namespaces. */
struct glibc_namespace {
    const struct link_map *loaded;
    unsigned loaded_count;
};

/* Where the counts are. It never changes once `load_count` is set. */
static struct {
    uintptr_t namespaces;
    size_t namespace_bytes;
    const size_t *namespace_count;
    const pthread_mutex_t *list_lock; /* Held while the lists and counts change. */
    const struct r_debug *loader;     /* Or NULL. */
    _Atomic(const uint64_t *) load_count;
} glibc_counts;

/* These exist only in a static program. */
#define STATIC_GLIBC_SYMBOL(name) __asm__(name) __attribute__((weak, visibility("hidden")))
extern const struct glibc_namespace sci_static_namespace STATIC_GLIBC_SYMBOL("_dl_ns");
extern const size_t sci_static_namespace_count STATIC_GLIBC_SYMBOL("_dl_nns");
extern const pthread_mutex_t sci_static_list_lock STATIC_GLIBC_SYMBOL("_dl_load_write_lock");
extern const uint64_t sci_static_load_count STATIC_GLIBC_SYMBOL("_dl_load_adds");

/* _rtld_global is private, so its layout is recognized rather than assumed. From glibc 2.17 on, it
 * starts with 16 namespaces, the number in use, two or three recursive mutexes, of which the second
 * guards the lists, and the count of loads. */
READS_LOADER_DATA static const uint64_t *search_rtld_global(void)
{
    enum { NAMESPACES = 16, MOST_LOCKS = 3 };
    const size_t tail_bytes = sizeof(size_t) + (MOST_LOCKS + 1) * sizeof(pthread_mutex_t);
    size_t size_bytes = 0;
    uintptr_t start = sci_start_symbol("_rtld_global", &size_bytes);
    if (!start || ((const struct glibc_namespace *)start)->loaded != glibc_counts.loader->r_map)
        return NULL;
    for (size_t each = sizeof(void *); NAMESPACES * each + tail_bytes <= size_bytes;
         each += sizeof(void *)) {
        const size_t *in_use = (const size_t *)(start + NAMESPACES * each);
        const pthread_mutex_t *locks = (const pthread_mutex_t *)(in_use + 1);
        size_t lock_count = 0;
        while (lock_count < MOST_LOCKS &&
               locks[lock_count].__data.__kind == PTHREAD_MUTEX_RECURSIVE)
            lock_count++;
        if (*in_use >= 1 && *in_use <= NAMESPACES && lock_count >= 2) {
            glibc_counts.namespaces = start;
            glibc_counts.namespace_bytes = each;
            glibc_counts.namespace_count = in_use;
            glibc_counts.list_lock = &locks[1];
            return (const uint64_t *)&locks[lock_count];
        }
    }
    return NULL;
}

/* Runs once, inside dl_iterate_phdr. What was found is used only if it agrees with that: the lock
 * is held, and the count is the one reported. */
READS_LOADER_DATA static int confirm_glibc_counts(struct dl_phdr_info *info, size_t size,
                                                  void *unused)
{
    (void)size, (void)unused;
    const uint64_t *load_count = &sci_static_load_count;
    if (load_count && &sci_static_namespace && &sci_static_namespace_count) {
        glibc_counts.namespaces = (uintptr_t)&sci_static_namespace;
        glibc_counts.namespace_count = &sci_static_namespace_count;
        glibc_counts.list_lock = &sci_static_list_lock;
    } else {
        glibc_counts.loader = sci_loader_debug_record();
        load_count = search_rtld_global();
    }
    if (load_count && *load_count == info->dlpi_adds && glibc_counts.list_lock &&
        glibc_counts.list_lock->__data.__count > 0)
        atomic_store(&glibc_counts.load_count, load_count);
    return 1;
}

/* Until this has run, the loader cannot say, and modules are checked the slow way. */
__attribute__((constructor(101))) static void find_glibc_counts(void)
{
    dl_iterate_phdr(confirm_glibc_counts, NULL);
}

static const struct glibc_namespace *glibc_namespace_at(size_t index)
{
    return (const void *)(glibc_counts.namespaces + index * glibc_counts.namespace_bytes);
}

/* Returns the number of loads so far in the high half, and of loaded objects in the low one. */
READS_LOADER_DATA static inline uint64_t read_glibc_counts(const uint64_t *load_count)
{
    uint32_t loaded_count = 0;
    for (size_t i = LOADER_FIELD(*glibc_counts.namespace_count); i-- > 0;)
        loaded_count += LOADER_FIELD(glibc_namespace_at(i)->loaded_count);
    return LOADER_FIELD(*load_count) << 32 | loaded_count;
}

/* dlopen raises the two numbers one after the other, and in between they hide an unload. */
READS_LOADER_DATA static bool glibc_counts_are_settled(const uint64_t *load_count, uint64_t counts)
{
    /* Acquire: the fences keep our three reads in order. Their partner is glibc's own lock. */
    atomic_thread_fence(memory_order_acquire);
    bool is_locked = LOADER_FIELD(glibc_counts.list_lock->__data.__count) > 0;
    atomic_thread_fence(memory_order_acquire);
    return !is_locked && read_glibc_counts(load_count) == counts;
}

READS_LOADER_DATA struct sci_loader_version sci_os_loader_version(void)
{
    static _Atomic uint64_t settled_counts; /* Relaxed: it guards no other data. */
    const uint64_t *load_count = atomic_load(&glibc_counts.load_count);
    /* dlclose unmaps an image before it counts it. Asked first, so that an unload that has ended by
     * now is in the counts below. Acquire: pairs with the loader's lock. */
    if (!load_count || (glibc_counts.loader && __atomic_load_n(&glibc_counts.loader->r_state,
                                                               __ATOMIC_ACQUIRE) == RT_DELETE))
        return (struct sci_loader_version){0};
    uint64_t counts = read_glibc_counts(load_count);
    if (counts != atomic_load_explicit(&settled_counts, memory_order_relaxed)) {
        if (!glibc_counts_are_settled(load_count, counts))
            return (struct sci_loader_version){0};
        atomic_store_explicit(&settled_counts, counts, memory_order_relaxed);
    }
    /* The loads less the objects that are left. 1 is added because 0 means "cannot say". */
    uint32_t unload_count = (uint32_t)(counts >> 32) - (uint32_t)counts;
    return (struct sci_loader_version){.changes = counts, .unloads = unload_count + UINT64_C(1)};
}

READS_LOADER_DATA static const struct link_map *first_in_namespace(size_t index, bool *is_last)
{
    if (!atomic_load(&glibc_counts.load_count)) {
        const struct r_debug *loader = sci_loader_debug_record();
        *is_last = true;
        return loader ? loader->r_map : NULL;
    }
    *is_last = index + 1 >= LOADER_FIELD(*glibc_counts.namespace_count);
    return LOADER_FIELD(glibc_namespace_at(index)->loaded);
}

static const struct link_map *last_fixed_object(const struct r_debug *loader)
{
    return sci_last_start_object(loader);
}

#else

/* musl unloads nothing but what a failing dlopen has just added, so the end of its list serves as
 * both numbers. An entry that is listed while no dlopen is under way is there for good. */
READS_LOADER_DATA struct sci_loader_version sci_os_loader_version(void)
{
    static _Atomic(const struct link_map *) known_last;
    const struct link_map *last = atomic_load(&known_last), *next;
    if (!last) {
        const struct r_debug *loader = sci_loader_debug_record();
        if (!loader)
            return (struct sci_loader_version){1, 1}; /* A static program loads nothing. */
        atomic_store(&known_last, last = loader->r_map);
    }
    /* Acquire: keeps the three reads in order. Their partner is the lock that dlopen holds. */
    while ((next = __atomic_load_n(&last->l_next, __ATOMIC_ACQUIRE))) {
        if (__atomic_load_n(&sci_loader_debug_record()->r_state, __ATOMIC_ACQUIRE) !=
                RT_CONSISTENT ||
            LOADER_FIELD(last->l_next) != next)
            return (struct sci_loader_version){0};
        atomic_store(&known_last, last = next);
    }
    return (struct sci_loader_version){(uintptr_t)last, (uintptr_t)last};
}

static const struct link_map *first_in_namespace(size_t index, bool *is_last)
{
    const struct r_debug *loader = sci_loader_debug_record();
    *is_last = index == 0;
    return loader ? loader->r_map : NULL;
}

static const struct link_map *last_fixed_object(const struct r_debug *loader)
{
    uintptr_t last = (uintptr_t)sci_os_loader_version().changes;
    return last ? (const struct link_map *)last : sci_last_start_object(loader);
}

#endif

/* ---- Finding images ---- */

/* The program headers follow the ELF header, unless a tool such as patchelf has moved them. */
uintptr_t sci_os_program_image(void)
{
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)sci_auxiliary_value(AT_PHDR);
    size_t count = headers && headers[0].p_type == PT_PHDR ? sci_auxiliary_value(AT_PHNUM) : 0;
    for (size_t i = 1; i < count; i++)
        if (headers[i].p_type == PT_LOAD)
            return (uintptr_t)headers - headers[0].p_vaddr + headers[i].p_vaddr -
                   headers[i].p_offset;
    return (uintptr_t)headers & -(uintptr_t)SCI_PAGE_BYTES;
}

uintptr_t sci_os_vdso_image(void)
{
    return sci_auxiliary_value(AT_SYSINFO_EHDR);
}

const char *sci_os_program_name(void)
{
    /* If the loader was run by name, the kernel knows of no other program. */
    const struct r_debug *loader = sci_loader_debug_record();
    bool names_the_loader = loader && loader->r_ldbase != sci_auxiliary_value(AT_BASE);
    const char *name = (const char *)sci_auxiliary_value(AT_EXECFN);
    return name && !names_the_loader ? name : "";
}

/* glibc's struct dl_find_object, from 2.35, with room to spare. */
struct found_object {
    uint64_t flags;
    uintptr_t map_start, map_end;
    const struct link_map *object;
    uint64_t rest[12];
};
typedef int object_finder(uintptr_t address, struct found_object *found);

/* It is looked up by name, since a reference would tie the caller's binary to glibc 2.35. */
static object_finder *find_object_finder(void)
{
    enum { NOT_LOOKED_UP = 1 };
    static _Atomic uintptr_t known = NOT_LOOKED_UP; /* Relaxed: every thread finds the same. */
    uintptr_t address = atomic_load_explicit(&known, memory_order_relaxed);
    if (address == NOT_LOOKED_UP) {
        address = sci_start_symbol("_dl_find_object", &(size_t){0});
        atomic_store_explicit(&known, address, memory_order_relaxed);
    }
    return (object_finder *)address;
}

enum sci_loader_answer sci_os_ask_loader(uintptr_t address, struct sci_image *image)
{
    object_finder *find_object = find_object_finder();
    struct found_object found;
    if (!find_object)
        return SCI_LOADER_CANNOT_SAY;
    if (find_object(address, &found) != 0)
        return SCI_LOADER_HAS_NONE;
    /* For an image that the kernel mapped with gaps, this may be the start of only one segment. */
    *image = (struct sci_image){.header = found.map_start,
                                .name_slot = found.object ? (uintptr_t)&found.object->l_name : 0};
    return SCI_LOADER_HAS_IMAGE;
}

/* A position in the list of one namespace. */
struct list_position {
    const struct link_map *next, *previous;
    const struct link_map *last_fixed; /* Entries after it may be freed at any moment. Or NULL. */
    uintptr_t left_out;                /* The l_addr of an image that was visited already, or 0. */
    bool is_broken;
};

enum { IMAGE_BATCH_COUNT = 16 };

/* Reads some entries, and returns how many images they gave. The visitor runs between batches, so
 * that it finds no descriptor taken. */
READS_LOADER_DATA static size_t read_image_batch(struct list_position *at,
                                                 struct sci_image batch[IMAGE_BATCH_COUNT])
{
    struct sci_memory_run run = {0};
    size_t count = 0;
    while (at->next && count < IMAGE_BATCH_COUNT) {
        const struct link_map *object = at->next;
        struct link_map entry = {0};
        if (at->last_fixed)
            entry = LOADER_FIELD(*object);
        else if (!sci_os_read_memory_in_run(&run, (uintptr_t)object, &entry, sizeof entry) ||
                 entry.l_prev != at->previous)
            at->is_broken = true;
        if (object == at->last_fixed)
            at->last_fixed = NULL;
        at->previous = object;
        at->next = at->is_broken ? NULL : entry.l_next;
        if (!at->is_broken && entry.l_ld && (!at->left_out || entry.l_addr != at->left_out))
            batch[count++] =
                (struct sci_image){entry.l_addr, (uintptr_t)entry.l_ld, (uintptr_t)&object->l_name};
    }
    sci_os_end_memory_run(&run);
    return count;
}

/* Returns false if the visitor stops, or if the list changes too much to be followed. */
READS_LOADER_DATA static bool list_namespace(const struct link_map *first, bool is_main,
                                             sci_image_visitor *visit, void *context)
{
    /* The main namespace starts with the program and has the vdso. The others list the loader
     * again. */
    const struct r_debug *loader = sci_loader_debug_record();
    struct list_position at = {.next = first, .left_out = loader ? loader->r_ldbase : 0};
    if (is_main && first) {
        const struct link_map *last_fixed = loader ? last_fixed_object(loader) : first;
        at = (struct list_position){.next = LOADER_FIELD(first->l_next),
                                    .previous = first,
                                    .last_fixed = last_fixed == first ? NULL : last_fixed,
                                    .left_out = sci_os_vdso_image()};
    }
    while (at.next) {
        struct sci_image batch[IMAGE_BATCH_COUNT];
        for (size_t i = 0, count = read_image_batch(&at, batch); i < count; i++)
            if (!visit(&batch[i], context))
                return false;
    }
    return !at.is_broken;
}

bool sci_os_list_images(sci_image_visitor *visit, void *context)
{
    /* These two are there even with no loader. */
    struct sci_image program = {.header = sci_os_program_image()};
    struct sci_image vdso = {.header = sci_os_vdso_image()};
    if (!visit(&program, context) || (vdso.header && !visit(&vdso, context)))
        return false;
    bool is_last = false;
    for (size_t index = 0; !is_last; index++)
        if (!list_namespace(first_in_namespace(index, &is_last), index == 0, visit, context))
            return false;
    return true;
}
