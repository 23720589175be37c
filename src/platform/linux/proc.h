/* Reads the small text files of /proc, and spells their paths. proc(5) describes the files. */
#ifndef SCI_PLATFORM_LINUX_PROC_H
#define SCI_PLATFORM_LINUX_PROC_H

#include "platform/linux/syscall.h"

#define SCI_TASK_FOLDER "/proc/self/task/"
enum { SCI_PROC_PATH_BYTES = 48 };

/* Joins the three parts in `path`, and returns it. */
const char *sci_proc_path(char path[SCI_PROC_PATH_BYTES], const char *before, uint32_t number,
                          const char *after);

/* Reads as much of a file as fits, terminates it, and returns its length. A file that cannot be
 * read counts as empty. */
size_t sci_read_proc_file(const char *path, char *text, size_t capacity);

/* Returns the value of a decimal or lower-case hexadecimal digit, or else 16. */
static inline unsigned sci_proc_digit(char letter)
{
    if (letter >= '0' && letter <= '9')
        return (unsigned)(letter - '0');
    return letter >= 'a' && letter <= 'f' ? (unsigned)(letter - 'a' + 10) : 16;
}

/* Reads a number in base 10 or 16, and moves *text past the character that ends it. */
uint64_t sci_take_proc_number(const char **text, unsigned base);

/* The fields of a stat file, as proc(5) numbers them. */
enum sci_stat_field {
    SCI_STAT_FLAGS = 9,
    SCI_STAT_NUM_THREADS = 20,
    SCI_STAT_STARTTIME = 22,
    SCI_STAT_ENV_START = 50,
    SCI_STAT_ENV_END = 51
};

/* Bits of SCI_STAT_FLAGS. */
enum { SCI_PF_EXITING = 0x4, SCI_PF_IO_WORKER = 0x10 };

/* These return 0 if the field cannot be read. */
uint64_t sci_read_stat_field(const char *path, enum sci_stat_field wanted);
uint64_t sci_read_thread_flags(sci_os_id thread);

#endif
