/* Works out what a loaded image is: from its memory and, where that does not tell, from its file.
 * Every read is checked, since a program may protect its pages, or be unloading the image. */
#include "base/bytes.h"
#include "base/checked_read.h"
#include "base/hash_table.h"
#include "modules/records.h"

const struct sci_segment *sci_segment_at(const struct sci_module *module, uintptr_t address)
{
    for (size_t i = 0; i < module->segment_count; i++)
        if (sci_span_holds(sci_pages_of(module->segments[i].span), address))
            return &module->segments[i];
    return NULL;
}

/* ---- Memory ---- */

static bool read_image_memory(struct sci_module_draft *draft, uintptr_t address, void *out,
                              size_t size)
{
    return draft->may_be_unloaded ? sci_os_read_memory_in_run(&draft->reads, address, out, size)
                                  : sci_read_checked(address, out, size) == size;
}

static bool read_image_at_offset(void *source, uint64_t offset, void *out, size_t size)
{
    struct sci_module_draft *draft = source;
    return read_image_memory(draft, draft->image.header + (uintptr_t)offset, out, size);
}

static void add_to_image_hash(uint64_t *hash, const void *bytes, size_t size)
{
    *hash = *hash * SCI_GOLDEN_RATIO + sci_hash_bytes(bytes, size);
}

/* Returns the hash of the loader's name for the image, and copies it unless `copy` is NULL. */
static uint64_t read_loader_name(struct sci_module_draft *draft, char *copy)
{
    enum { PIECE_BYTES = 128 };
    uintptr_t name = 0;
    size_t length = 0;
    uint64_t hash = 0;
    if (draft->module.kind == SCI_MODULE_PROGRAM)
        name = (uintptr_t)sci_os_program_name(); /* The loader may have none for it. */
    bool goes_on = name || (draft->image.name_slot &&
                            read_image_memory(draft, draft->image.name_slot, &name, sizeof name));
    while (goes_on && length + PIECE_BYTES < SCI_PATH_BYTES) {
        /* Pieces are aligned, so that none runs from the name's last page into the next. */
        char piece[PIECE_BYTES];
        size_t size = PIECE_BYTES - (name + length) % PIECE_BYTES;
        size_t used = read_image_memory(draft, name + length, piece, size)
                          ? sci_string_length_within(piece, size)
                          : 0;
        for (size_t i = 0; i < used; i++)
            hash = (hash + (unsigned char)piece[i]) * SCI_GOLDEN_RATIO;
        if (copy)
            sci_copy(copy + length, piece, used);
        length += used;
        goes_on = used == size;
    }
    if (copy)
        copy[length] = '\0';
    sci_os_end_memory_run(&draft->reads);
    return hash;
}

static struct sci_span span_in_memory(const struct sci_module *module, uint64_t file_address,
                                      uint64_t size)
{
    uintptr_t start = module->bias + (uintptr_t)file_address;
    return (struct sci_span){start, start + (uintptr_t)size};
}

static void add_loaded_segment(struct sci_module_draft *draft, const struct Elf64_Phdr *header)
{
    struct sci_module *module = &draft->module;
    if (module->segment_count == 0)
        module->bias = module->span.start - (uintptr_t)(header->p_vaddr - header->p_offset);
    struct sci_span span = span_in_memory(module, header->p_vaddr, header->p_memsz);
    module->span.end = SCI_MAX(module->span.end, span.end);
    if (header->p_flags & PF_X)
        module->code =
            (struct sci_span){module->code.end ? module->code.start : span.start, span.end};
    if (module->segment_count < SCI_MAX_SEGMENTS) {
        draft->segments[module->segment_count++] =
            (struct sci_segment){span, header->p_offset, header->p_flags};
        return;
    }
    struct sci_segment *last = &draft->segments[SCI_MAX_SEGMENTS - 1];
    last->span.end = span.end;
    last->flags |= header->p_flags;
}

