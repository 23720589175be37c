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

/* ---- The mark ---- */

static _Atomic bool has_marked_mapping;

bool sci_os_mark_mapping(struct sci_span pages)
{
    has_marked_mapping = true;
    return SCI_LIBC_SYSCALL(madvise, pages.start, pages.end - pages.start, MADV_RANDOM) == 0;
}

void sci_os_unmark_stack(struct sci_span stack)
{
    if (!has_marked_mapping)
        return;
    uintptr_t page_mask = -(uintptr_t)sci_os_page_bytes();
    uintptr_t start = (stack.start + ~page_mask) & page_mask, end = stack.end & page_mask;
    if (start < end)
        SCI_LIBC_SYSCALL(madvise, start, end - start, MADV_NORMAL);
}

/* This msync does nothing but check the range, as madvise does. */
bool sci_os_drop_advice(void *address, size_t size, int advice, int *error)
{
    if (advice != MADV_NORMAL && advice != MADV_RANDOM && advice != MADV_SEQUENTIAL)
        return false;
    *error = (int)-SCI_LIBC_SYSCALL(msync, address, size, MS_ASYNC);
    return true;
}

/* ---- Which mappings count ---- */

/* In smaps, lines of "Name: value" follow each line of maps. Status has only such lines. This skips
 * to the one that starts with `name`, and returns the rest of it, which is empty if there is none.
 */
static const char *read_proc_field(struct sci_maps_reader *reader, const char *name,
                                   char line[SCI_PATH_BYTES])
{
    for (;;) {
        sci_read_maps_path(reader, line);
        size_t length = 0;
        while (name[length] && name[length] == line[length])
            length++;
        if (!name[length] || !line[0])
            return line + length;
    }
}

static bool is_zero_size(const char *field)
{
    while (*field == ' ' || *field == '\t')
        field++;
    return *field == '0';
}

static bool has_mapping_flag(const char *flags, const char name[2])
{
    for (; *flags; flags++)
        if (flags[0] == ' ' && flags[1] == name[0] && flags[2] == name[1])
            return true;
    return false;
}

/* proc(5) lists the flags: readable, random, may share, and device. */
static bool is_mapping_of_program(const struct sci_maps_line *line, const char *flags)
{
    if (!has_mapping_flag(flags, "rd"))
        return false;
    if (line->inode == 0)
        return has_mapping_flag(flags, "rr");
    return !has_mapping_flag(flags, "ms") && !has_mapping_flag(flags, "io");
}

/* ---- Which of their pages count. A program may reserve terabytes, and use a few pages. ---- */

struct page_walk {
    sci_span_visitor *visit;
    void *context;
    sci_fd pagemap;
    size_t page_bytes;
};

/* pagemap has a word for each page, which says whether that is in memory or in swap, and whether it
 * is still the file's. Where pagemap cannot be read, as after setuid, every page counts. */
static void visit_written_pages(const struct page_walk *walk, struct sci_span pages)
{
    const uint64_t present_or_swapped = UINT64_C(3) << 62, of_file = UINT64_C(1) << 61;
    uint64_t entries[512];
    for (uintptr_t at = pages.start; at < pages.end;) {
        size_t size = (pages.end - at) / walk->page_bytes * sizeof *entries;
        if (sci_os_read(walk->pagemap, at / walk->page_bytes * sizeof *entries, entries,
                        size < sizeof entries ? size : sizeof entries, &size) != SC_OK ||
            size == 0) {
            walk->visit(walk->context, (struct sci_span){at, pages.end});
            return;
        }
        for (size_t i = 0; i < size / sizeof *entries; i++, at += walk->page_bytes)
            if (entries[i] & present_or_swapped && !(entries[i] & of_file))
                walk->visit(walk->context, (struct sci_span){at, at + walk->page_bytes});
    }
}

/* mincore has a byte for each page. It is far quicker than pagemap, and needs no permission, but it
 * misses pages in swap, and cannot tell a file's pages from the program's copies of them. */
static void visit_resident_pages(const struct page_walk *walk, struct sci_span pages)
{
    union {
        uint8_t bytes[4096];
        uint64_t words[512];
    } resident = {0};
    for (uintptr_t at = pages.start, size; at < pages.end; at += size) {
        size_t count = (pages.end - at) / walk->page_bytes;
        count = count < sizeof resident ? count : sizeof resident;
        size = count * walk->page_bytes;
        if (SCI_LIBC_SYSCALL(mincore, at, size, &resident) != 0) {
            visit_written_pages(walk, (struct sci_span){at, pages.end});
            return;
        }
        for (size_t i = 0; i < count; i++) {
            if (resident.words[i / sizeof(uint64_t)] == 0)
                i += sizeof(uint64_t) - 1;
            else if (resident.bytes[i] & 1)
                walk->visit(walk->context, (struct sci_span){at + i * walk->page_bytes,
                                                             at + (i + 1) * walk->page_bytes});
        }
    }
}

/* /proc/self would show no memory once the main thread has ended. */
static bool visit_program_mappings(const struct page_walk *walk, bool only_swapped)
{
    struct sci_maps_reader reader = {0};
    if (sci_open_maps(&reader, "/proc/thread-self/smaps") != SC_OK)
        return false;
    char text[SCI_PATH_BYTES];
    for (struct sci_maps_line line; sci_read_maps_line(&reader, &line);) {
        sci_read_maps_path(&reader, NULL);
        bool is_written = !is_zero_size(read_proc_field(&reader, "Anonymous:", text));
        bool is_swapped = !is_zero_size(read_proc_field(&reader, "Swap:", text));
        if (!is_mapping_of_program(&line, read_proc_field(&reader, "VmFlags:", text)) ||
            !(only_swapped ? is_swapped : is_written))
            continue;
        struct sci_span pages = {line.start, line.end};
        if (only_swapped || line.inode != 0)
            visit_written_pages(walk, pages);
        else
            visit_resident_pages(walk, pages);
    }
    sci_os_close(reader.fd);
    return !reader.failed;
}

static bool may_have_swapped_pages(void)
{
    struct sci_maps_reader reader = {0};
    if (sci_open_maps(&reader, "/proc/thread-self/status") != SC_OK)
        return true;
    char text[SCI_PATH_BYTES];
    bool has_none = is_zero_size(read_proc_field(&reader, "VmSwap:", text));
    sci_os_close(reader.fd);
    return !has_none;
}

/* Swap comes last, since a page may go there at any moment. None comes back unless it is read. */
bool sci_os_visit_program_pages(sci_span_visitor *visit, void *context)
{
    struct page_walk walk = {visit, context, .page_bytes = sci_os_page_bytes()};
    if (sci_os_open("/proc/thread-self/pagemap", &walk.pagemap) != SC_OK)
        walk.pagemap = SCI_NO_FD;
    bool is_whole = visit_program_mappings(&walk, false) &&
                    (!may_have_swapped_pages() || visit_program_mappings(&walk, true));
    if (walk.pagemap != SCI_NO_FD)
        sci_os_close(walk.pagemap);
    return is_whole;
}
