/* Finds the files of a binary, where GDB looks for them, and takes only those that prove to belong.
 * A search that finds nothing is cached too.
 *
 * A module's own file must have the build id that is in memory or, with none, the device, inode,
 * size and time of the mapped file. A debug file proves itself by build id, or else by the CRC-32
 * in the link. dwz's file has the id in its link, and a split unit has its skeleton's id. */
#include "base/bytes.h"
#include "formats/checksums.h"
#include "symbolize/binary.h"

#include <sancommon/writer.h>

#include <stdarg.h>

struct file_search {
    struct sci_cache *cache;
    struct sci_cache_key key;
    const struct sci_binary *binary;
    sci_file_test *belongs;
    void *context;

    struct search_buffers {
        char path[SCI_PATH_BYTES], near[SCI_PATH_BYTES];
    } * buffers;
    struct sci_elf_object *found;
};

static struct sci_cache_key key_for_role(uint64_t owner, enum sci_file_role role)
{
    return (struct sci_cache_key){SCI_CACHED_FILE, owner, role};
}

static struct sci_elf_object *unless_missing(struct sci_elf_object *file)
{
    return file && file->origin != SCI_FILE_MISSING ? file : NULL;
}

/* Caches `file`, or that there is none, and returns it. */
static struct sci_elf_object *remember_file(struct sci_cache *cache, struct sci_cache_key key,
                                            struct sci_elf_object *file)
{
    struct sci_elf_object *kept = file ? file : sci_cache_take(cache, key, sizeof *kept);
    if (kept)
        kept->cache = cache;
    sci_cache_publish(cache, kept);
    return file;
}

/* Returns false if there is no need to search, or no way, as for an announced object. `found` is
 * then the result. */
static bool begin_file_search(struct file_search *search)
{
    struct sci_elf_object *cached = sci_elf_object_find(search->cache, search->key);
    search->found = unless_missing(cached);
    if (!cached && search->binary->path)
        search->buffers =
            sci_scratch_buffer(search->cache, SCI_SCRATCH_TEXT, sizeof *search->buffers);
    return search->buffers != NULL;
}

static struct sci_elf_object *end_file_search(struct file_search *search)
{
    return remember_file(search->cache, search->key, search->found);
}

/* Does nothing once a file is found. */
__attribute__((format(printf, 2, 3))) static void try_path(struct file_search *search,
                                                           const char *format, ...)
{
    if (search->found || search->cache->trouble != SC_OK)
        return;
    char *path = search->buffers->path;
    sc_writer writer = sc_writer_to_buffer(path, SCI_PATH_BYTES);
    va_list arguments;
    va_start(arguments, format);
    sc_status status = sc_vprintf(&writer, format, arguments);
    va_end(arguments);
    struct sci_elf_object *file =
        status == SC_OK ? sci_elf_object_open(search->cache, search->key, path, &status) : NULL;
    if (file && search->belongs(file, search->context))
        search->found = file;
}

/* Returns where `file` really is, or else a copy of `otherwise`. It lasts until the next call. */
static char *real_path_of(struct file_search *search, struct sci_elf_object *file,
                          const char *otherwise)
{
    char *near = search->buffers->near;
    if (!file || !sci_elf_object_real_path(file, near))
        sc_snprintf(near, SCI_PATH_BYTES, "%s", otherwise);
    return near;
}

/* The same for its folder, with the last slash. */
static const char *real_folder_of(struct file_search *search, struct sci_elf_object *file,
                                  const char *otherwise)
{
    char *path = real_path_of(search, file, otherwise);
    path[sci_base_name(path) - path] = '\0';
    return path;
}

static const char *debug_root_of(const struct sci_binary *binary)
{
    return binary->debug_root ? binary->debug_root : "/usr/lib/debug";
}

static bool build_ids_match(const struct sci_elf_build_id *a, const struct sci_elf_build_id *b)
{
    return a->size && a->size == b->size && sci_compare(a->bytes, b->bytes, a->size) == 0;
}