/* Returns the rest of the readable segment that holds `address`, or an empty span. */
static struct sci_span readable_from(const struct sci_module *module, uintptr_t address)
{
    const struct sci_segment *segment = sci_segment_at(module, address);
    if (!segment || !(segment->flags & PF_R) || !sci_span_holds(segment->span, address))
        return (struct sci_span){0};
    return (struct sci_span){address, segment->span.end};
}

static void find_loaded_tables(struct sci_module_draft *draft, struct sci_span index)
{
    uint8_t head[SCI_EH_INDEX_HEAD_BYTES];
    if (readable_from(&draft->module, index.start).end < index.end ||
        !read_image_memory(draft, index.start, head, sizeof head))
        return;
    draft->module.tables.index = index;
    draft->module.tables.frames =
        readable_from(&draft->module, sci_eh_frame_from_index(head, index.start));
}

static void find_loaded_build_id(struct sci_module_draft *draft, const struct sci_elf_reader *elf,
                                 struct sci_span notes, uint64_t alignment)
{
    struct sci_elf_build_id id;
    if (draft->module.build_id_bytes > 0 ||
        !sci_elf_search_notes(elf, notes.start - draft->image.header, notes.end - notes.start,
                              alignment, &id))
        return;
    sci_copy(draft->module.build_id, id.bytes, id.size);
    draft->module.build_id_bytes = (uint32_t)id.size;
    add_to_image_hash(&draft->fingerprint, id.bytes, id.size);
}

/* Returns false if a program header could not be read. */
static bool read_program_headers(struct sci_module_draft *draft, const struct sci_elf_reader *elf)
{
    struct sci_module *module = &draft->module;
    struct Elf64_Phdr header;
    size_t count = 0;
    for (; sci_elf_read_segment(elf, count, &header); count++) {
        add_to_image_hash(&draft->fingerprint, &header, sizeof header);
        if (header.p_type == PT_LOAD)
            add_loaded_segment(draft, &header);
    }
    /* The other kinds may come first, but can only be placed once the segments are known. */
    for (size_t index = 0; index < count; index++) {
        if (!sci_elf_read_segment(elf, index, &header))
            return false;
        struct sci_span span = span_in_memory(module, header.p_vaddr, header.p_memsz);
        if (header.p_type == PT_DYNAMIC)
            module->dynamic = span;
        else if (header.p_type == PT_NOTE)
            find_loaded_build_id(draft, elf, span, header.p_align);
        else if (header.p_type == PT_GNU_EH_FRAME)
            find_loaded_tables(draft, span);
    }
    return count == elf->header.e_phnum && module->segment_count > 0;
}

bool sci_read_image(const struct sci_image *image, bool is_in_use, struct sci_module_draft *draft)
{
    struct sci_module *module = &draft->module;
    *draft = (struct sci_module_draft){
        .module = {.segments = draft->segments, .span.start = image->header, .path = ""},
        .image = *image};
    if (image->header == sci_os_program_image())
        module->kind = SCI_MODULE_PROGRAM;
    else if (image->header == sci_os_vdso_image())
        module->kind = SCI_MODULE_VDSO;
    /* The image that holds this library can go, but its records go with it. */
    module->is_permanent = module->kind != SCI_MODULE_LIBRARY || image->header == SCI_OWN_IMAGE ||
                           (image->dynamic && sci_os_was_loaded_at_start(image->dynamic));
    draft->may_be_unloaded = !is_in_use && !module->is_permanent;

    struct sci_elf_reader elf;
    if (!image->header || !sci_elf_read_header(&elf, read_image_at_offset, draft) ||
        !read_program_headers(draft, &elf) ||
        (image->dynamic && image->dynamic != module->dynamic.start)) {
        sci_os_end_memory_run(&draft->reads);
        return false;
    }
    draft->header_hash = sci_hash_bytes(&elf.header, sizeof elf.header);
    draft->name_hash = read_loader_name(draft, NULL);
    draft->fingerprint += draft->name_hash;
    if (!module->is_permanent && module->dynamic.start)
        module->is_permanent = sci_os_was_loaded_at_start(module->dynamic.start);
    if (module->kind == SCI_MODULE_VDSO) {
        /* Its section headers are mapped too, behind its one segment. */
        uint64_t end = elf.header.e_shoff + (uint64_t)elf.header.e_shnum * elf.header.e_shentsize;
        module->span.end = SCI_MAX(module->span.end, image->header + (uintptr_t)end);
    }
    return true;
}

