/* Marks mappings, and finds them again.
 *
 * The mark is the advice MADV_RANDOM, which for anonymous memory only tunes swapping. The kernel
 * carries it through mremap, mprotect and fork, and drops it with the pages however they are
 * unmapped. So there is no table to keep, and no lock. /proc/self/smaps shows it as "rr". */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif

#include "platform/linux/libc/host_shared.h"
#include "platform/linux/libc/pages.h"
#include "platform/linux/maps.h"

#include <sys/mman.h>

bool sci_os_mark_mapping(struct sci_span pages)
{
    return SCI_LIBC_SYSCALL(madvise, pages.start, pages.end - pages.start, MADV_RANDOM) == 0;
}

/* In smaps, lines of "Name: value" follow each line of maps. The last is "VmFlags: rd wr rr ". */
static bool read_mark_of_mapping(struct sci_maps_reader *reader)
{
    static const char label[] = "VmFlags:";
    char text[SCI_PATH_BYTES] = "";
    sci_read_maps_path(reader, NULL);
    do
        sci_read_maps_path(reader, text);
    while (text[0] && __builtin_memcmp(text, label, sizeof label - 1) != 0);
    for (const char *at = text; *at; at++)
        if (at[0] == 'r' && at[1] == 'r')
            return true;
    return false;
}

/* A program may reserve far more than it uses. pagemap has a word for each page, which says whether
 * that is in memory or in swap. Where it cannot be read, as after setuid, every page counts. */
static void visit_used_pages(sci_fd pagemap, struct sci_span pages, sci_span_visitor *visit,
                             void *context)
{
    const uint64_t present_or_swapped = UINT64_C(3) << 62;
    size_t page_bytes = sci_os_page_bytes();
    uint64_t entries[512];
    for (uintptr_t at = pages.start; at < pages.end;) {
        size_t size = (pages.end - at) / page_bytes * sizeof *entries;
        if (sci_os_read(pagemap, at / page_bytes * sizeof *entries, entries,
                        size < sizeof entries ? size : sizeof entries, &size) != SC_OK ||
            size == 0) {
            visit(context, (struct sci_span){at, pages.end});
            return;
        }
        for (size_t i = 0; i < size / sizeof *entries; i++, at += page_bytes)
            if (entries[i] & present_or_swapped)
                visit(context, (struct sci_span){at, at + page_bytes});
    }
}

/* /proc/self would show no memory once the main thread has ended. */
bool sci_os_visit_marked_pages(sci_span_visitor *visit, void *context)
{
    struct sci_maps_reader reader = {0};
    if (sci_open_maps(&reader, "/proc/thread-self/smaps") != SC_OK)
        return false;
    sci_fd pagemap;
    if (sci_os_open("/proc/thread-self/pagemap", &pagemap) != SC_OK)
        pagemap = SCI_NO_FD;
    for (struct sci_maps_line line; sci_read_maps_line(&reader, &line);)
        if (read_mark_of_mapping(&reader) && line.inode == 0 && line.is_readable)
            visit_used_pages(pagemap, (struct sci_span){line.start, line.end}, visit, context);
    if (pagemap != SCI_NO_FD)
        sci_os_close(pagemap);
    sci_os_close(reader.fd);
    return !reader.failed;
}