static void try_debuginfod_folder(struct file_search *search, const char *variable,
                                  const char *subfolder, const char *id)
{
    const char *folder = sci_os_environment(variable);
    if (folder && folder[0])
        try_path(search, "%s%s/%s/debuginfo", folder, subfolder, id);
}

static void try_build_id_folder(struct file_search *search, const struct sci_elf_build_id *build_id)
{
    char id[SCI_BUILD_ID_TEXT_BYTES];
    sci_spell_build_id(build_id, id);
    if (build_id->size >= 2)
        try_path(search, "%s/.build-id/%.2s/%s.debug", debug_root_of(search->binary), id, id + 2);
}

/* Tries where debuginfod's client keeps what it has fetched. */
static void try_debuginfod_cache(struct file_search *search,
                                 const struct sci_elf_build_id *build_id)
{
    char id[SCI_BUILD_ID_TEXT_BYTES];
    sci_spell_build_id(build_id, id);
    if (build_id->size == 0)
        return;
    try_debuginfod_folder(search, "DEBUGINFOD_CACHE_PATH", "", id);
    try_debuginfod_folder(search, "XDG_CACHE_HOME", "/debuginfod_client", id);
    try_debuginfod_folder(search, "HOME", "/.cache/debuginfod_client", id);
    try_debuginfod_folder(search, "HOME", "/.debuginfod_client_cache", id);
}

/* ---- The binary itself ---- */

static bool is_file_of_binary(const struct sci_binary *binary, const struct sci_elf_object *file)
{
    if (binary->build_id.size)
        return build_ids_match(&binary->build_id, &file->build_id);
    const struct sci_file_info *wanted = &binary->version, *found = &file->version;
    return wanted->inode && wanted->inode == found->inode && wanted->device == found->device &&
           wanted->size_bytes == found->size_bytes && wanted->modified_ns == found->modified_ns;
}

/* A failure is not cached, since the file may come back. */
struct sci_elf_object *sci_own_file(struct sci_cache *cache, const struct sci_binary *binary)
{
    struct sci_cache_key key = key_for_role(binary->id, SCI_ROLE_OWN_FILE);
    struct sci_elf_object *file = sci_elf_object_find(cache, key);
    if (file)
        return file;
    if (binary->memory)
        file = sci_elf_object_in_memory(cache, key, binary->memory, binary->memory_bytes);
    const char *paths[] = {binary->lasting_path, binary->path};
    for (size_t i = 0; i < SCI_COUNT(paths) && !file && !binary->memory; i++) {
        sc_status status;
        file = paths[i] ? sci_elf_object_open(cache, key, paths[i], &status) : NULL;
        if (file && !is_file_of_binary(binary, file))
            file = NULL;
    }
    return sci_cache_publish(cache, file);
}

struct sci_elf_object *sci_loaded_image(struct sci_cache *cache, const struct sci_binary *binary)
{
    struct sci_cache_key key = key_for_role(binary->id, SCI_ROLE_LOADED_IMAGE);
    struct sci_elf_object *image = sci_elf_object_find(cache, key);
    if (image || !binary->module)
        return image;
    return sci_cache_publish(cache, sci_elf_object_loaded(cache, key, binary->module));
}

struct sci_elf_object *sci_mini_debug_file(struct sci_elf_object *own)
{
    if (!own || !own->sections[SCI_GNU_DEBUGDATA].size)
        return NULL;
    struct sci_cache_key key = key_for_role(own->serial, SCI_ROLE_MINI_DEBUG_FILE);
    struct sci_elf_object *cached = sci_elf_object_find(own->cache, key);
    return cached ? unless_missing(cached)
                  : remember_file(own->cache, key, sci_elf_object_unpacked(own, key));
}

/* ---- The separate debug file ---- */