uint64_t sci_hash_image_contents(struct sci_module_draft *draft)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < draft->module.segment_count; i++) {
        const struct sci_segment *segment = &draft->segments[i];
        uint8_t piece[1024];
        for (uintptr_t at = segment->span.start; at < segment->span.end && !(segment->flags & PF_W);
             at += sizeof piece) {
            size_t size = SCI_MIN(sizeof piece, segment->span.end - at);
            if (!read_image_memory(draft, at, piece, size))
                break;
            add_to_image_hash(&hash, piece, size);
        }
    }
    sci_os_end_memory_run(&draft->reads);
    return hash;
}

/* ---- The file ----
 * It is opened only for what memory does not tell: its identity if there is no build id, and the
 * place of .eh_frame if there is no index, as with `gcc -static` and musl-gcc. */

bool sci_read_elf_file(void *source, uint64_t offset, void *out, size_t size)
{
    struct sci_elf_file *file = source;
    size_t read_bytes = 0;
    if (sci_os_read(file->fd, offset, out, size, &read_bytes) != SC_OK)
        file->has_failed = true;
    return !file->has_failed && read_bytes == size;
}

bool sci_describe_named_file(struct sci_module_draft *draft, char path[SCI_PATH_BYTES],
                             struct sci_file_info *info)
{
    sci_fd fd;
    read_loader_name(draft, path);
    if (path[0] != '/' || sci_os_open(path, &fd) != SC_OK)
        return false;
    bool is_described = sci_os_file_info(fd, info) == SC_OK;
    sci_os_close(fd);
    return is_described;
}

static bool image_needs_file(const struct sci_module *module)
{
    return module->build_id_bytes == 0 || !module->tables.frames.start;
}

static void find_frames_in_file(struct sci_module *module, struct sci_elf_reader *elf)
{
    struct Elf64_Shdr section;
    if (!sci_elf_open_sections(elf) || !sci_elf_find_section(elf, ".eh_frame", &section) ||
        !(section.sh_flags & SHF_ALLOC))
        return;
    struct sci_span frames = span_in_memory(module, section.sh_addr, section.sh_size);
    if (frames.start <= frames.end && frames.end <= readable_from(module, frames.start).end)
        module->tables.frames = frames;
}

/* Each read of an image that is being replaced may meet another one. A file stays as it is. */
static bool file_fits_draft(const struct sci_elf_reader *elf, const struct sci_module_draft *draft)
{
    if (sci_hash_bytes(&elf->header, sizeof elf->header) != draft->header_hash)
        return false;
    if (!draft->may_be_unloaded)
        return true;
    uint64_t fingerprint = 0;
    struct Elf64_Phdr header;
    for (size_t index = 0; sci_elf_read_segment(elf, index, &header); index++)
        add_to_image_hash(&fingerprint, &header, sizeof header);
    struct sci_elf_build_id id;
    if (sci_elf_find_build_id(elf, &id))
        add_to_image_hash(&fingerprint, id.bytes, id.size);
    return fingerprint + draft->name_hash == draft->fingerprint;
}

/* Takes what the module needs from the file at `path`, if that fits the draft and has, unless it is
 * 0, this inode. Returns SC_NOT_FOUND if not, and SC_IO_ERROR if it may work later. */
