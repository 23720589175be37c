/* Reads memory that may not be mapped, through the thread's mem file in /proc. The obvious call,
 * process_vm_readv, is one that the seccomp filters of browsers and services kill a process for. */
#include "platform/linux/syscall.h"

/* Passes the page as a signal mask, with the invalid action -1. The kernel reads the mask before it
 * looks at the action, so it fails with EFAULT if the page cannot be read, and else with EINVAL. */
bool sci_os_page_is_readable(uintptr_t page)
{
    return page != 0 &&
           SCI_SYSCALL(rt_sigprocmask, -1, page, NULL, sizeof(sci_signal_mask)) == -SCI_EINVAL;
}

static bool read_memory_file(sci_fd memory, uintptr_t address, void *out, size_t size)
{
    size_t read_bytes = 0;
    return sci_os_read(memory, address, out, size, &read_bytes) == SC_OK && read_bytes == size;
}

/* Under an emulator, the file may show the emulator's addresses and not the program's. */
static bool shows_own_addresses(sci_fd memory)
{
    uintptr_t mark = (uintptr_t)&mark, copy = 0;
    return read_memory_file(memory, mark, &copy, sizeof copy) && copy == mark;
}

/* The last resort: another thread could unmap the pages between the probe and the copy. */
__attribute__((no_sanitize("address", "thread"))) static void
copy_probed_memory(uintptr_t address, unsigned char *out, size_t size)
{
    for (size_t i = 0; i < size; i++)
        out[i] = ((const volatile unsigned char *)address)[i];
}

bool sci_pages_are_readable(uintptr_t address, size_t size)
{
    for (uintptr_t at = address; at - address < size; at = (at | (SCI_PAGE_BYTES - 1)) + 1)
        if (!sci_os_page_is_readable(at & -(uintptr_t)SCI_PAGE_BYTES))
            return false;
    return true;
}

static void drop_useless_memory_file(struct sci_memory_run *run)
{
    if (run->has_file && !shows_own_addresses(run->file)) {
        sci_os_close(run->file);
        run->has_file = false;
    }
}

bool sci_os_read_memory_in_run(struct sci_memory_run *run, uintptr_t address, void *out,
                               size_t size)
{
    if (!run->has_begun) {
        /* /proc/self would name the main thread, which may have ended. */
        run->has_begun = true;
        run->has_file = sci_os_open("/proc/thread-self/mem", &run->file) == SC_OK;
        drop_useless_memory_file(run);
    }
    /* Callers take a failure to mean that the memory has gone, so one that passes, or that is the
     * file's own, must not count. */
    for (unsigned attempt = 0; run->has_file && attempt < 2; attempt++)
        if (read_memory_file(run->file, address, out, size))
            return true;
    drop_useless_memory_file(run);
    if (run->has_file || !sci_pages_are_readable(address, size))
        return false;
    copy_probed_memory(address, out, size);
    return true;
}

void sci_os_end_memory_run(struct sci_memory_run *run)
{
    if (run->has_file)
        sci_os_close(run->file);
    *run = (struct sci_memory_run){0};
}

bool sci_os_read_memory(uintptr_t address, void *out, size_t size)
{
    struct sci_memory_run run = {0};
    /* The file would also give the bytes of a page that the process itself may not read. */
    bool is_read = sci_pages_are_readable(address, size) &&
                   sci_os_read_memory_in_run(&run, address, out, size);
    sci_os_end_memory_run(&run);
    return is_read;
}
