/* Opens ELF objects, finds their sections, and reads their bytes.
 *
 * A file is read, never mapped, because it may be shortened at any time. It is open only during a
 * lookup, because programs close and reuse descriptors. When it is closed it must still be the
 * version that was first opened, or the lookup starts again. A module is checked in the same way,
 * since it may be unloaded at any time. */
#include "symbolize/elf_object.h"

#include "base/bytes.h"
#include "formats/compression.h"

/* ---- Bytes ---- */

static bool module_is_mapped_now(const struct sci_module *module)
{
    const struct sci_module *found;
    return sci_module_find(module->span.start, SCI_GENERATION_NOW, &found) == SC_OK &&
           found == module;
}

/* Returns SC_OK, SC_NOT_FOUND if it is out of reach for good, or SC_IO_ERROR if that may pass. */
static sc_status open_regular_file(const char *path, sci_fd *fd, struct sci_file_info *version)
{
    sc_status status = sci_os_open(path, fd);
    if (status != SC_OK)
        return status == SC_IO_ERROR && !sci_os_is_forbidden(path) ? status : SC_NOT_FOUND;
    status = sci_os_file_info(*fd, version);
    if (status == SC_OK && !version->is_regular)
        status = SC_NOT_FOUND;
    if (status != SC_OK)
        sci_os_close(*fd);
    return status;
}

static void list_as_open(struct sci_elf_object *file, sci_fd fd)
{
    file->fd = fd;
    file->is_open = true;
    file->next_open = file->cache->open_files;
    file->cache->open_files = file;
}

static bool is_same_version(const struct sci_file_info *a, const struct sci_file_info *b)
{
    return a->device == b->device && a->inode == b->inode && a->size_bytes == b->size_bytes &&
           a->modified_ns == b->modified_ns && a->changed_ns == b->changed_ns;
}

static bool reopen_elf_object(struct sci_elf_object *file)
{
    if (!file->is_open) {
        sci_fd fd = SCI_NO_FD;
        struct sci_file_info now = file->version;
        sc_status status =
            file->origin == SCI_FILE_ON_DISK ? open_regular_file(file->path, &fd, &now) : SC_OK;
        if (status == SC_IO_ERROR)
            return sci_cache_fail(file->cache, status);
        list_as_open(file, status == SC_OK ? fd : SCI_NO_FD);
        file->has_changed = status != SC_OK || !is_same_version(&now, &file->version);
    }
    return !file->has_changed || sci_cache_fail(file->cache, SC_IO_ERROR);
}

bool sci_elf_object_read(struct sci_elf_object *file, uint64_t offset, void *out, size_t size)
{
    if (offset > file->version.size_bytes || size > file->version.size_bytes - offset)
        return false;
    sci_cache_show_progress(file->cache);
    if (file->origin == SCI_FILE_IN_MEMORY) {
        sci_copy(out, file->memory + offset, size);
        return true;
    }
    if (!reopen_elf_object(file))
        return false;
    if (file->origin == SCI_FILE_LOADED)
        return sci_os_read_memory(file->module->span.start + offset, out, size);
    size_t read_bytes;
    return (sci_os_read(file->fd, offset, out, size, &read_bytes) == SC_OK && read_bytes == size) ||
           sci_cache_fail(file->cache, SC_IO_ERROR);
}

bool sci_elf_object_real_path(struct sci_elf_object *file, char *out)
{
    return file->origin == SCI_FILE_ON_DISK && reopen_elf_object(file) &&
           sci_os_file_path(file->fd, out, SCI_PATH_BYTES);
}

/* A write sets a file's times before its bytes, so this check follows the reads. */
static bool is_still_the_same(const struct sci_elf_object *file)
{
    struct sci_file_info now;
    if (file->origin == SCI_FILE_LOADED)
        return module_is_mapped_now(file->module);
    return !file->has_changed && sci_os_file_info(file->fd, &now) == SC_OK &&
           is_same_version(&now, &file->version);
}

bool sci_close_elf_objects(struct sci_cache *cache)
{
    bool all_are_the_same = true;
    for (struct sci_elf_object *file = cache->open_files; file; file = file->next_open) {
        if (!is_still_the_same(file)) {
            sci_cache_withdraw(cache, file);
            all_are_the_same = false;
        }
        if (file->fd != SCI_NO_FD)
            sci_os_close(file->fd);
        file->is_open = false;
    }
    cache->open_files = NULL;
    return all_are_the_same;
}