static sc_status inspect_image_file(struct sci_module_draft *draft, const char *path,
                                    uint64_t inode)
{
    struct sci_elf_file file = {0};
    sc_status status = sci_os_open(path, &file.fd);
    if (status != SC_OK)
        return status == SC_IO_ERROR && !sci_os_is_forbidden(path) ? SC_IO_ERROR : SC_NOT_FOUND;
    struct sci_file_info info;
    struct sci_elf_reader elf;
    file.has_failed = sci_os_file_info(file.fd, &info) != SC_OK;
    /* Devices are not compared: overlayfs and btrfs report another one for a mapping. */
    bool has_inode = !file.has_failed && (inode == 0 || info.inode == inode);
    bool is_mapped = has_inode && sci_elf_read_header(&elf, sci_read_elf_file, &file) &&
                     file_fits_draft(&elf, draft);
    draft->is_mixed |= inode != 0 && has_inode && !is_mapped && !file.has_failed;
    if (is_mapped) {
        draft->module.file = info;
        if (!draft->module.tables.frames.start)
            find_frames_in_file(&draft->module, &elf);
    }
    sci_os_close(file.fd);
    return file.has_failed ? SC_IO_ERROR : is_mapped ? SC_OK : SC_NOT_FOUND;
}

/* The kernel's link leads to the loader instead if that was run by name. */
static sc_status find_program_file(struct sci_module_draft *draft, char path[SCI_PATH_BYTES])
{
    static const char deleted[] = " (deleted)";
    sc_status status = inspect_image_file(draft, sci_os_program_file(), 0);
    if (sci_os_read_link(sci_os_program_file(), path, SCI_PATH_BYTES) != SC_OK) {
        path[0] = '\0';
        return SC_NOT_FOUND;
    }
    size_t length = sci_string_length(path);
    if (length >= sizeof deleted &&
        sci_string_equals(path + length - (sizeof deleted - 1), deleted))
        path[length - (sizeof deleted - 1)] = '\0';
    return status;
}

/* A program may have moved its text to huge pages, which have no file, so data is asked about
 * first. Unless it succeeds, it leaves the path with no set value. */
static sc_status find_mapped_path(const struct sci_module *module, struct sci_mapped_file *mapped)
{
    for (size_t i = module->segment_count; i-- > 0;) {
        sc_status status = sci_os_find_mapped_file(module->segments[i].span.start, mapped);
        if (status == SC_OK ? mapped->holds_address : status != SC_NOT_FOUND)
            return status;
    }
    return SC_NOT_FOUND;
}

bool sci_read_image_file(struct sci_module_draft *draft, char path[SCI_PATH_BYTES])
{
    struct sci_module *module = &draft->module;
    if (module->kind == SCI_MODULE_VDSO) {
        module->path = "[vdso]";
        return true;
    }
    module->path = path;
    sc_status status =
        module->kind == SCI_MODULE_PROGRAM ? find_program_file(draft, path) : SC_NOT_FOUND;
    if (status != SC_NOT_FOUND)
        return status == SC_OK;
    draft->is_mixed = read_loader_name(draft, path) != draft->name_hash;
    /* If the image may have been unloaded, the name may be the next one's, or freed memory. */
    if (module->kind != SCI_MODULE_PROGRAM && path[0] == '/' && !image_needs_file(module) &&
        (!draft->may_be_unloaded || inspect_image_file(draft, path, 0) == SC_OK))
        return true;

    /* The loader's name may be relative, or lead to a newer file. The kernel knows the right one.
     */
    struct sci_mapped_file mapped = {.path = path};
    status = find_mapped_path(module, &mapped);
    if (status != SC_OK)
        draft->is_mixed |=
            read_loader_name(draft, path) != draft->name_hash || status == SC_NOT_FOUND;
    else if (image_needs_file(module))
        status = inspect_image_file(draft, path, mapped.inode);
    else if (draft->may_be_unloaded)
        inspect_image_file(draft, path, mapped.inode); /* Only to learn whether it is mixed. */
    return status != SC_IO_ERROR;
}
