/* Probes pages, and copies from those that can be read. */
#include "base/checked_read.h"

#include "platform/os.h"

bool sci_can_read(struct sci_span *known, uintptr_t address, size_t size)
{
    if (address + size < address)
        return false;
    for (uintptr_t at = address; at < address + size; at = known->end) {
        if (sci_span_holds(*known, at))
            continue;
        uintptr_t page = at - at % SCI_PAGE_BYTES;
        if (!sci_os_page_is_readable(page))
            return false;
        if (page < known->start || page > known->end)
            known->start = page;
        known->end = page + SCI_PAGE_BYTES;
    }
    return true;
}

/* The bytes may be anybody's, so sanitizers must not judge the loads. They are volatile so that the
 * loop does not become a call to memcpy, which a sanitizer would intercept. */
__attribute__((no_sanitize("address", "thread"))) size_t sci_read_checked(uintptr_t address,
                                                                          void *out, size_t size)
{
    typedef uint64_t any_word __attribute__((aligned(1), may_alias));
    for (size_t done = 0; done < size;) {
        size_t within_page = (address + done) % SCI_PAGE_BYTES;
        if (!sci_os_page_is_readable(address + done - within_page))
            return done;
        size_t end = done + SCI_MIN(size - done, SCI_PAGE_BYTES - within_page);
        for (; end - done >= sizeof(any_word); done += sizeof(any_word))
            *(any_word *)((uintptr_t)out + done) = *(const volatile any_word *)(address + done);
        for (; done < end; done++)
            ((uint8_t *)out)[done] = *(const volatile uint8_t *)(address + done);
    }
    return size;
}
