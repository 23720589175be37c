/* Parses the lines that maps.h describes. */
#include "platform/linux/maps.h"

/* Returns 0 at the end. */
static char next_maps_byte(struct sci_maps_reader *reader)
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
static uint64_t read_maps_number(struct sci_maps_reader *reader, unsigned base)
{
    uint64_t value = 0;
    for (unsigned digit; (digit = sci_proc_digit(next_maps_byte(reader))) < base;)
        value = value * base + digit;
    return value;
}

bool sci_read_maps_line(struct sci_maps_reader *reader, struct sci_maps_line *line)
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

/* The kernel writes a newline in a path as an octal escape, and adds a remark to the path of a
 * deleted file. */
void sci_read_maps_path(struct sci_maps_reader *reader, char *path)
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

sc_status sci_open_maps(struct sci_maps_reader *reader, const char *path)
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
