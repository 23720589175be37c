/* Reads an ELF object's section table and build id, and finds a section's contents. */
#include "symbolize/elf.h"

#include "base/bytes.h"
#include "formats/compression.h"

static void *keep_elf_bytes(struct sci_elf *elf, uint64_t offset, uint64_t size)
{
    if (!sci_source_holds(&elf->source, offset, size))
        return NULL;
    void *bytes = sci_store_keep(elf->source.store, size + 1);
    return bytes && sci_source_read(&elf->source, offset, bytes, size) ? bytes : NULL;
}

static void read_section_table(struct sci_elf *elf, const struct sci_image_header *file)
{
    enum { INDEX_IS_ELSEWHERE = 0xffff };
    /* Numbers too large for the file header are in the first section header. */
    struct sci_image_section first;
    if (!file->sections_offset || file->section_bytes != sizeof first ||
        !sci_source_read(&elf->source, file->sections_offset, &first, sizeof first))
        return;
    size_t count = file->section_count ? file->section_count : (uint32_t)first.size_bytes;
    size_t names = file->names_section == INDEX_IS_ELSEWHERE ? first.link : file->names_section;
    elf->sections = keep_elf_bytes(elf, file->sections_offset, count * sizeof first);
    elf->section_count = elf->sections ? count : 0;
    if (names < elf->section_count)
        elf->names =
            keep_elf_bytes(elf, elf->sections[names].offset, elf->sections[names].size_bytes);
    elf->names_bytes = elf->names ? elf->sections[names].size_bytes : 0;
}

static void search_notes(struct sci_elf *elf, uint64_t offset, uint64_t size, uint64_t alignment)
{
    enum { BUILD_ID_NOTE = 3, MAX_NOTES = 32 };
    struct sci_image_note note;
    alignment = alignment == 8 ? 8 : 4;
    uint64_t at = 0;
    for (unsigned i = 0; i < MAX_NOTES && at < size && !elf->build_id.size; i++) {
        if (!sci_source_read(&elf->source, offset + at, &note, sizeof note))
            return;
        at += sci_align_up(sizeof note - sizeof note.name + note.name_bytes, alignment);
        size_t id_bytes = SCI_MIN(note.data_bytes, sizeof elf->build_id.bytes);
        if (note.type == BUILD_ID_NOTE && note.name_bytes == 4 &&
            sci_compare(note.name, "GNU", 4) == 0 &&
            sci_source_read(&elf->source, offset + at, elf->build_id.bytes, id_bytes))
            elf->build_id.size = id_bytes;
        at += sci_align_up(note.data_bytes, alignment);
    }
}

static void search_note_segments(struct sci_elf *elf, const struct sci_image_header *file)
{
    enum { NOTE_SEGMENT = 4, MAX_SEGMENTS = 64 };
    struct sci_image_segment segment;
    for (size_t i = 0; i < file->segment_count && i < MAX_SEGMENTS; i++) {
        uint64_t offset = file->segments_offset + i * sizeof segment;
        if (sci_source_read(&elf->source, offset, &segment, sizeof segment) &&
            segment.type == NOTE_SEGMENT)
            search_notes(elf, segment.offset, segment.file_bytes, segment.alignment);
    }
}

static void survey_sections(struct sci_elf *elf)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const struct sci_image_section *section = &elf->sections[i];
        if (section->type == SCI_SHT_NOTE)
            search_notes(elf, section->offset, section->size_bytes, section->alignment);
        if (!sci_elf_placed(elf, i) || !(section->flags & SCI_SHF_EXECINSTR))
            continue;
        if (!elf->code.end || section->address < elf->code.start)
            elf->code.start = section->address;
        elf->code.end = SCI_MAX(elf->code.end, section->address + section->size_bytes);
    }
}

bool sci_elf_load(struct sci_elf *elf)
{
    enum { RELOCATABLE_FILE = 1 };
    static const uint8_t identity[] = {0x7f, 'E', 'L', 'F', 2 /* 64 bits */, 1 /* little-endian */};
    struct sci_image_header file;
    if (!sci_source_read(&elf->source, 0, &file, sizeof file) ||
        sci_compare(file.identity, identity, sizeof identity) != 0)
        return false;
    elf->machine = file.machine;
    elf->is_relocatable = file.type == RELOCATABLE_FILE;
    read_section_table(elf, &file);
    survey_sections(elf);
    if (!elf->section_count)
        search_note_segments(elf, &file);
    return true;
}

