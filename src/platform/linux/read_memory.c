/* Reads memory that may not be mapped. */
#include "platform/linux/syscall.h"

struct memory_piece {
    uintptr_t address;
    size_t size;
};

/* The kernel reads the new signal mask before it rejects the invalid request. */
static bool page_is_readable(uintptr_t page)
{
    return page != 0 &&
           SCI_SYSCALL(rt_sigprocmask, -1, page, NULL, sizeof(sci_signal_mask)) == -SCI_EINVAL;
}

/* For where process_vm_readv is missing or forbidden. Another thread could unmap a page between
 * its probe and the copy, which is why this is not the first choice. */
__attribute__((no_sanitize("address", "thread"))) static bool
probe_and_copy(uintptr_t address, unsigned char *out, size_t size)
{
    for (size_t i = 0; i < size; i++, address++) {
        uintptr_t page = address & -(uintptr_t)SCI_PAGE_BYTES;
        if ((i == 0 || address == page) && !page_is_readable(page))
            return false;
        out[i] = *(const volatile unsigned char *)address;
    }
    return true;
}

bool sci_os_read_memory(uintptr_t address, void *out, size_t size)
{
    struct memory_piece to = {(uintptr_t)out, size}, from = {address, size};
    /* The process id would name the main thread, which may have ended. */
    intptr_t copied = SCI_SYSCALL(process_vm_readv, SCI_SYSCALL(gettid, 0), &to, 1, &from, 1, 0);
    if (copied >= 0 || copied == -SCI_EFAULT)
        return (size_t)copied == size;
    return probe_and_copy(address, out, size);
}
