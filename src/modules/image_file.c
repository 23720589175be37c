/* Finds the file behind a loaded image. It is opened only for what memory does not tell: its
 * identity if there is no build id, and the place of .eh_frame if there is no index. */
#include "base/bytes.h"
#include "formats/elf_image.h"
#include "modules/records.h"

static bool read_image_file_part(sci_fd fd, uint64_t offset, void *out, size_t size)
{
    size_t read_bytes = 0;
    return sci_os_read(fd, offset, out, size, &read_bytes) == SC_OK && read_bytes == size;
}

static bool read_image_section(sci_fd fd, const struct sci_image_header *header, size_t index,
                               struct sci_image_section *section)
{
    return index < header->section_count &&
           read_image_file_part(fd, header->sections_offset + index * sizeof *section, section,
                                sizeof *section);
}

/* `gcc -static` and musl-gcc leave the index out. */
static void find_frames_section(sci_fd fd, struct sci_module *module)
{
    static const char wanted[] = ".eh_frame";
    struct sci_image_header header;
    struct sci_image_section names, section;
    if (!read_image_file_part(fd, 0, &header, sizeof header) ||
        !read_image_section(fd, &header, header.names_section, &names))
        return;
    for (size_t i = 0; read_image_section(fd, &header, i, &section); i++) {
        char name[sizeof wanted];
        uintptr_t start = module->bias + (uintptr_t)section.address;
        if (section.address != 0 && sci_span_holds(module->span, start) &&
            section.size_bytes <= module->span.end - start &&
            read_image_file_part(fd, names.offset + section.name, name, sizeof name) &&
            sci_compare(name, wanted, sizeof wanted) == 0) {
            module->tables.frames = (struct sci_span){start, start + (uintptr_t)section.size_bytes};
            return;
        }
    }
}

/* Returns false unless `path` is the mapped file. */
static bool inspect_image_file(const char *path, uint64_t inode, struct sci_module *module)
{
    sci_fd fd;
    struct sci_file_info info;
    if (sci_os_open(path, &fd) != SC_OK)
        return false;
    /* Devices are not compared: overlayfs and btrfs report another one for a mapping. */
    bool is_mapped = sci_os_file_info(fd, &info) == SC_OK && info.inode == inode;
    if (is_mapped) {
        module->file = info;
        if (!module->tables.frames.start)
            find_frames_section(fd, module);
    }
    sci_os_close(fd);
    return is_mapped;
}

static SCI_NOINLINE void copy_loader_name(const struct sci_image *image, char path[SCI_PATH_BYTES])
{
    struct sci_window window;
    sci_window_open(&window, (struct sci_span){0});
    uintptr_t name = 0;
    size_t length = 0;
    if (sci_window_read(&window, image->name_slot, &name))
        while (length < SCI_PATH_BYTES - 1 &&
               sci_window_copy(&window, name + length, path + length, 1) && path[length])
            length++;
    path[length] = 0;
}

bool sci_read_image_file(const struct sci_image *image, struct sci_module *module,
                         char path[SCI_PATH_BYTES])
{
    module->path = module->kind == SCI_MODULE_VDSO ? "[vdso]" : path;
    bool needs_file = module->build_id_bytes == 0 || !module->tables.frames.start;
    copy_loader_name(image, path);
    if (module->kind == SCI_MODULE_VDSO || (path[0] == '/' && !needs_file))
        return true;

    struct sci_mapped_file mapped = {.path = path};
    if (!sci_os_find_mapped_file(image->header, &mapped) || mapped.start != image->header) {
        if (module->kind != SCI_MODULE_PROGRAM ||
            sci_os_read_link(sci_os_program_file(), path, SCI_PATH_BYTES) != SC_OK)
            copy_loader_name(image, path);
    } else if (needs_file && !inspect_image_file(path, mapped.inode, module) &&
               module->kind == SCI_MODULE_PROGRAM) {
        inspect_image_file(sci_os_program_file(), mapped.inode, module);
    }
    return needs_file ? module->file.inode != 0 : path[0] == '/';
}

bool sci_opens_are_failing(void)
{
    sci_fd fd;
    sc_status status = sci_os_open(sci_os_program_file(), &fd);
    if (status == SC_OK)
        sci_os_close(fd);
    return status == SC_IO_ERROR;
}