/* ---- The section table ---- */

static struct sci_compressed compressed_form_of(const struct sci_elf_contents *contents)
{
    return (struct sci_compressed){
        .format = contents->compression == ELFCOMPRESS_ZSTD ? SCI_ZSTD : SCI_ZLIB,
        .size = contents->stored_bytes,
    };
}

static bool claims_a_fair_size(const struct sci_elf_object *file,
                               const struct sci_elf_contents *contents)
{
    struct sci_compressed stream = compressed_form_of(contents);
    return contents->size_bytes <= sci_budget_for(file->whole.size) &&
           sci_may_expand_to(&stream, contents->size_bytes);
}

/* The result is empty if the contents are missing, too large or of an unknown kind. */
static struct sci_section section_with_header(struct sci_elf_object *file, size_t index,
                                              const struct Elf64_Shdr *header)
{
    struct sci_section section = {.file = file, .index = (uint32_t)index};
    struct sci_elf_contents contents;
    if (!sci_elf_locate_contents(&file->elf, header, &contents) ||
        contents.offset > file->whole.size ||
        contents.stored_bytes > file->whole.size - contents.offset ||
        contents.size_bytes > UINT32_MAX)
        return section;
    if (contents.compression) {
        bool is_known =
            contents.compression == ELFCOMPRESS_ZLIB || contents.compression == ELFCOMPRESS_ZSTD;
        if (!is_known || !claims_a_fair_size(file, &contents))
            return section;
        section.compression = contents.compression;
        section.stored_bytes = contents.stored_bytes;
        section.serial = sci_cache_next_serial(file->cache);
    }
    section.file_offset = contents.offset;
    section.size = contents.size_bytes;
    return section;
}

static const char *name_in_section_header(struct sci_elf_object *file,
                                          const struct Elf64_Shdr *header)
{
    const struct Elf64_Shdr *names = &file->elf.section_names;
    const char *name = header->sh_name < names->sh_size
                           ? sci_section_string(&file->whole, names->sh_offset + header->sh_name)
                           : NULL;
    return name ? name : "";
}

/* Returns SCI_SECTION_NAME_COUNT for a section that is not read. */
static enum sci_section_name known_section_name(const struct sci_elf_object *file, const char *name)
{
    static const char *const names[] = {
        [SCI_DEBUG_INFO] = "debug_info",
        [SCI_DEBUG_ABBREV] = "debug_abbrev",
        [SCI_DEBUG_LINE] = "debug_line",
        [SCI_DEBUG_STR] = "debug_str",
        [SCI_DEBUG_LINE_STR] = "debug_line_str",
        [SCI_DEBUG_STR_OFFSETS] = "debug_str_offsets",
        [SCI_DEBUG_ADDR] = "debug_addr",
        [SCI_DEBUG_RANGES] = "debug_ranges",
        [SCI_DEBUG_RNGLISTS] = "debug_rnglists",
        [SCI_DEBUG_ARANGES] = "debug_aranges",
        [SCI_DEBUG_CU_INDEX] = "debug_cu_index",
        [SCI_DEBUG_SUP] = "debug_sup",
        [SCI_GNU_DEBUGLINK] = "gnu_debuglink",
        [SCI_GNU_DEBUGALTLINK] = "gnu_debugaltlink",
        [SCI_GNU_DEBUGDATA] = "gnu_debugdata",
        [SCI_NOTE_GNU_GOLD_VERSION] = "note.gnu.gold-version",
        [SCI_COMMENT] = "comment",
        [SCI_RELA_PLT] = "rela.plt",
        [SCI_RELA_DYN] = "rela.dyn",
    };
    if (name[0] != '.')
        return SCI_SECTION_NAME_COUNT;
    name += sci_string_starts_with(name, ".zdebug_") ? 2 : 1;
    for (size_t i = 0; i < SCI_COUNT(names); i++) {
        if (!sci_string_starts_with(name, names[i]))
            continue;
        const char *ending = name + sci_string_length(names[i]);
        if (ending[0] ? sci_string_equals(ending, ".dwo") : !file->is_dwo)
            return (enum sci_section_name)i;
    }
    return SCI_SECTION_NAME_COUNT;
}

