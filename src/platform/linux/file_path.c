/* Asks /proc where an open file or the program is.
 * /proc/self stands for the main thread, and shows neither once that thread has ended. */
#include "platform/linux/proc.h"

/* qemu and valgrind show their guest only under /proc/self, so that is tried first. */
const char *sci_os_program_file(void)
{
    static const char usual[] = "/proc/self/exe";
    char byte; /* A link that is there does not fit in it. */
    return sci_os_read_link(usual, &byte, 1) == SC_TRUNCATED ? usual : "/proc/thread-self/exe";
}

bool sci_os_file_path(sci_fd fd, char *out, size_t capacity)
{
    char link[SCI_PROC_PATH_BYTES];
    sci_proc_path(link, "/proc/thread-self/fd/", (uint32_t)fd, "");

    /* For a file with no name, such as a deleted one, the link holds a description. */
    sci_fd named;
    if (sci_os_read_link(link, out, capacity) != SC_OK || sci_os_open(out, &named) != SC_OK)
        return false;
    struct sci_file_info wanted, found;
    bool is_same = sci_os_file_info(fd, &wanted) == SC_OK &&
                   sci_os_file_info(named, &found) == SC_OK && wanted.device == found.device &&
                   wanted.inode == found.inode;
    sci_os_close(named);
    return is_same;
}
