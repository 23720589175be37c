/* Reads a file that may change, and refuses its bytes once it has. */
#include "symbolize/source.h"

#include "base/bytes.h"

static sc_status open_version(struct sci_source *source, const char *path,
                              struct sci_file_info *version)
{
    sc_status status = sci_os_open(path, &source->fd);
    source->is_open = status == SC_OK;
    if (status == SC_OK)
        status = sci_os_file_info(source->fd, version);
    return status == SC_OK && !version->is_regular ? SC_NOT_FOUND : status;
}

sc_status sci_source_open(struct sci_source *source, struct sci_store *store, const char *path)
{
    *source = (struct sci_source){.store = store};
    sc_status status = open_version(source, path, &source->version);
    if (status == SC_OK) {
        size_t length = sci_string_length(path);
        char *copy = sci_store_keep(store, length + 1);
        source->path = copy ? sci_copy(copy, path, length) : NULL;
        status = copy ? SC_OK : SC_NO_MEMORY;
    }
    if (status != SC_OK)
        sci_source_close(source);
    return status;
}

static bool is_same_version(const struct sci_file_info *a, const struct sci_file_info *b)
{
    return a->device == b->device && a->inode == b->inode && a->size_bytes == b->size_bytes &&
           a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

static bool read_file_version(struct sci_source *source, uint64_t offset, void *out, size_t size)
{
    struct sci_file_info now;
    size_t read_bytes = 0;
    sc_status status = source->is_open ? SC_OK : open_version(source, source->path, &now);
    if (status == SC_OK)
        status = sci_os_read(source->fd, offset, out, size, &read_bytes);
    /* A write sets the file's times before its bytes, so the check must follow the read. */
    if (status == SC_OK)
        status = sci_os_file_info(source->fd, &now);
    if (status == SC_OK && read_bytes == size && is_same_version(&now, &source->version))
        return true;
    if (status == SC_OK || status == SC_NOT_FOUND)
        source->store->saw_change = true;
    return sci_store_fail(source->store, SC_IO_ERROR);
}

bool sci_source_read(struct sci_source *source, uint64_t offset, void *out, size_t size)
{
    if (!sci_source_holds(source, offset, size))
        return false;
    if (!source->memory)
        return read_file_version(source, offset, out, size);
    sci_copy(out, source->memory + offset, size);
    return true;
}

void sci_source_close(struct sci_source *source)
{
    if (source->is_open)
        sci_os_close(source->fd);
    source->is_open = false;
}
