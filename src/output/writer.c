/* Writers to a borrowed descriptor, a buffer and a callback. */
#include "base/bytes.h"
#include "output/out.h"

static sc_status write_to_fd(sc_writer *writer, const char *bytes, size_t size)
{
    return sci_os_write(writer->to.file.fd, bytes, size);
}

sc_writer sc_writer_to_fd(int fd)
{
    return (sc_writer){.write = write_to_fd, .to.file.fd = fd};
}

static sc_status write_to_buffer(sc_writer *writer, const char *bytes, size_t size)
{
    if (writer->length >= writer->to.buffer.capacity)
        return SC_TRUNCATED;
    char *end = writer->to.buffer.bytes + writer->length;
    size_t part = SCI_MIN(size, writer->to.buffer.capacity - writer->length - 1);
    sci_copy(end, bytes, part);
    end[part] = '\0';
    return part == size ? SC_OK : SC_TRUNCATED;
}

sc_writer sc_writer_to_buffer(char *bytes, size_t capacity)
{
    if (capacity > 0)
        bytes[0] = '\0';
    return (sc_writer){.write = write_to_buffer, .to.buffer = {bytes, capacity}};
}

bool sci_writer_is_buffer(const sc_writer *writer)
{
    return writer->write == write_to_buffer;
}

static sc_status write_to_callback(sc_writer *writer, const char *bytes, size_t size)
{
    if (!writer->to.callback.write)
        return SC_INVALID_ARGUMENT;
    return writer->to.callback.write(writer->to.callback.context, bytes, size);
}

sc_writer sc_writer_to_callback(sc_write_callback *write, void *context)
{
    return (sc_writer){.write = write_to_callback, .to.callback = {write, context}};
}
