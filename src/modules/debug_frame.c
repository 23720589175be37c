/* Loads a module's .debug_frame, which is not in memory, for code that was built with no .eh_frame.
 * It is read from the module's own file, with an index of its FDEs, and then kept. */
#include "base/bytes.h"
#include "base/memory.h"
#include "base/sort.h"
#include "formats/compression.h"
#include "modules/records.h"

enum { MAX_DEBUG_FRAME_BYTES = 256 << 20, SMALLEST_FDE_BYTES = 24 };

static bool debug_fde_precedes(const void *a, const void *b)
{
    return ((const struct sci_debug_fde *)a)->code_start <
           ((const struct sci_debug_fde *)b)->code_start;
}

static void index_debug_frame(struct sci_debug_frame *loaded, const struct sci_module *module,
                              size_t capacity)
{
    struct sci_eh_fde fde = {0};
    uintptr_t position = loaded->frames.bytes.start;
    sc_status status;
    /* A linker leaves the FDEs of dropped functions at address 0. */
    while (loaded->fde_count < capacity &&
           (status = sci_eh_next_fde(&loaded->frames, &position, &fde)) != SC_NOT_FOUND)
        if (status == SC_OK && fde.code.start != module->bias && fde.code.start < fde.code.end)
            loaded->fdes[loaded->fde_count++] = (struct sci_debug_fde){fde.code.start, fde.record};
    sci_sort(loaded->fdes, loaded->fde_count, sizeof *loaded->fdes, debug_fde_precedes);
}

static bool read_debug_frame_contents(const struct sci_elf_reader *elf,
                                      const struct sci_elf_contents *contents, uint8_t *out)
{
    struct sci_compressed stream;
    if (!contents->compression)
        return elf->read(elf->source, contents->offset, out, contents->size_bytes);
    return sci_elf_open_stream(elf, contents, &stream) &&
           sci_expand(&stream, out, contents->size_bytes);
}

static bool is_file_of_module(const struct sci_module *module, const struct sci_elf_reader *elf,
                              sci_fd fd)
{
    struct sci_file_info info;
    struct sci_elf_build_id id;
    if (module->build_id_bytes == 0)
        return sci_os_file_info(fd, &info) == SC_OK && sci_module_is_file(module, &info);
    return sci_elf_find_build_id(elf, &id) && id.size == module->build_id_bytes &&
           sci_compare(id.bytes, module->build_id, id.size) == 0;
}

static sc_status read_debug_frame(const struct sci_module *module, struct sci_elf_file *file,
                                  struct sci_debug_frame **result)
{
    struct sci_elf_reader elf;
    struct Elf64_Shdr section;
    struct sci_elf_contents contents;
    if (!sci_elf_read_header(&elf, sci_read_elf_file, file) || !sci_elf_open_sections(&elf) ||
        !(sci_elf_find_section(&elf, ".debug_frame", &section) ||
          sci_elf_find_section(&elf, ".zdebug_frame", &section)) ||
        !is_file_of_module(module, &elf, file->fd) ||
        !sci_elf_locate_contents(&elf, &section, &contents) ||
        contents.size_bytes > MAX_DEBUG_FRAME_BYTES)
        return SC_NOT_FOUND;

    size_t capacity = contents.size_bytes / SMALLEST_FDE_BYTES;
    size_t index_bytes = sizeof **result + capacity * sizeof(struct sci_debug_fde);
    size_t mapped_bytes = index_bytes + contents.size_bytes;
    struct sci_debug_frame *loaded = sci_map(mapped_bytes);
    if (!loaded)
        return SC_NO_MEMORY;
    uint8_t *bytes = (uint8_t *)loaded + index_bytes;
    if (!read_debug_frame_contents(&elf, &contents, bytes)) {
        sci_unmap(loaded, mapped_bytes);
        return SC_NOT_FOUND;
    }
    loaded->mapped_bytes = mapped_bytes;
    loaded->frames =
        (struct sci_eh_frame){.bytes = {(uintptr_t)bytes, (uintptr_t)bytes + contents.size_bytes},
                              .displacement = module->bias,
                              .is_debug_frame = true};
    index_debug_frame(loaded, module, capacity);
    *result = loaded;
    return SC_OK;
}

/* Returns SC_NOT_FOUND if there is none to be had, and another failure if there may be later. */
static sc_status load_debug_frame(const struct sci_module *module, struct sci_debug_frame **result)
{
    const char *path = module->kind == SCI_MODULE_PROGRAM ? sci_os_program_file() : module->path;
    struct sci_elf_file file = {0};
    sc_status status = module->kind == SCI_MODULE_VDSO ? SC_NOT_FOUND : sci_os_open(path, &file.fd);
    if (status != SC_OK)
        return status == SC_IO_ERROR && !sci_os_is_forbidden(path) ? status : SC_NOT_FOUND;
    status = read_debug_frame(module, &file, result);
    sci_os_close(file.fd);
    return file.has_failed ? SC_IO_ERROR : status;
}

/* Returns NULL if it cannot be told for now. */
static const struct sci_debug_frame *debug_frame_of(const struct sci_module *module)
{
    static struct sci_debug_frame none;
    struct sci_debug_frame *known = atomic_load(&module->record->debug_frame), *loaded = &none;
    if (known || atomic_load(&module->record->awaits_file))
        return known;
    sc_status status = load_debug_frame(module, &loaded);
    if (status != SC_OK && status != SC_NOT_FOUND)
        return NULL;
    if (atomic_compare_exchange_strong(&module->record->debug_frame, &known, loaded))
        return loaded;
    if (loaded != &none)
        sci_unmap(loaded, loaded->mapped_bytes);
    return known;
}

bool sci_module_find_debug_fde(const struct sci_module *module, uintptr_t address,
                               struct sci_eh_frame *frames, struct sci_eh_fde *fde)
{
    const struct sci_debug_frame *loaded = debug_frame_of(module);
    if (!loaded || loaded->fde_count == 0)
        return false;
    const struct sci_debug_fde *entry = loaded->fdes;
    for (size_t count = loaded->fde_count; count > 1; count -= count / 2)
        if (entry[count / 2].code_start <= address)
            entry += count / 2;
    *frames = loaded->frames;
    fde->cie.record = 0;
    return sci_eh_read_fde(frames, entry->record, fde) == SC_OK &&
           sci_span_holds(fde->code, address);
}
