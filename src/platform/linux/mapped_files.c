/* Finds mapped files in /proc/self/maps. */
#include "platform/linux/maps.h"

/* *file follows the run of one file's mappings that the lines have come to. Anonymous mappings,
 * such as a .bss, do not end a run. The search goes past `address` while the run may yet show code.
 */
sc_status sci_os_find_mapped_file(uintptr_t address, struct sci_mapped_file *file)
{
    /* The first is empty once the main thread has ended. Under qemu, the second is qemu's own. */
    struct sci_maps_reader reader = {0};
    sc_status status = sci_open_maps(&reader, "/proc/self/maps");
    if (status == SC_UNSUPPORTED)
        status = sci_open_maps(&reader, "/proc/thread-self/maps");
    if (status != SC_OK)
        return status;
    bool has_header = false, has_code = false;
    *file = (struct sci_mapped_file){.path = file->path};
    for (struct sci_maps_line line; sci_read_maps_line(&reader, &line);) {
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
        sci_read_maps_path(&reader, starts_file ? file->path : NULL);
    }
    sci_os_close(reader.fd);
    file->is_image = has_header && has_code;
    if (reader.failed)
        return SC_IO_ERROR;
    return file->inode ? SC_OK : SC_NOT_FOUND;
}
