/* Reads ELF's header, its tables of segments and sections, and its build id note. */
#include "formats/elf.h"

#include "base/bytes.h"

bool sci_elf_read_bytes(void *source, uint64_t offset, void *out, size_t size)
{
    const struct sci_elf_bytes *object = source;
    if (offset > object->size || size > object->size - offset)
        return false;
    sci_copy(out, object->bytes + offset, size);
    return true;
}

bool sci_elf_read_header(struct sci_elf_reader *elf, sci_elf_read_function *read, void *source)
{
    *elf = (struct sci_elf_reader){.read = read, .source = source};
    const uint8_t *identity = elf->header.e_ident;
    return read(source, 0, &elf->header, sizeof elf->header) &&
           sci_compare(identity, ELFMAG, SELFMAG) == 0 && identity[EI_CLASS] == ELFCLASS64 &&
           identity[EI_DATA] == ELFDATA2LSB && identity[EI_VERSION] == EV_CURRENT;
}

bool sci_elf_read_segment(const struct sci_elf_reader *elf, size_t index,
                          struct Elf64_Phdr *segment)
{
    return index < elf->header.e_phnum && elf->header.e_phentsize == sizeof *segment &&
           elf->read(elf->source, elf->header.e_phoff + index * sizeof *segment, segment,
                     sizeof *segment);
}

bool sci_elf_read_sections(const struct sci_elf_reader *elf, size_t first, size_t count,
                           struct Elf64_Shdr *sections)
{
    return first < elf->section_count && count <= elf->section_count - first &&
           elf->read(elf->source, elf->header.e_shoff + first * sizeof *sections, sections,
                     count * sizeof *sections);
}

bool sci_elf_open_sections(struct sci_elf_reader *elf)
{
    const struct Elf64_Ehdr *header = &elf->header;
    struct Elf64_Shdr first, last;
    if (header->e_shoff == 0 || header->e_shentsize != sizeof first ||
        !elf->read(elf->source, header->e_shoff, &first, sizeof first))
        return false;
    /* Numbers too large for the ELF header are in the first section header. */
    size_t names_index = header->e_shstrndx == SHN_XINDEX ? first.sh_link : header->e_shstrndx;
    elf->section_count = header->e_shnum ? header->e_shnum : (uint32_t)first.sh_size;
    if (!sci_elf_read_sections(elf, elf->section_count - 1, 1, &last)) {
        elf->section_count = 0;
        return false;
    }
    if (names_index == SHN_UNDEF ||
        !sci_elf_read_sections(elf, names_index, 1, &elf->section_names))
        elf->section_names = (struct Elf64_Shdr){0};
    return true;
}

static bool section_name_starts_with(const struct sci_elf_reader *elf,
                                     const struct Elf64_Shdr *section, const char *bytes,
                                     size_t size)
{
    const struct Elf64_Shdr *names = &elf->section_names;
    char own[32];
    return size <= sizeof own && section->sh_name + (uint64_t)size <= names->sh_size &&
           elf->read(elf->source, names->sh_offset + section->sh_name, own, size) &&
           sci_compare(own, bytes, size) == 0;
}

bool sci_elf_section_is_named(const struct sci_elf_reader *elf, const struct Elf64_Shdr *section,
                              const char *name)
{
    return section_name_starts_with(elf, section, name, sci_string_length(name) + 1);
}

size_t sci_elf_find_section(const struct sci_elf_reader *elf, const char *name,
                            struct Elf64_Shdr *section)
{
    for (size_t index = 1; sci_elf_read_sections(elf, index, 1, section); index++)
        if (sci_elf_section_is_named(elf, section, name))
            return index;
    return SHN_UNDEF;
}

/* Takes a compression header off the front of the contents. */
static bool take_compression_header(const struct sci_elf_reader *elf,
                                    struct sci_elf_contents *contents, void *header, size_t size)
{
    if (contents->stored_bytes <= size || !elf->read(elf->source, contents->offset, header, size))
        return false;
    contents->offset += size;
    contents->stored_bytes -= size;
    return true;
}

