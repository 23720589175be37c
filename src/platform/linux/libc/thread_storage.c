/* Finds where libc keeps a thread's descriptor and TLS. No public call tells that of another
 * thread.
 *
 * The ELF TLS ABI puts the static blocks below the thread pointer on x86-64, and above it on
 * AArch64. libc's descriptor is on the other side. A table, the DTV, points to every block, and is
 * indexed by a module's TLS id. glibc exports its sizes and offsets, for its own libraries and for
 * debuggers. They are looked up by name, so that no binary comes to depend on them. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/link_map.h"

#include <elf.h>
#include <pthread.h>
#include <sys/auxv.h>

#if defined(__x86_64__)
enum { TLS_IS_BELOW_POINTER = true };
#else
enum { TLS_IS_BELOW_POINTER = false };
#endif

struct sci_thread_storage sci_os_own_storage(void)
{
    return (struct sci_thread_storage){(uintptr_t)pthread_self(), (uintptr_t)sci_thread_pointer()};
}

/* Returns 0 if it cannot be read. The thread may have been stopped while it changed its table. */
static uintptr_t storage_word_at(uintptr_t address)
{
    return sci_pages_are_readable(address, sizeof address) ? *(const uintptr_t *)address : 0;
}

/* Returns an object's TLS segment, which is zeroed if it has none. */
static ElfW(Phdr) tls_segment_of(const struct link_map *object)
{
    const ElfW(Phdr) *headers = (const ElfW(Phdr) *)sci_auxiliary_value(AT_PHDR);
    size_t count = sci_auxiliary_value(AT_PHNUM);
    if (object && object->l_prev) {
        const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)object->l_addr;
        if (!sci_pages_are_readable(object->l_addr, sizeof *header) ||
            header->e_ident[EI_MAG0] != ELFMAG0)
            return (ElfW(Phdr)){0};
        headers = (const ElfW(Phdr) *)(object->l_addr + header->e_phoff);
        count = header->e_phnum;
    }
    if (!sci_pages_are_readable((uintptr_t)headers, count * sizeof *headers))
        return (ElfW(Phdr)){0};
    for (size_t i = 0; i < count; i++)
        if (headers[i].p_type == PT_TLS)
            return headers[i];
    return (ElfW(Phdr)){0};
}

#ifdef __GLIBC__

/* Before 2.34 glibc does not export the size of a descriptor, which was within these. */
enum { LEAST_OLD_DESCRIPTOR_BYTES = 2304, MOST_OLD_DESCRIPTOR_BYTES = 2496 };
enum { DTV_ENTRY_BYTES = 2 * sizeof(uintptr_t) };

/* Neither changes while the process runs. Relaxed: every thread would find the same. */
static _Atomic size_t known_static_tls_bytes, known_descriptor_bytes;

static size_t descriptor_bytes(void)
{
    size_t size = atomic_load_explicit(&known_descriptor_bytes, memory_order_relaxed);
    if (!size) {
        const uint32_t *exported =
            (const uint32_t *)sci_start_symbol("_thread_db_sizeof_pthread", &size);
        size = exported ? *exported : MOST_OLD_DESCRIPTOR_BYTES;
        atomic_store_explicit(&known_descriptor_bytes, size, memory_order_relaxed);
    }
    return size;
}

/* On x86-64 it counts the descriptor too. It is 0 in a static program. */
static size_t static_tls_bytes(void)
{
    typedef void tls_query(size_t * size, size_t * alignment);
    size_t size = atomic_load_explicit(&known_static_tls_bytes, memory_order_relaxed), unused;
    tls_query *query =
        size ? NULL : (tls_query *)sci_start_symbol("_dl_get_tls_static_info", &unused);
    if (query) {
        query(&size, &unused);
        atomic_store_explicit(&known_static_tls_bytes, size, memory_order_relaxed);
    }
    return size;
}

static size_t static_tls_bytes_beside_descriptor(void)
{
    size_t size = static_tls_bytes();
    if (!size || !TLS_IS_BELOW_POINTER)
        return size;
    return size - (descriptor_bytes() < LEAST_OLD_DESCRIPTOR_BYTES ? descriptor_bytes()
                                                                   : LEAST_OLD_DESCRIPTOR_BYTES);
}

/* The entry before the first holds the count, and the first a generation. */
static struct sci_span find_dtv(struct sci_thread_storage storage)
{
    uintptr_t first_entry =
        storage_word_at(storage.thread_pointer + (TLS_IS_BELOW_POINTER ? sizeof(uintptr_t) : 0));
    size_t count = storage_word_at(first_entry - DTV_ENTRY_BYTES);
    return (struct sci_span){first_entry, first_entry + (count + 1) * DTV_ENTRY_BYTES};
}

