/* Reads what only /proc says about a thread. */
#include "platform/linux/syscall.h"

/* Field 2, the name, may hold anything. It ends at the last ')'. */
uint64_t sci_read_stat_field(const char *path, unsigned wanted)
{
    char text[512];
    size_t size = 0;
    sci_fd fd;
    if (sci_os_open(path, &fd) != SC_OK)
        return 0;
    sci_os_read(fd, 0, text, sizeof text, &size);
    sci_os_close(fd);
    size_t at = size;
    while (at > 0 && text[at - 1] != ')')
        at--;
    uint64_t value = 0;
    for (unsigned field = 2; at < size && field <= wanted; at++) {
        if (text[at] == ' ')
            field++;
        else if (field == wanted)
            value = value * 10 + (uint64_t)(text[at] - '0');
    }
    return value;
}

/* The kernel sets PF_EXITING before it wakes the thread's joiner. */
bool sci_os_thread_is_exiting(sci_os_id id)
{
    enum { STAT_FLAGS_FIELD = 9, PF_EXITING = 4 };
    static const char folder[] = "/proc/self/task/", file[] = "/stat";
    char path[sizeof folder + sizeof "4294967295" + sizeof file];
    char *start = path + sizeof path - sizeof file;
    __builtin_memcpy(start, file, sizeof file);
    for (uint32_t rest = (uint32_t)id; rest; rest /= 10)
        *--start = (char)('0' + rest % 10);
    start -= sizeof folder - 1;
    __builtin_memcpy(start, folder, sizeof folder - 1);
    return sci_read_stat_field(start, STAT_FLAGS_FIELD) & PF_EXITING;
}
