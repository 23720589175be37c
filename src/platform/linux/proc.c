/* Reads what only /proc says about a thread or the process. It converts numbers itself, since
 * src/base is built on this layer. */
#include "platform/linux/proc.h"

static char *append_to_proc_path(char *end, const char *text)
{
    while ((*end = *text++))
        end++;
    return end;
}

const char *sci_proc_path(char path[SCI_PROC_PATH_BYTES], const char *before, uint32_t number,
                          const char *after)
{
    char digits[sizeof "4294967295"] = "", *first = digits + sizeof digits - 1;
    do
        *--first = (char)('0' + number % 10);
    while (number /= 10);
    append_to_proc_path(append_to_proc_path(append_to_proc_path(path, before), first), after);
    return path;
}

size_t sci_read_proc_file(const char *path, char *text, size_t capacity)
{
    size_t length = 0;
    sci_fd fd;
    if (sci_os_open(path, &fd) == SC_OK) {
        sci_os_read(fd, 0, text, capacity - 1, &length);
        sci_os_close(fd);
    }
    text[length] = '\0';
    return length;
}

uint64_t sci_take_proc_number(const char **text, unsigned base)
{
    const char *at = *text;
    if (base == 16 && at[0] == '0' && at[1] == 'x')
        at += 2;
    uint64_t value = 0;
    for (unsigned digit; (digit = sci_proc_digit(*at)) < base; at++)
        value = value * base + digit;
    *text = *at ? at + 1 : at;
    return value;
}

/* Spaces part the fields. But field 2, the name, may hold anything, and ends at the last ')'. */
uint64_t sci_read_stat_field(const char *path, enum sci_stat_field wanted)
{
    char text[512] = "";
    const char *at = text + sci_read_proc_file(path, text, sizeof text);
    while (at > text && at[-1] != ')')
        at--;
    for (unsigned field = 2; *at && field < wanted; at++)
        field += *at == ' ';
    uint64_t value = sci_take_proc_number(&at, 10);
    /* No wanted field is the line's last, so one that ends the text was cut short. */
    return *at ? value : 0;
}

uint64_t sci_read_thread_flags(sci_os_id thread)
{
    char path[SCI_PROC_PATH_BYTES];
    return sci_read_stat_field(sci_proc_path(path, SCI_TASK_FOLDER, (uint32_t)thread, "/stat"),
                               SCI_STAT_FLAGS);
}

/* The kernel sets the flag before it wakes the thread's joiner. */
bool sci_os_thread_is_exiting(sci_os_id id)
{
    return sci_read_thread_flags(id) & SCI_PF_EXITING;
}

/* /proc/self would show no memory once the main thread has ended. */
uint64_t sci_os_resident_anonymous_bytes(void)
{
    static const char label[] = "\nRssAnon:";
    char text[2048] = "";
    size_t length = sci_read_proc_file("/proc/thread-self/status", text, sizeof text);
    for (const char *at = text; at + sizeof label <= text + length; at++) {
        if (__builtin_memcmp(at, label, sizeof label - 1) != 0)
            continue;
        for (at += sizeof label - 1; *at == '\t' || *at == ' ';)
            at++;
        uint64_t kilobytes = sci_take_proc_number(&at, 10);
        return *at == 'k' ? kilobytes << 10 : 0;
    }
    return 0;
}