static void widen_span(struct sci_span *span, uint64_t start, uint64_t size)
{
    if (!span->end || start < span->start)
        span->start = start;
    span->end = SCI_MAX(span->end, start + size);
}

static void add_symbol_table(struct sci_elf_object *file, size_t index,
                             const struct Elf64_Shdr *header)
{
    bool is_dynamic = header->sh_type == SHT_DYNSYM;
    struct Elf64_Shdr names;
    if (header->sh_entsize != sizeof(struct Elf64_Sym) ||
        !sci_elf_read_sections(&file->elf, header->sh_link, 1, &names))
        return;
    file->sections[is_dynamic ? SCI_DYNSYM : SCI_SYMTAB] = section_with_header(file, index, header);
    file->sections[is_dynamic ? SCI_DYNSTR : SCI_STRTAB] =
        section_with_header(file, header->sh_link, &names);
}

static void survey_section_table(struct sci_elf_object *file)
{
    bool is_linked = file->elf.header.e_type != ET_REL;
    struct Elf64_Shdr header;
    for (size_t index = 1; sci_elf_read_sections(&file->elf, index, 1, &header); index++) {
        const char *name = name_in_section_header(file, &header);
        enum sci_section_name known = known_section_name(file, name);
        if (header.sh_type == SHT_SYMTAB || header.sh_type == SHT_DYNSYM)
            add_symbol_table(file, index, &header);
        else if (known != SCI_SECTION_NAME_COUNT && !file->sections[known].size)
            file->sections[known] = section_with_header(file, index, &header);
        if (!is_linked || !(header.sh_flags & SHF_ALLOC) || !(header.sh_flags & SHF_EXECINSTR))
            continue;
        widen_span(&file->code, header.sh_addr, header.sh_size);
        if (sci_string_starts_with(name, ".plt") || sci_string_equals(name, ".iplt"))
            widen_span(&file->plt, header.sh_addr, header.sh_size);
    }
}

bool sci_elf_object_next_section(struct sci_elf_object *file, enum sci_section_name name)
{
    struct Elf64_Shdr header;
    for (size_t index = file->sections[name].index + (size_t)1;
         sci_elf_read_sections(&file->elf, index, 1, &header); index++) {
        if (known_section_name(file, name_in_section_header(file, &header)) == name) {
            file->sections[name] = section_with_header(file, index, &header);
            return true;
        }
    }
    return false;
}

/* ---- Without a section table: what the dynamic linker uses ---- */

bool sci_elf_object_segment_at(const struct sci_elf_object *file, uint64_t address,
                               struct Elf64_Phdr *segment)
{
    for (size_t index = 0; sci_elf_read_segment(&file->elf, index, segment); index++) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            return true;
    }
    return false;
}

struct sci_section sci_elf_object_contents_at(struct sci_elf_object *file, uint64_t address,
                                              uint64_t size)
{
    struct sci_section section = {.file = file};
    struct Elf64_Phdr segment;
    if (!sci_elf_object_segment_at(file, address, &segment))
        return section;
    uint64_t within = address - segment.p_vaddr;
    uint64_t offset = file->origin == SCI_FILE_LOADED
                          ? file->module->bias + address - file->module->span.start
                          : segment.p_offset + within;
    if (within < segment.p_filesz && offset < file->whole.size) {
        size = SCI_MIN(size, SCI_MIN(segment.p_filesz - within, file->whole.size - offset));
        section.file_offset = offset;
        section.size = SCI_MIN(size, UINT32_MAX);
    }
    return section;
}

static uint32_t hash_table_word(struct sci_section *table, uint64_t index)
{
    uint32_t word;
    return sci_section_copy(table, index * sizeof word, &word, sizeof word) ? word : 0;
}