bool sci_elf_locate_contents(const struct sci_elf_reader *elf, const struct Elf64_Shdr *section,
                             struct sci_elf_contents *contents)
{
    static const char gnu_prefix[] = ".zdebug_";
    *contents =
        (struct sci_elf_contents){section->sh_offset, section->sh_size, section->sh_size, 0};
    if (section->sh_type == SHT_NOBITS)
        return false;
    if (section->sh_flags & SHF_COMPRESSED) {
        struct Elf64_Chdr header;
        if (!take_compression_header(elf, contents, &header, sizeof header) || !header.ch_type)
            return false;
        contents->compression = header.ch_type;
        contents->size_bytes = header.ch_size;
    } else if (section_name_starts_with(elf, section, gnu_prefix, sizeof gnu_prefix - 1)) {
        struct {
            char magic[4];
            uint8_t big_endian_size[8];
        } header;
        if (!take_compression_header(elf, contents, &header, sizeof header) ||
            sci_compare(header.magic, "ZLIB", sizeof header.magic) != 0)
            return false;
        contents->compression = ELFCOMPRESS_ZLIB;
        for (size_t i = 0; i < sizeof header.big_endian_size; i++)
            contents->size_bytes = contents->size_bytes << 8 | header.big_endian_size[i];
    }
    return true;
}

bool sci_elf_open_stream(const struct sci_elf_reader *elf, const struct sci_elf_contents *contents,
                         struct sci_compressed *stream)
{
    bool is_zstd = contents->compression == ELFCOMPRESS_ZSTD;
    *stream = (struct sci_compressed){.format = is_zstd ? SCI_ZSTD : SCI_ZLIB,
                                      .size = contents->stored_bytes,
                                      .read = elf->read,
                                      .context = elf->source,
                                      .offset = contents->offset};
    return is_zstd || contents->compression == ELFCOMPRESS_ZLIB;
}

bool sci_elf_search_notes(const struct sci_elf_reader *elf, uint64_t offset, uint64_t size,
                          uint64_t alignment, struct sci_elf_build_id *id)
{
    enum { MAX_NOTES = 64 }; /* Linkers write a handful. */
    struct {
        struct Elf64_Nhdr header;
        char owner[sizeof "GNU"];
    } note;
    size_t padding = alignment == 8 ? 8 : 4;
    uint64_t at = 0;
    for (unsigned count = 0; count < MAX_NOTES && at + sizeof note <= size; count++) {
        if (!elf->read(elf->source, offset + at, &note, sizeof note))
            return false;
        at += sci_align_up(sizeof note.header + note.header.n_namesz, padding);
        struct sci_elf_build_id found = {.size = SCI_MIN(note.header.n_descsz, sizeof found.bytes),
                                         .offset = offset + at};
        if (note.header.n_type == NT_GNU_BUILD_ID && note.header.n_namesz == sizeof note.owner &&
            sci_compare(note.owner, "GNU", sizeof note.owner) == 0 && found.size > 0 &&
            at + note.header.n_descsz <= size &&
            elf->read(elf->source, found.offset, found.bytes, found.size)) {
            *id = found;
            return true;
        }
        at += sci_align_up(note.header.n_descsz, padding);
    }
    return false;
}

bool sci_elf_find_build_id(const struct sci_elf_reader *elf, struct sci_elf_build_id *id)
{
    /* The segments of a separate debug file describe the original, so sections come first. */
    struct Elf64_Shdr section;
    for (size_t index = 1; sci_elf_read_sections(elf, index, 1, &section); index++)
        if (section.sh_type == SHT_NOTE &&
            sci_elf_search_notes(elf, section.sh_offset, section.sh_size, section.sh_addralign, id))
            return true;
    struct Elf64_Phdr segment;
    for (size_t index = 0; !elf->section_count && sci_elf_read_segment(elf, index, &segment);
         index++)
        if (segment.p_type == PT_NOTE &&
            sci_elf_search_notes(elf, segment.p_offset, segment.p_filesz, segment.p_align, id))
            return true;
    return false;
}