void sci_elf_discard(struct sci_elf *elf)
{
    sci_source_close(&elf->source);
    *elf = (struct sci_elf){0};
}

static const char *name_of_section(const struct sci_elf *elf,
                                   const struct sci_image_section *header)
{
    return header->name < elf->names_bytes ? elf->names + header->name : "";
}

const struct sci_image_section *sci_elf_find(const struct sci_elf *elf, const char *name)
{
    for (size_t i = 0; i < elf->section_count; i++) {
        const char *own = name_of_section(elf, &elf->sections[i]);
        if (own[0] == '.' && sci_string_equals(own + (own[1] == 'z' ? 2 : 1), name))
            return &elf->sections[i];
    }
    return NULL;
}

const struct sci_image_section *sci_elf_placed(const struct sci_elf *elf, size_t index)
{
    if (index >= elf->section_count || elf->is_relocatable)
        return NULL;
    return elf->sections[index].flags & SCI_SHF_ALLOC ? &elf->sections[index] : NULL;
}

/* Returns the size of the header before a zlib stream, or 0, and sets the inflated size. */
static size_t read_compression_header(struct sci_elf *elf, const struct sci_image_section *header,
                                      uint64_t *size)
{
    enum { ZLIB_COMPRESSION = 1, STANDARD_HEADER_BYTES = 24, ZDEBUG_HEADER_BYTES = 12 };
    uint8_t bytes[ZDEBUG_HEADER_BYTES + 4];
    if (!sci_source_read(&elf->source, header->offset, bytes, sizeof bytes))
        return 0;
    struct sci_cursor cursor = {bytes, bytes + sizeof bytes};
    uint64_t kind = sci_cursor_number(&cursor, 4);
    if (header->flags & SCI_SHF_COMPRESSED) {
        sci_cursor_skip(&cursor, 4);
        *size = sci_cursor_number(&cursor, 8);
        return kind == ZLIB_COMPRESSION ? STANDARD_HEADER_BYTES : 0;
    }
    *size = __builtin_bswap64(sci_cursor_number(&cursor, 8));
    return sci_compare(bytes, "ZLIB", 4) == 0 ? ZDEBUG_HEADER_BYTES : 0;
}

struct sci_section sci_elf_contents(struct sci_elf *elf, const struct sci_image_section *header)
{
    struct sci_section section = {.source = &elf->source};
    if (!header || header->type == SCI_SHT_NOBITS || header->size_bytes > UINT32_MAX ||
        !sci_source_holds(&elf->source, header->offset, header->size_bytes))
        return section;
    uint64_t size = header->size_bytes;
    section.file_offset = header->offset;
    if (header->flags & SCI_SHF_COMPRESSED ||
        sci_string_starts_with(name_of_section(elf, header), ".zdebug_")) {
        size_t skipped = read_compression_header(elf, header, &size);
        if (!skipped || skipped >= header->size_bytes || size > UINT32_MAX ||
            !sci_may_expand_to(
                &(struct sci_compressed){.format = SCI_ZLIB, .size = header->size_bytes}, size))
            return section;
        section.file_offset += skipped;
        section.compressed_size = (uint32_t)(header->size_bytes - skipped);
    }
    section.size = (uint32_t)size;
    return section;
}

struct sci_build_id sci_build_id_from(const uint8_t *bytes, size_t size)
{
    struct sci_build_id id = {.size = SCI_MIN(size, sizeof id.bytes)};
    if (size)
        sci_copy(id.bytes, bytes, id.size);
    return id;
}

bool sci_build_ids_match(const struct sci_build_id *a, const struct sci_build_id *b)
{
    return a->size && a->size == b->size && sci_compare(a->bytes, b->bytes, a->size) == 0;
}

void sci_build_id_format(const struct sci_build_id *id, char text[SCI_BUILD_ID_TEXT_BYTES])
{
    for (size_t i = 0; i < 2 * id->size; i++)
        text[i] = "0123456789abcdef"[id->bytes[i / 2] >> (i % 2 ? 0 : 4) & 15];
    text[2 * id->size] = '\0';
}
