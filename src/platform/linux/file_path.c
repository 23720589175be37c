/* Asks /proc where an open file is. */
#include "platform/linux/syscall.h"

bool sci_os_file_path(sci_fd fd, char *out, size_t capacity)
{
    char link[32] = "/proc/self/fd/";
    size_t end = sizeof "/proc/self/fd/";
    for (sci_fd rest = fd; rest >= 10; rest /= 10)
        end++;
    sci_fd rest = fd;
    do
        link[--end] = (char)('0' + rest % 10);
    while ((rest /= 10) > 0);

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
