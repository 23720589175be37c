/* Finds the private memory that the program has mapped and written to.
 *
 * Anonymous memory needs a mark, to tell it from the heap, the stacks and the library's own. That
 * is the advice MADV_RANDOM, which only tunes its swapping. The kernel carries it through mremap,
 * mprotect and fork, and drops it with the pages however they are unmapped. So there is no table to
 * keep, and no lock. */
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
static void read_mapping_flags(struct sci_maps_reader *reader, char flags[SCI_PATH_BYTES])
{
    static const char label[] = "VmFlags:";
    sci_read_maps_path(reader, NULL);
    do
        sci_read_maps_path(reader, flags);
    while (flags[0] && __builtin_memcmp(flags, label, sizeof label - 1) != 0);
}

static bool has_mapping_flag(const char *flags, const char name[2])
{
    for (; *flags; flags++)
        if (flags[0] == ' ' && flags[1] == name[0] && flags[2] == name[1])
            return true;
    return false;
}

/* proc(5) lists the flags: readable, random, writable, may share, device, and huge pages. Those
 * last always have an inode, even if they are malloc's. */
static bool is_mapping_of_program(const struct sci_maps_line *line, const char *flags)
{
    if (!has_mapping_flag(flags, "rd"))
        return false;
    if (line->inode == 0)
        return has_mapping_flag(flags, "rr");
    return has_mapping_flag(flags, "wr") && !has_mapping_flag(flags, "ms") &&
           !has_mapping_flag(flags, "io") && !has_mapping_flag(flags, "ht");
}

/* A program may reserve far more than it uses. pagemap has a word for each page, which says whether
 * that is in memory or in swap, and whether it is still the file's. Where pagemap cannot be read,
 * as after setuid, every page counts. */
static void visit_used_pages(sci_fd pagemap, struct sci_span pages, sci_span_visitor *visit,
                             void *context)
{
    const uint64_t present_or_swapped = UINT64_C(3) << 62, of_file = UINT64_C(1) << 61;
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
            if (entries[i] & present_or_swapped && !(entries[i] & of_file))
                visit(context, (struct sci_span){at, at + page_bytes});
    }
}

/* /proc/self would show no memory once the main thread has ended. */
bool sci_os_visit_program_pages(sci_span_visitor *visit, void *context)
{
    struct sci_maps_reader reader = {0};
    if (sci_open_maps(&reader, "/proc/thread-self/smaps") != SC_OK)
        return false;
    sci_fd pagemap;
    if (sci_os_open("/proc/thread-self/pagemap", &pagemap) != SC_OK)
        pagemap = SCI_NO_FD;
    char flags[SCI_PATH_BYTES] = "";
    for (struct sci_maps_line line; sci_read_maps_line(&reader, &line);) {
        read_mapping_flags(&reader, flags);
        if (is_mapping_of_program(&line, flags))
            visit_used_pages(pagemap, (struct sci_span){line.start, line.end}, visit, context);
    }
    if (pagemap != SCI_NO_FD)
        sci_os_close(pagemap);
    sci_os_close(reader.fd);
    return !reader.failed;
}
