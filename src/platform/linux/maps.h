/* Reads /proc/self/maps, whose lines go up in address and read
 * "start-end rwxp offset major:minor inode   path". The file may be of any length, so unlike those
 * of proc.h it is read a piece at a time. */
#ifndef SCI_PLATFORM_LINUX_MAPS_H
#define SCI_PLATFORM_LINUX_MAPS_H

#include "platform/linux/proc.h"

struct sci_maps_reader {
    sci_fd fd;
    uint64_t offset;
    size_t next, size;
    bool failed;
    char bytes[1024];
};

struct sci_maps_line {
    uintptr_t start, end;
    uint64_t offset, inode;
    bool is_code;
};

/* Opens a zeroed reader. Returns SC_UNSUPPORTED if the file is missing, forbidden or empty. */
sc_status sci_open_maps(struct sci_maps_reader *reader, const char *path);
/* Reads up to the path. Returns false at the end. */
bool sci_read_maps_line(struct sci_maps_reader *reader, struct sci_maps_line *line);
/* Reads the rest of the line. `path` is NULL, or has SCI_PATH_BYTES in which to keep it. */
void sci_read_maps_path(struct sci_maps_reader *reader, char *path);

#endif
