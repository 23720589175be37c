/* Reads memory that may not be mapped. */
#include "platform/linux/syscall.h"

struct memory_piece {
    uintptr_t address;
    size_t size;
};

/* The kernel reads the new signal mask before it rejects the invalid request. */
bool sci_os_page_is_readable(uintptr_t page)
{
    return page != 0 &&
           SCI_SYSCALL(rt_sigprocmask, -1, page, NULL, sizeof(sci_signal_mask)) == -SCI_EINVAL;
}

/* The last resort: another thread could unmap the page between the probe and the copy. */
__attribute__((no_sanitize("address", "thread"))) static bool
probe_and_copy(uintptr_t address, unsigned char *out, size_t size)
{
    if (!sci_os_page_is_readable(address & -(uintptr_t)SCI_PAGE_BYTES))
        return false;
    for (size_t i = 0; i < size; i++)
        out[i] = ((const volatile unsigned char *)address)[i];
    return true;
}

/* A pipe always has room for one page. */
static bool copy_within_page(uintptr_t address, unsigned char *out, size_t size)
{
    enum { PIPE_CLOSE_ON_EXEC = 02000000 };
    sci_fd ends[2] = {SCI_NO_FD, SCI_NO_FD};
    if (SCI_SYSCALL(pipe2, ends, PIPE_CLOSE_ON_EXEC) < 0)
        return probe_and_copy(address, out, size);
    bool is_copied = (size_t)SCI_SYSCALL(write, ends[1], address, size) == size &&
                     (size_t)SCI_SYSCALL(read, ends[0], out, size) == size;
    SCI_SYSCALL(close, ends[0]);
    SCI_SYSCALL(close, ends[1]);
    return is_copied;
}

/* For where process_vm_readv is missing or forbidden. */
static bool copy_by_pages(uintptr_t address, unsigned char *out, size_t size)
{
    for (size_t done = 0, piece; done < size; done += piece) {
        size_t room = SCI_PAGE_BYTES - (address + done) % SCI_PAGE_BYTES;
        piece = size - done < room ? size - done : room;
        if (!copy_within_page(address + done, out + done, piece))
            return false;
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
    return copy_by_pages(address, out, size);
}
