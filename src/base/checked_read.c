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
    for (size_t done = 0; done < size; done++, address++) {
        size_t within_page = address % SCI_PAGE_BYTES;
        if ((done == 0 || within_page == 0) && !sci_os_page_is_readable(address - within_page))
            return done;
        ((uint8_t *)out)[done] = *(const volatile uint8_t *)address;
    }
    return size;
}