/* DT_GNU_HASH does not state the count. Its last chain ends at the last symbol. */
static uint64_t count_gnu_hashed_symbols(struct sci_section *table)
{
    enum { BUCKET_COUNT, FIRST_SYMBOL, BLOOM_COUNT, BLOOM_SHIFT, HEADER_WORDS, ENDS_CHAIN = 1 };
    uint64_t word_count = table->size / sizeof(uint32_t);
    uint64_t first = hash_table_word(table, FIRST_SYMBOL), last = 0;
    uint64_t buckets = HEADER_WORDS + 2 * (uint64_t)hash_table_word(table, BLOOM_COUNT);
    uint64_t chains = buckets + hash_table_word(table, BUCKET_COUNT);
    for (uint64_t at = buckets; at < chains && at < word_count; at++) {
        uint32_t start_of_chain = hash_table_word(table, at);
        last = SCI_MAX(last, start_of_chain);
    }
    if (last < first)
        return first;
    while (chains + last - first < word_count &&
           !(hash_table_word(table, chains + last - first) & ENDS_CHAIN))
        last++;
    return last + 1;
}

/* Returns the value of a tag in PT_DYNAMIC, or 0. */
static uint64_t dynamic_value(struct sci_section *dynamic, int64_t tag)
{
    struct Elf64_Dyn entry;
    for (uint64_t at = 0; sci_section_copy(dynamic, at, &entry, sizeof entry); at += sizeof entry) {
        if (entry.d_tag == tag || entry.d_tag == DT_NULL)
            return entry.d_tag == tag ? entry.d_val : 0;
    }
    return 0;
}

static struct sci_section dynamic_table(struct sci_section *dynamic, int64_t tag, uint64_t size)
{
    struct sci_elf_object *file = dynamic->file;
    uint64_t address = dynamic_value(dynamic, tag);
    /* glibc relocates these addresses in place, and musl does not. */
    if (file->origin == SCI_FILE_LOADED && sci_span_holds(file->module->span, address))
        address -= file->module->bias;
    return sci_elf_object_contents_at(file, address, address ? size : 0);
}

static void survey_dynamic_segment(struct sci_elf_object *file, const struct Elf64_Phdr *segment)
{
    enum { CHAIN_COUNT = 1 }; /* The word of DT_HASH that is also the count of symbols. */
    struct sci_section dynamic =
        sci_elf_object_contents_at(file, segment->p_vaddr, segment->p_filesz);
    struct sci_section hash = dynamic_table(&dynamic, DT_HASH, UINT32_MAX);
    uint64_t count = hash_table_word(&hash, CHAIN_COUNT);
    if (count == 0) {
        hash = dynamic_table(&dynamic, DT_GNU_HASH, UINT32_MAX);
        count = count_gnu_hashed_symbols(&hash);
    }
    struct sci_section *sections = file->sections;
    sections[SCI_DYNSYM] = dynamic_table(&dynamic, DT_SYMTAB, count * sizeof(struct Elf64_Sym));
    sections[SCI_DYNSTR] = dynamic_table(&dynamic, DT_STRTAB, dynamic_value(&dynamic, DT_STRSZ));
    sections[SCI_RELA_PLT] =
        dynamic_table(&dynamic, DT_JMPREL, dynamic_value(&dynamic, DT_PLTRELSZ));
}

static void survey_segments(struct sci_elf_object *file)
{
    struct Elf64_Phdr segment, dynamic = {0};
    for (size_t index = 0; sci_elf_read_segment(&file->elf, index, &segment); index++) {
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X)
            widen_span(&file->code, segment.p_vaddr, segment.p_memsz);
        else if (segment.p_type == PT_DYNAMIC)
            dynamic = segment;
    }
    file->plt = file->code;
    if (dynamic.p_filesz)
        survey_dynamic_segment(file, &dynamic);
}

/* ---- Opening ---- */

static void grant_budget_once(struct sci_elf_object *file)
{
    uint64_t lookup = file->cache->pools[SCI_POOL_INDEXES].pinned_since;
    if (file->granted_at != lookup)
        sci_cache_grant(file->cache, file->version.size_bytes);
    file->granted_at = lookup;
}

struct sci_elf_object *sci_elf_object_find(struct sci_cache *cache, struct sci_cache_key key)
{
    struct sci_elf_object *file = sci_cache_find(cache, key);
    if (file)
        grant_budget_once(file);
    return file;
}

