/* Names addresses in an ELF file that need not be loaded. */
#include "base/bytes.h"
#include "symbolize/binary.h"
#include "symbolize/debug_files.h"

struct sc_symbol_file {
    struct sci_binary *binary;
    struct sci_build_id build_id;
    char path[SCI_PATH_BYTES];
};

/* Notes which file this is, so that no later lookup answers from another one at its path. */
static sc_status identify_symbol_file(sc_symbol_file *file, const char *path,
                                      struct sci_binary_spec *spec)
{
    struct sci_store store = {.allowance = 64 << 20};
    struct sci_elf elf = {0};
    sc_status status = sci_elf_open(&elf, &store, path);
    if (elf.is_relocatable)
        status = SC_UNSUPPORTED;
    /* An absolute path outlasts a change of working directory. */
    if (status == SC_OK && !sci_os_file_path(elf.source.fd, file->path, sizeof file->path))
        sci_copy(file->path, path, sci_string_length_within(path, sizeof file->path - 1));
    spec->build_id = file->build_id = elf.build_id;
    spec->version = elf.source.version;
    sci_elf_discard(&elf);
    sci_store_release(&store);
    return store.trouble == SC_LIMIT_REACHED ? SC_BAD_FORMAT
           : status == SC_OK                 ? store.trouble
                                             : status;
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
    struct sci_binary_spec spec = {.paths = {file->path}, .wants_symbol_files = true};
    sc_status status = identify_symbol_file(file, path, &spec);
    if (status == SC_OK) {
        file->binary = sci_binary_create(&spec);
        status = file->binary ? SC_OK : SC_NO_MEMORY;
    }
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
    struct sci_answer answer = {
        .module = file->path,
        .module_offset = how & SC_RETURN_ADDRESS ? address - 1 : address,
        .build_id = file->build_id,
    };
    if (how & SC_MODULE_ONLY)
        return sci_place_fill(place, &answer);
    sc_status status = sci_binary_name(file->binary, place, &answer, how);
    sci_binary_shrink(file->binary, sci_symbols_limit());
    return status;
}

void sc_symbol_file_close(sc_symbol_file *file)
{
    if (file)
        sci_binary_destroy(file->binary);
    sci_unmap(file, sizeof *file);
}
