/* A writer that owns a descriptor. The program may close that number and get it again for a file
 * of its own, so each use first checks that it is still the same file. */
#include "output/out.h"

static bool is_kept_file(const sc_writer *writer, sci_fd fd)
{
    struct sci_file_info file;
    return sci_os_file_info(fd, &file) == SC_OK && file.device == writer->to.file.device &&
           file.inode == writer->to.file.inode;
}

static sci_fd kept_fd(const sc_writer *writer)
{
    if (is_kept_file(writer, writer->to.file.fd))
        return writer->to.file.fd;
    if (is_kept_file(writer, writer->to.file.original_fd))
        return writer->to.file.original_fd;
    return SCI_NO_FD;
}

static sc_status write_to_kept_fd(sc_writer *writer, const char *bytes, size_t size)
{
    return sci_os_write(kept_fd(writer), bytes, size);
}

/* `owned` is ours to close. `original` is the program's descriptor for the same file, which serves
 * if ours is lost. Either may be SCI_NO_FD. */
static sc_writer keep_file(sci_fd owned, sci_fd original)
{
    struct sci_file_info file;
    if (sci_os_file_info(owned == SCI_NO_FD ? original : owned, &file) != SC_OK)
        return sc_writer_to_fd(SCI_NO_FD);
    return (sc_writer){.write = write_to_kept_fd,
                       .to.file = {owned, original, file.device, file.inode}};
}

sc_writer sc_writer_keep_fd(int fd)
{
    return keep_file(sci_os_duplicate(fd), fd);
}

sc_writer sci_writer_own_fd(sci_fd fd)
{
    return keep_file(fd, SCI_NO_FD);
}

void sc_writer_close(sc_writer *writer)
{
    if (writer->write != write_to_kept_fd)
        return;
    if (is_kept_file(writer, writer->to.file.fd))
        sci_os_close(writer->to.file.fd);
    writer->to.file.fd = writer->to.file.original_fd = SCI_NO_FD;
}

sci_fd sci_writer_fd(const sc_writer *writer)
{
    if (!writer->write)
        return SCI_STDERR;
    if (writer->write == write_to_kept_fd)
        return kept_fd(writer);
    return writer->write == sc_writer_to_fd(SCI_NO_FD).write ? writer->to.file.fd : SCI_NO_FD;
}
