/* Names addresses in an ELF file that need not be loaded, through a cache of its own. */
#include "base/bytes.h"
#include "symbolize/binary.h"

struct sc_symbol_file {
    struct sci_cache cache;
    struct sci_binary binary;
    char path[SCI_PATH_BYTES];
};

/* Notes which file this is, so that no later lookup answers from another one at its path. */
static sc_status identify_symbol_file(sc_symbol_file *file, const char *path)
{
    sc_status status;
    struct sci_elf_object *elf = sci_elf_object_open(
        &file->cache, (struct sci_cache_key){.kind = SCI_CACHED_FILE}, path, &status);
    if (!elf)
        return status;
    /* An absolute path outlasts a change of working directory. */
    if (!sci_elf_object_real_path(elf, file->path)) {
        sci_fill(file->path, 0, sizeof file->path);
        sci_copy(file->path, path, sci_string_length_within(path, sizeof file->path - 1));
    }
    file->binary = (struct sci_binary){
        .path = file->path,
        .build_id = elf->build_id,
        .version = elf->version,
        .wants_symbol_files = true,
    };
    return elf->elf.header.e_type == ET_REL ? SC_UNSUPPORTED : SC_OK;
}

sc_status sc_symbol_file_open(const char *path, sc_symbol_file **opened)
{
    if (opened)
        *opened = NULL;
    if (!opened || !path)
        return SC_INVALID_ARGUMENT;
    sc_symbol_file *file = sci_map(sizeof *file);
    if (!file)
        return SC_NO_MEMORY;
    sci_cache_begin_lookup(&file->cache);
    sc_status status = identify_symbol_file(file, path);
    sci_close_elf_objects(&file->cache);
    sci_cache_end_lookup(&file->cache);
    if (status == SC_OK)
        *opened = file;
    else
        sc_symbol_file_close(file);
    return status;
}

sc_status sc_symbol_file_lookup(sc_symbol_file *file, sc_place *place, uint64_t address,
                                unsigned how)
{
    if (!file || !place)
        return SC_INVALID_ARGUMENT;
    if (how & SC_RETURN_ADDRESS)
        address--;
    if (how & SC_MODULE_ONLY)
        return sci_place_fill(place, &(struct sci_answer){.module = file->path,
                                                          .module_offset = address,
                                                          .build_id = &file->binary.build_id});
    sc_status status;
    if (sci_place_assign(place,
                         sci_binary_recall(&file->cache, file->binary.id, address, how, &status)))
        return status;
    return sci_binary_look_up(&file->cache, &file->binary, address, how, place);
}

void sc_symbol_file_close(sc_symbol_file *file)
{
    if (file)
        sci_cache_release(&file->cache);
    sci_unmap(file, sizeof *file);
}