/* Before 2.34 glibc does not export where the id is. In its private part of the list entry, the id
 * comes five words after a copy of the segment's two sizes and alignment. */
static size_t tls_id_of(const struct link_map *object, ElfW(Phdr) segment, size_t last_id)
{
    (void)last_id;
    enum { FIELD_OFFSET = 2, SEARCHED_WORDS = 160, WORDS_BEFORE_ID = 5 };
    size_t unused;
    /* A descriptor for libthread_db: a field's size in bits, its count and its offset. */
    const uint32_t *field =
        (const uint32_t *)sci_start_symbol("_thread_db_link_map_l_tls_modid", &unused);
    if (field)
        return storage_word_at((uintptr_t)object + field[FIELD_OFFSET]);
    const uintptr_t *words = (const uintptr_t *)object;
    for (size_t i = 0; i < SEARCHED_WORDS; i++) {
        const uintptr_t *id = &words[i + WORDS_BEFORE_ID];
        if ((uintptr_t)id % SCI_PAGE_BYTES == 0 &&
            !sci_pages_are_readable((uintptr_t)id, sizeof *id))
            break;
        if (words[i] == segment.p_filesz && words[i + 1] == segment.p_memsz &&
            words[i + 2] == segment.p_align)
            return *id;
    }
    return 0;
}

#else /* musl */

enum { MUSL_DESCRIPTOR_BYTES = 200, DTV_ENTRY_BYTES = sizeof(uintptr_t) };

static size_t descriptor_bytes(void)
{
    return MUSL_DESCRIPTOR_BYTES;
}

/* musl's DTV lists the static blocks with the others. */
static size_t static_tls_bytes_beside_descriptor(void)
{
    return 0;
}

/* The first entry holds the count. */
static struct sci_span find_dtv(struct sci_thread_storage storage)
{
    uintptr_t first_entry =
        storage_word_at(TLS_IS_BELOW_POINTER ? storage.thread_pointer + sizeof(uintptr_t)
                                             : storage.thread_pointer - sizeof(uintptr_t));
    return (struct sci_span){first_entry,
                             first_entry + (storage_word_at(first_entry) + 1) * DTV_ENTRY_BYTES};
}

/* musl numbers modules as it loads them, and unloads none. */
static size_t tls_id_of(const struct link_map *object, ElfW(Phdr) segment, size_t last_id)
{
    (void)object, (void)segment;
    return last_id + 1;
}

#endif

struct sci_span sci_os_descriptor_span(uintptr_t descriptor)
{
    return (struct sci_span){descriptor, descriptor + descriptor_bytes()};
}

struct sci_span sci_os_static_tls(struct sci_thread_storage storage)
{
    size_t size = static_tls_bytes_beside_descriptor();
    /* If the loader does not say, only the program's own block is known to be static. */
    enum { ROOM_FOR_ALIGNMENT = 64 };
    if (!size)
        size = tls_segment_of(NULL).p_memsz + ROOM_FOR_ALIGNMENT;
    if (TLS_IS_BELOW_POINTER)
        return (struct sci_span){storage.thread_pointer - size,
                                 storage.descriptor + descriptor_bytes()};
    return (struct sci_span){storage.descriptor,
                             storage.thread_pointer + 2 * sizeof(uintptr_t) + size};
}

void sci_os_visit_dynamic_tls(struct sci_thread_storage storage, sci_span_visitor *visit,
                              void *context)
{
    enum { MOST_DTV_BYTES = 1 << 24 };
    struct sci_span table = find_dtv(storage);
    const struct r_debug *loader = sci_loader_debug_record();
    if (!table.start || table.end - table.start > MOST_DTV_BYTES)
        return;
    visit(context, table);
    struct sci_span in_static = sci_os_static_tls(storage);
    size_t id = 0;
    for (const struct link_map *object = loader ? loader->r_map : NULL; object;
         object = object->l_next) {
        ElfW(Phdr) segment = tls_segment_of(object);
        size_t size = segment.p_memsz;
        id = size ? tls_id_of(object, segment, id) : id;
        uintptr_t entry = table.start + id * DTV_ENTRY_BYTES;
        uintptr_t block = size && id && sci_span_holds(table, entry) ? storage_word_at(entry) : 0;
        /* glibc marks a block that the thread has not touched with -1. */
        if (block && block != UINTPTR_MAX && !sci_span_holds(in_static, block))
            visit(context, (struct sci_span){block, block + size});
    }
}
