/* Looks where GDB looks. A candidate must have the expected build id or, failing one, checksum. */
#include "symbolize/debug_files.h"

#include "base/bytes.h"
#include "formats/checksums.h"

#include <sancommon/writer.h>

struct wanted_file {
    struct sci_build_id build_id;
    bool has_checksum;
    uint32_t checksum;
    bool lacks_symbols; /* Then a file with no DWARF is better than none. */
};

sc_status sci_elf_open(struct sci_elf *elf, struct sci_store *store, const char *path)
{
    sc_status status = sci_source_open(&elf->source, store, path);
    if (status == SC_OK && !sci_elf_load(elf))
        status = store->trouble == SC_OK ? SC_BAD_FORMAT : store->trouble;
    if (status == SC_IO_ERROR)
        sci_store_fail(store, status);
    if (status != SC_OK)
        sci_elf_discard(elf);
    return status;
}

static bool file_has_checksum(struct sci_source *source, uint32_t expected)
{
    enum { PIECE_BYTES = 64 * 1024, MAX_CHECKED_BYTES = 1 << 30 };
    if (source->version.size_bytes > MAX_CHECKED_BYTES)
        return false;
    struct sci_store *store = source->store;
    store->new_records.count = 0;
    uint8_t *piece = sci_store_add(store, &store->new_records, 1, PIECE_BYTES);
    uint32_t checksum = 0;
    for (uint64_t at = 0; at < source->version.size_bytes; at += PIECE_BYTES) {
        size_t size = SCI_MIN(source->version.size_bytes - at, (uint64_t)PIECE_BYTES);
        if (!piece || !sci_source_read(source, at, piece, size))
            return false;
        checksum = sci_crc32(checksum, piece, size);
    }
    return checksum == expected;
}

static bool try_debug_path(struct sci_file_search *search, const struct wanted_file *wanted,
                           struct sci_elf *found, const char *root, const char *folder,
                           const char *subfolder, const char *name)
{
    size_t length =
        sc_snprintf(search->path, sizeof search->path, "%s%s%s%s", root, folder, subfolder, name);
    if (length >= sizeof search->path || sci_elf_open(found, search->store, search->path) != SC_OK)
        return false;
    bool matches =
        wanted->build_id.size && found->build_id.size
            ? sci_build_ids_match(&wanted->build_id, &found->build_id)
            : wanted->has_checksum && file_has_checksum(&found->source, wanted->checksum);
    /* A link may lead back to the stripped file, which has the same build id. */
    if (matches && (sci_elf_find(found, "debug_info") || sci_elf_find(found, "debug_str") ||
                    (wanted->lacks_symbols && sci_elf_find(found, "symtab"))))
        return true;
    sci_elf_discard(found);
    return false;
}

static bool try_build_id_path(struct sci_file_search *search, const struct wanted_file *wanted,
                              struct sci_elf *found)
{
    /* The first byte names a folder. */
    char name[1 + SCI_BUILD_ID_TEXT_BYTES];
    if (wanted->build_id.size < 2)
        return false;
    sci_build_id_format(&wanted->build_id, name + 1);
    sci_move(name, name + 1, 2);
    name[2] = '/';
    return try_debug_path(search, wanted, found, search->root, "/.build-id/", name, ".debug");
}

/* Returns the folder that really holds a file, with its last slash. */
static const char *folder_of_file(struct sci_file_search *search, const struct sci_source *source)
{
    if (!source->is_open || !sci_os_file_path(source->fd, search->folder, sizeof search->folder))
        sc_snprintf(search->folder, sizeof search->folder, "%s", source->path);
    size_t length = sci_string_length(search->folder);
    while (length > 0 && search->folder[length - 1] != '/')
        length--;
    search->folder[length] = '\0';
    return search->folder;
}

/* Returns the file name that starts a link section, or NULL, and leaves `rest` after it. */
static const char *read_debug_link(struct sci_elf *elf, const char *section_name,
                                   struct sci_cursor *rest)
{
    struct sci_section link = sci_elf_contents(elf, sci_elf_find(elf, section_name));
    *rest = sci_section_view(&link, 0, SCI_PATH_BYTES);
    return sci_cursor_string(rest);
}

bool sci_find_debug_file(struct sci_file_search *search, const struct sci_build_id *build_id,
                         struct sci_elf *stripped, struct sci_elf *found)
{
    struct wanted_file wanted = {.build_id = *build_id,
                                 .lacks_symbols = !sci_elf_find(stripped, "symtab")};
    if (try_build_id_path(search, &wanted, found))
        return true;
    struct sci_cursor rest;
    const char *name = read_debug_link(stripped, "gnu_debuglink", &rest);
    if (!name || !stripped->source.path)
        return false;
    sci_cursor_skip(&rest, 3 - sci_string_length(name) % 4);
    wanted.checksum = (uint32_t)sci_cursor_number(&rest, 4);
    wanted.has_checksum = !sci_cursor_failed(&rest);
    const char *folder = folder_of_file(search, &stripped->source);
    return try_debug_path(search, &wanted, found, "", folder, "", name) ||
           try_debug_path(search, &wanted, found, "", folder, ".debug/", name) ||
           try_debug_path(search, &wanted, found, search->root, folder, "", name);
}

bool sci_find_alternate_file(struct sci_file_search *search, struct sci_elf *debug,
                             struct sci_elf *found)
{
    struct sci_cursor rest;
    const char *name = read_debug_link(debug, "gnu_debugaltlink", &rest);
    if (!name || !debug->source.path)
        return false;
    struct wanted_file wanted = {.build_id = sci_build_id_from(rest.at, sci_cursor_left(&rest))};
    const char *folder = name[0] == '/' ? "" : folder_of_file(search, &debug->source);
    return try_debug_path(search, &wanted, found, "", folder, "", name) ||
           try_build_id_path(search, &wanted, found);
}