struct debug_link {
    const struct sci_elf_build_id *build_id;
    bool has_checksum;
    uint32_t checksum;
    bool lacks_symbols; /* Then a file with no DWARF is better than none. */
};

static bool file_has_checksum(struct sci_elf_object *file, uint32_t expected)
{
    enum { PIECE_BYTES = 64 * 1024, MAX_CHECKED_BYTES = 1 << 30 };
    uint64_t size = file->whole.size;
    uint8_t *piece = sci_scratch_buffer(file->cache, SCI_SCRATCH_STREAM, PIECE_BYTES);
    if (!piece || size > MAX_CHECKED_BYTES)
        return false;
    uint32_t checksum = 0;
    for (uint64_t at = 0; at < size; at += PIECE_BYTES) {
        size_t piece_bytes = SCI_MIN(size - at, (uint64_t)PIECE_BYTES);
        if (!sci_elf_object_read(file, at, piece, piece_bytes))
            return false;
        checksum = sci_crc32(checksum, piece, piece_bytes);
    }
    return checksum == expected;
}

static bool is_linked_debug_file(struct sci_elf_object *file, void *context)
{
    const struct debug_link *link = context;
    /* A link may lead back to the stripped file, which has the same build id. */
    if (!file->sections[SCI_DEBUG_INFO].size &&
        !(link->lacks_symbols && file->sections[SCI_SYMTAB].size))
        return false;
    if (link->build_id->size && file->build_id.size)
        return build_ids_match(link->build_id, &file->build_id);
    return link->has_checksum && file_has_checksum(file, link->checksum);
}

/* .gnu_debuglink holds a file name, padding to four bytes, and a CRC-32. */
static void follow_debug_link(struct file_search *search, struct sci_elf_object *own,
                              struct debug_link *link)
{
    struct sci_cursor cursor =
        sci_section_view(&own->sections[SCI_GNU_DEBUGLINK], 0, SCI_PATH_BYTES);
    const char *name = sci_cursor_string(&cursor);
    if (!name)
        return;
    sci_cursor_skip(&cursor, 3 - sci_string_length(name) % 4);
    link->checksum = (uint32_t)sci_cursor_number(&cursor, 4);
    link->has_checksum = !sci_cursor_failed(&cursor);
    const char *folder = real_folder_of(search, own, search->binary->path);
    try_path(search, "%s%s", folder, name);
    try_path(search, "%s.debug/%s", folder, name);
    try_path(search, "%s%s%s", debug_root_of(search->binary), folder, name);
}

struct sci_elf_object *sci_debug_file(struct sci_cache *cache, const struct sci_binary *binary,
                                      struct sci_elf_object *own)
{
    struct debug_link link = {.build_id = &binary->build_id,
                              .lacks_symbols = !own || !own->sections[SCI_SYMTAB].size};
    struct file_search search = {
        .cache = cache,
        .key = own ? key_for_role(own->serial, SCI_ROLE_DEBUG_FILE)
                   : key_for_role(binary->id, SCI_ROLE_DEBUG_FILE_OF_BINARY),
        .binary = binary,
        .belongs = is_linked_debug_file,
        .context = &link,
    };
    if (!begin_file_search(&search))
        return search.found;
    try_build_id_folder(&search, &binary->build_id);
    if (!search.found && own)
        follow_debug_link(&search, own, &link);
    try_debuginfod_cache(&search, &binary->build_id);
    return end_file_search(&search);
}

/* ---- The supplementary file ---- */

struct supplement_link {
    const char *name; /* NULL if there is no link. */
    bool is_supplementary;
    struct sci_elf_build_id id;
};

