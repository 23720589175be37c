/* The part of the seam that reads files and the environment. */
#ifndef SCI_PLATFORM_SEAM_FILES_H
#define SCI_PLATFORM_SEAM_FILES_H

#include "platform/seam/core.h"

struct sci_file_info {
    uint64_t device, inode;
    uint64_t size_bytes;
    uint64_t modified_ns, changed_ns;
    bool is_regular;
};

/* Opens a file to read, close-on-exec. Never waits, even for a FIFO.
 * Returns SC_NOT_FOUND or SC_IO_ERROR on failure. */
sc_status sci_os_open(const char *path, sci_fd *opened);
/* Creates a private file to write. Returns SC_ALREADY_EXISTS if anything, a link too, is there. */
sc_status sci_os_create(const char *path, sci_fd *created);
void sci_os_close(sci_fd fd);
/* Returns a close-on-exec duplicate, away from the numbers that programs use, or SCI_NO_FD. */
sci_fd sci_os_duplicate(sci_fd fd);

/* Reads up to `size` bytes at `offset`. *read_bytes is less than `size` only at the end. */
sc_status sci_os_read(sci_fd fd, uint64_t offset, void *out, size_t size, size_t *read_bytes);
sc_status sci_os_file_info(sci_fd fd, struct sci_file_info *info);
/* Writes a link's target, terminated. Returns SC_TRUNCATED if it does not fit. */
sc_status sci_os_read_link(const char *path, char *out, size_t capacity);
/* Writes the absolute path, free of links, by which an open file can be reached now. */
bool sci_os_file_path(sci_fd fd, char *out, size_t capacity);
/* Returns a link that opens the running program, even if its file was deleted or replaced. */
const char *sci_os_program_file(void);
bool sci_os_is_terminal(sci_fd fd);

/* Returns an environment variable's value, or NULL. */
const char *sci_os_environment(const char *name);

#endif
