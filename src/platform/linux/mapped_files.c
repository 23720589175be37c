/* Finds mapped files in /proc/self/maps, whose lines go up in address and read
 * "start-end rwxp offset major:minor inode   path". The file may be of any length, so unlike those
 * of proc.c it is read a piece at a time. */
#include "platform/linux/proc.h"

struct maps_reader {
    sci_fd fd;
    uint64_t offset;
    size_t next, size;
    bool failed;
    char bytes[1024];
};

struct maps_line {
    uintptr_t start, end;
    uint64_t offset, inode;
    bool is_code;
};

/* Returns 0 at the end. */
static char next_maps_byte(struct maps_reader *reader)
{
    if (reader->next == reader->size) {
        reader->offset += reader->size;
        reader->next = reader->size = 0;
        reader->failed |= sci_os_read(reader->fd, reader->offset, reader->bytes,
                                      sizeof reader->bytes, &reader->size) != SC_OK;
        if (reader->failed || reader->size == 0)
            return 0;
    }
    return reader->bytes[reader->next++];
}

/* Also takes the byte that ends the number. */
static uint64_t read_maps_number(struct maps_reader *reader, unsigned base)
{
    uint64_t value = 0;
    for (unsigned digit; (digit = sci_proc_digit(next_maps_byte(reader))) < base;)
        value = value * base + digit;
    return value;
}

/* Reads up to the path. Returns false at the end. */
static bool read_maps_line(struct maps_reader *reader, struct maps_line *line)
{
    line->start = (uintptr_t)read_maps_number(reader, 16);
    line->end = (uintptr_t)read_maps_number(reader, 16);
    line->is_code = false;
    for (size_t i = 0; i < sizeof "rwxp"; i++)
        line->is_code |= next_maps_byte(reader) == 'x';
    line->offset = read_maps_number(reader, 16);
    read_maps_number(reader, 16); /* The device's major number, */
    read_maps_number(reader, 16); /* and its minor one. */
    line->inode = read_maps_number(reader, 10);
    return line->end != 0;
}

/* Takes `suffix` off the end of the first *length bytes of `path`, if it is there. */
static bool drop_path_suffix(const char *path, size_t *length, const char *suffix, size_t size)
{
    if (*length < size || __builtin_memcmp(path + *length - size, suffix, size) != 0)
        return false;
    *length -= size;
    return true;
}

/* Reads the rest of the line, and keeps it if `path` is not NULL. The kernel writes a newline in
 * a path as an octal escape, and adds a remark to the path of a deleted file. */
static void read_maps_path(struct maps_reader *reader, char *path)
{
    static const char newline[] = "\\012", deleted[] = " (deleted)";
    size_t length = 0;
    for (char byte; (byte = next_maps_byte(reader)) != 0 && byte != '\n';) {
        if (!path || length == SCI_PATH_BYTES - 1 || (length == 0 && byte == ' '))
            continue;
        path[length++] = byte;
        if (drop_path_suffix(path, &length, newline, sizeof newline - 1))
            path[length++] = '\n';
    }
    if (path) {
        drop_path_suffix(path, &length, deleted, sizeof deleted - 1);
        path[length] = 0;
    }
}

/* Returns SC_UNSUPPORTED if the file is missing, forbidden or empty. */
static sc_status open_maps(struct maps_reader *reader, const char *path)
{
    sc_status status = sci_os_open(path, &reader->fd);
    if (status != SC_OK)
        return status == SC_IO_ERROR && !sci_os_is_forbidden(path) ? SC_IO_ERROR : SC_UNSUPPORTED;
    if (next_maps_byte(reader) == 0) {
        sci_os_close(reader->fd);
        return reader->failed ? SC_IO_ERROR : SC_UNSUPPORTED;
    }
    reader->next = 0;
    return SC_OK;
}

/* *file follows the run of one file's mappings that the lines have come to. Anonymous mappings,
 * such as a .bss, do not end a run. The search goes past `address` while the run may yet show code.
 */
sc_status sci_os_find_mapped_file(uintptr_t address, struct sci_mapped_file *file)
{
    /* The first is empty once the main thread has ended. Under qemu, the second is qemu's own. */
    struct maps_reader reader = {0};
    sc_status status = open_maps(&reader, "/proc/self/maps");
    if (status == SC_UNSUPPORTED)
        status = open_maps(&reader, "/proc/thread-self/maps");
    if (status != SC_OK)
        return status;
    bool has_header = false, has_code = false;
    *file = (struct sci_mapped_file){.path = file->path};
    for (struct maps_line line; read_maps_line(&reader, &line);) {
        bool starts_file = line.inode != 0 && line.inode != file->inode;
        if (line.start > address && (starts_file || has_code))
            break;
        if (starts_file) {
            file->start = line.start;
            file->inode = line.inode;
            has_header = line.offset == 0;
            has_code = false;
        }
        has_code |= line.inode != 0 && line.is_code;
        file->holds_address |= line.inode != 0 && line.start <= address && address < line.end;
        read_maps_path(&reader, starts_file ? file->path : NULL);
    }
    sci_os_close(reader.fd);
    file->is_image = has_header && has_code;
    if (reader.failed)
        return SC_IO_ERROR;
    return file->inode ? SC_OK : SC_NOT_FOUND;
}