/* Reads .debug_sup (DWARF 5, section 7.3.6), which both files have, or else GNU's older link. */
static struct supplement_link read_supplement_link(struct sci_elf_object *file)
{
    struct supplement_link link = {0};
    bool is_standard = file->sections[SCI_DEBUG_SUP].size > 0;
    struct sci_cursor cursor = sci_section_view(
        &file->sections[is_standard ? SCI_DEBUG_SUP : SCI_GNU_DEBUGALTLINK], 0, SCI_PATH_BYTES);
    if (is_standard) {
        sci_cursor_fail_if(&cursor, sci_cursor_number(&cursor, 2) != 5);
        link.is_supplementary = sci_cursor_byte(&cursor);
    }
    link.name = sci_cursor_string(&cursor);
    if (is_standard)
        cursor = sci_cursor_block(&cursor);
    link.id.size = SCI_MIN(sci_cursor_left(&cursor), sizeof link.id.bytes);
    if (link.id.size)
        sci_copy(link.id.bytes, cursor.at, link.id.size);
    return link;
}

static bool is_linked_supplement(struct sci_elf_object *file, void *context)
{
    const struct supplement_link *wanted = context;
    struct supplement_link own = read_supplement_link(file);
    return build_ids_match(&wanted->id, own.is_supplementary ? &own.id : &file->build_id);
}

struct sci_elf_object *sci_supplementary_file(const struct sci_binary *binary,
                                              struct sci_elf_object *file)
{
    struct supplement_link link;
    struct file_search search = {
        .cache = file->cache,
        .key = key_for_role(file->serial, SCI_ROLE_SUPPLEMENTARY_FILE),
        .binary = binary,
        .belongs = is_linked_supplement,
        .context = &link,
    };
    if (!begin_file_search(&search))
        return search.found;
    link = read_supplement_link(file);
    if (link.name && !link.is_supplementary) {
        const char *folder = link.name[0] == '/' ? "" : real_folder_of(&search, file, file->path);
        try_path(&search, "%s%s", folder, link.name);
        try_build_id_folder(&search, &link.id);
        try_debuginfod_cache(&search, &link.id);
    }
    return end_file_search(&search);
}

/* ---- Split DWARF ---- */

static bool is_package(struct sci_elf_object *file, void *context)
{
    (void)context;
    return file->sections[SCI_DEBUG_CU_INDEX].size > 0;
}

struct sci_elf_object *sci_package_file(const struct sci_binary *binary,
                                        struct sci_elf_object *file)
{
    struct file_search search = {
        .cache = file->cache,
        .key = key_for_role(file->serial, SCI_ROLE_PACKAGE_FILE),
        .binary = binary,
        .belongs = is_package,
    };
    if (!begin_file_search(&search))
        return search.found;
    const char *own = real_path_of(&search, sci_own_file(file->cache, binary), binary->path);
    try_path(&search, "%s.dwp", own);
    try_path(&search, "%s.dwp", binary->path);
    try_path(&search, "%s%s.dwp", debug_root_of(binary), own);
    try_path(&search, "%s.dwp", real_path_of(&search, file, file->path));
    try_path(&search, "%s%s.dwp", real_folder_of(&search, file, file->path),
             sci_base_name(binary->path));
    return end_file_search(&search);
}

struct sci_elf_object *sci_split_file(const struct sci_binary *binary, struct sci_elf_object *file,
                                      const struct sci_split_link *link)
{
    struct file_search search = {
        .cache = file->cache,
        .key = {SCI_CACHED_SPLIT_FILE, file->serial, link->unit_offset},
        .binary = binary,
        .belongs = link->belongs,
        .context = link->context,
    };
    if (!begin_file_search(&search))
        return search.found;
    if (link->name[0] == '/' || !link->folder)
        try_path(&search, "%s", link->name);
    else
        try_path(&search, "%s/%s", link->folder, link->name);
    if (!search.found) {
        /* The build may have been moved, or its paths made relative. */
        const char *beside = real_folder_of(&search, file, binary->path);
        if (link->folder && link->folder[0] != '/')
            try_path(&search, "%s%s/%s", beside, link->folder, link->name);
        try_path(&search, "%s%s", beside, link->name);
        try_path(&search, "%s%s", beside, sci_base_name(link->name));
    }
    return end_file_search(&search);
}