/* `extra_bytes` follow the struct, at `path`. */
static struct sci_elf_object *take_elf_object(struct sci_cache *cache, struct sci_cache_key key,
                                              enum sci_file_origin origin, uint64_t size_bytes,
                                              uint64_t extra_bytes)
{
    struct sci_elf_object *file = sci_cache_take(cache, key, sizeof *file + extra_bytes + 1);
    if (!file)
        return NULL;
    file->cache = cache;
    file->serial = sci_cache_next_serial(cache);
    file->origin = origin;
    file->is_dwo = key.kind == SCI_CACHED_SPLIT_FILE;
    file->version.size_bytes = size_bytes;
    file->whole = (struct sci_section){.file = file, .size = size_bytes};
    grant_budget_once(file);
    return file;
}

static bool read_through_cache(void *file, uint64_t offset, void *out, size_t size)
{
    return sci_section_copy(&((struct sci_elf_object *)file)->whole, offset, out, size);
}

/* Returns `file`, or NULL if it is no ELF object. */
static struct sci_elf_object *read_elf_headers(struct sci_elf_object *file)
{
    if (!sci_elf_read_header(&file->elf, read_through_cache, file))
        return NULL;
    if (file->origin != SCI_FILE_LOADED && sci_elf_open_sections(&file->elf))
        survey_section_table(file);
    else
        survey_segments(file);
    if (file->origin != SCI_FILE_LOADED)
        sci_elf_find_build_id(&file->elf, &file->build_id);
    return file->cache->trouble == SC_OK ? file : NULL;
}

struct sci_elf_object *sci_elf_object_open(struct sci_cache *cache, struct sci_cache_key key,
                                           const char *path, sc_status *status)
{
    sci_fd fd;
    struct sci_file_info version;
    *status = open_regular_file(path, &fd, &version);
    if (*status == SC_IO_ERROR)
        sci_cache_fail(cache, *status);
    if (*status != SC_OK)
        return NULL;
    size_t length = sci_string_length(path);
    struct sci_elf_object *file =
        take_elf_object(cache, key, SCI_FILE_ON_DISK, version.size_bytes, length);
    if (file) {
        file->version = version;
        sci_copy(file->path, path, length);
        list_as_open(file, fd);
        file = read_elf_headers(file);
    } else {
        sci_os_close(fd);
    }
    bool is_passing = cache->trouble != SC_OK && cache->trouble != SC_LIMIT_REACHED;
    *status = file ? SC_OK : is_passing ? cache->trouble : SC_BAD_FORMAT;
    return file;
}

struct sci_elf_object *sci_elf_object_in_memory(struct sci_cache *cache, struct sci_cache_key key,
                                                const void *bytes, size_t size)
{
    struct sci_elf_object *file = take_elf_object(cache, key, SCI_FILE_IN_MEMORY, size, 0);
    if (!file)
        return NULL;
    file->memory = bytes;
    return read_elf_headers(file);
}

struct sci_elf_object *sci_elf_object_loaded(struct sci_cache *cache, struct sci_cache_key key,
                                             const struct sci_module *module)
{
    size_t size = sci_align_up(module->span.end - module->span.start, SCI_PAGE_BYTES);
    struct sci_elf_object *file =
        module_is_mapped_now(module) ? take_elf_object(cache, key, SCI_FILE_LOADED, size, 0) : NULL;
    if (!file)
        return NULL;
    file->module = module;
    return read_elf_headers(file);
}

struct sci_elf_object *sci_elf_object_unpacked(struct sci_elf_object *outer,
                                               struct sci_cache_key key)
{
    struct sci_cache *cache = outer->cache;
    struct sci_section *section = &outer->sections[SCI_GNU_DEBUGDATA];
    struct sci_cursor packed = sci_section_stream(section, 0, section->size);
    struct sci_compressed stream = {.format = SCI_XZ, .size = section->size, .bytes = packed.at};
    uint64_t size = packed.at ? sci_xz_expanded_size(&stream) : 0;
    if (size == 0 || size > sci_budget_for(outer->whole.size) / 2)
        return NULL;
    struct sci_elf_object *file = take_elf_object(cache, key, SCI_FILE_IN_MEMORY, size, size);
    if (!file || !sci_expand(&stream, (uint8_t *)file->path + 1, size))
        return NULL;
    file->memory = (const uint8_t *)file->path + 1;
    return read_elf_headers(file);
}
