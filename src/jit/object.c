/* Announces the code of an ELF object.
 *
 * A relocatable object is linked in the copy, as far as naming and unwinding need: its symbols get
 * addresses, and its DWARF and .eh_frame are relocated. Tables are read from the original, which
 * may be unaligned, so that no relocation can change one that was checked. */
#include "base/bytes.h"
#include "jit/elf.h"
#include "jit/jit.h"

struct jit_object {
    const uint8_t *original;
    uint8_t *copy;
    size_t size_bytes;
    struct sci_image_header header;
    size_t frames_section; /* Or 0. */
    struct sci_jit_frame_source frames;
};

enum { JIT_MACHINE_X86_64 = 62, JIT_MACHINE_AARCH64 = 183 };

/* Those that compilers use for addresses and offsets in DWARF and .eh_frame. Others there place
 * thread-local variables, which no report needs. */
static const struct jit_relocation_kind {
    uint16_t machine, type;
    uint8_t size_bytes;
    bool is_relative;
} jit_relocation_kinds[] = {
    {JIT_MACHINE_X86_64, 1, 8, false},    /* R_X86_64_64 */
    {JIT_MACHINE_X86_64, 2, 4, true},     /* R_X86_64_PC32 */
    {JIT_MACHINE_X86_64, 10, 4, false},   /* R_X86_64_32 */
    {JIT_MACHINE_X86_64, 24, 8, true},    /* R_X86_64_PC64 */
    {JIT_MACHINE_AARCH64, 257, 8, false}, /* R_AARCH64_ABS64 */
    {JIT_MACHINE_AARCH64, 258, 4, false}, /* R_AARCH64_ABS32 */
    {JIT_MACHINE_AARCH64, 260, 8, true},  /* R_AARCH64_PREL64 */
    {JIT_MACHINE_AARCH64, 261, 4, true},  /* R_AARCH64_PREL32 */
};

static bool jit_part_fits(uint64_t offset, uint64_t size, uint64_t whole_size)
{
    return offset <= whole_size && size <= whole_size - offset;
}

static size_t jit_section_offset(const struct jit_object *object, size_t index)
{
    return object->header.sections_offset + index * sizeof(struct sci_image_section);
}

/* An index with no section gives an empty one at address 0. Returns false if the section claims
 * contents that the object lacks. */
static bool read_jit_section(const struct jit_object *object, size_t index,
                             struct sci_image_section *section)
{
    *section = (struct sci_image_section){0};
    if (index > 0 && index < object->header.section_count)
        sci_copy(section, object->original + jit_section_offset(object, index), sizeof *section);
    return jit_part_fits(section->offset, section->size_bytes, object->size_bytes);
}

static void patch_jit_object(struct jit_object *object, size_t offset, uint64_t value, size_t size)
{
    sci_jit_emit_number(&(struct sci_jit_buffer){object->copy, offset}, value, size);
}

static bool jit_section_is_code(const struct sci_image_section *section)
{
    return (section->flags & SCI_JIT_SECTION_CODE) == SCI_JIT_SECTION_CODE && section->size_bytes;
}

static sc_status read_jit_header(struct jit_object *object)
{
    struct sci_image_header *header = &object->header;
    if (object->size_bytes < sizeof *header)
        return SC_BAD_FORMAT;
    sci_copy(header, object->original, sizeof *header);
    bool is_sound =
        sci_compare(header->identity, SCI_JIT_ELF_IDENTITY, sizeof SCI_JIT_ELF_IDENTITY - 1) == 0 &&
        header->section_bytes == sizeof(struct sci_image_section) &&
        jit_part_fits(header->sections_offset,
                      header->section_count * sizeof(struct sci_image_section), object->size_bytes);
    return is_sound ? SC_OK : SC_BAD_FORMAT;
}

/* Checks each section, and finds the .eh_frame and the span of all code. */
static sc_status survey_jit_sections(struct jit_object *object)
{
    static const char frames_name[] = ".eh_frame";
    struct sci_span *code = &object->frames.code;
    struct sci_image_section names, section;
    if (!read_jit_section(object, object->header.names_section, &names))
        return SC_BAD_FORMAT;
    code->start = UINTPTR_MAX;
    for (size_t index = 1; index < object->header.section_count; index++) {
        bool has_bytes = read_jit_section(object, index, &section);
        if (section.name >= names.size_bytes ||
            (!has_bytes && section.type != SCI_JIT_SECTION_NO_BITS))
            return SC_BAD_FORMAT;
        if (jit_section_is_code(&section)) {
            if (!section.address || section.size_bytes > UINTPTR_MAX - section.address)
                return SC_BAD_FORMAT;
            if (section.size_bytes > SC_JIT_MAX_BYTES)
                return SC_LIMIT_REACHED;
            code->start = SCI_MIN(code->start, section.address);
            code->end = SCI_MAX(code->end, section.address + section.size_bytes);
        } else if (section.type != SCI_JIT_SECTION_NO_BITS &&
                   names.size_bytes - section.name >= sizeof frames_name &&
                   sci_compare(object->original + names.offset + section.name, frames_name,
                               sizeof frames_name) == 0) {
            object->frames_section = index;
            object->frames.bytes = object->copy + section.offset;
            object->frames.size_bytes = section.size_bytes;
            object->frames.address = section.address;
        }
    }
    return code->end ? SC_OK : SC_BAD_FORMAT;
}

static uint64_t jit_symbol_address(const struct jit_object *object, size_t symbol_offset)
{
    struct sci_jit_symbol symbol;
    struct sci_image_section section;
    sci_copy(&symbol, object->original + symbol_offset, sizeof symbol);
    read_jit_section(object, symbol.section, &section);
    return section.address + symbol.value;
}

static sc_status relocate_jit_section(struct jit_object *object,
                                      const struct sci_image_section *table)
{
    struct sci_image_section target, symbols;
    struct sci_jit_relocation relocation;
    bool is_whole = read_jit_section(object, table->info, &target);
    if (table->info == object->frames_section && target.address == 0) {
        /* It was not loaded. Any address will do from which 32 bits reach the code. */
        size_t header = jit_section_offset(object, table->info);
        target.address = object->frames.address = object->frames.code.start;
        patch_jit_object(object, header + offsetof(struct sci_image_section, flags), 0, 8);
        patch_jit_object(object, header + offsetof(struct sci_image_section, address),
                         target.address, 8);
    } else if (table->info != object->frames_section && target.flags & SCI_JIT_SECTION_LOADED) {
        return SC_OK;
    }
    if (!is_whole || !read_jit_section(object, table->link, &symbols))
        return SC_BAD_FORMAT;
    if (target.flags & SCI_JIT_SECTION_COMPRESSED ||
        (object->header.machine != JIT_MACHINE_X86_64 &&
         object->header.machine != JIT_MACHINE_AARCH64))
        return SC_UNSUPPORTED;
    for (size_t at = 0; at + sizeof relocation <= table->size_bytes; at += sizeof relocation) {
        sci_copy(&relocation, object->original + table->offset + at, sizeof relocation);
        size_t symbol = relocation.symbol * sizeof(struct sci_jit_symbol);
        if (symbol + sizeof(struct sci_jit_symbol) > symbols.size_bytes)
            return SC_BAD_FORMAT;
        uint64_t value = jit_symbol_address(object, symbols.offset + symbol) + relocation.addend;
        for (size_t index = 0; index < SCI_COUNT(jit_relocation_kinds); index++) {
            const struct jit_relocation_kind *kind = &jit_relocation_kinds[index];
            if (kind->machine != object->header.machine || kind->type != relocation.type)
                continue;
            if (!jit_part_fits(relocation.offset, kind->size_bytes, target.size_bytes))
                return SC_BAD_FORMAT;
            patch_jit_object(object, target.offset + relocation.offset,
                             kind->is_relative ? value - target.address - relocation.offset : value,
                             kind->size_bytes);
        }
    }
    return SC_OK;
}

static sc_status link_jit_object(struct jit_object *object)
{
    /* Tables that share their bytes could ask for far more work than the object's size. */
    size_t table_bytes = 0;
    sc_status status = SC_OK;
    patch_jit_object(object, offsetof(struct sci_image_header, type), SCI_JIT_ELF_EXECUTABLE, 2);
    for (size_t index = 1; status == SC_OK && index < object->header.section_count; index++) {
        struct sci_image_section table;
        read_jit_section(object, index, &table);
        if (table.type != SCI_JIT_SECTION_SYMBOLS && table.type != SCI_JIT_SECTION_RELOCATIONS)
            continue;
        table_bytes += table.size_bytes;
        if (table_bytes > object->size_bytes)
            return SC_BAD_FORMAT;
        if (table.type == SCI_JIT_SECTION_RELOCATIONS) {
            status = relocate_jit_section(object, &table);
            size_t header = jit_section_offset(object, index);
            patch_jit_object(object, header + offsetof(struct sci_image_section, type),
                             SCI_JIT_SECTION_UNUSED, 4);
            continue;
        }
        for (size_t at = table.offset, end = at + table.size_bytes;
             at + sizeof(struct sci_jit_symbol) <= end; at += sizeof(struct sci_jit_symbol))
            patch_jit_object(object, at + offsetof(struct sci_jit_symbol, value),
                             jit_symbol_address(object, at), 8);
    }
    return status;
}

static sc_status record_jit_object(struct sci_jit_code *code, struct jit_object *object)
{
    sc_status status = read_jit_header(object);
    if (status != SC_OK)
        return status;
    code->is_object = true;
    code->description.size_bytes = object->size_bytes;
    if (!sci_jit_take(&code->description))
        return SC_NO_MEMORY;
    object->copy = sci_copy(code->description.bytes, object->original, object->size_bytes);
    status = survey_jit_sections(object);
    if (status == SC_OK && object->header.type == SCI_JIT_ELF_RELOCATABLE)
        status = link_jit_object(object);
    if (status == SC_OK)
        status = sci_jit_copy_frames(code, &object->frames);
    for (size_t index = 1; status == SC_OK && index < object->header.section_count; index++) {
        struct sci_image_section section;
        read_jit_section(object, index, &section);
        if (jit_section_is_code(&section))
            status = sci_jit_add_range(
                code, (struct sci_span){section.address, section.address + section.size_bytes});
    }
    return status;
}

static sc_status announce_jit_object(const void *bytes, size_t size_bytes)
{
    struct jit_object object = {.original = bytes, .size_bytes = size_bytes};
    struct sci_jit_code *code = sci_jit_begin();
    return code ? sci_jit_end(code, record_jit_object(code, &object)) : SC_NO_MEMORY;
}

sc_status sc_jit_announce_object(const void *object, size_t size_bytes)
{
    if (!object)
        return SC_INVALID_ARGUMENT;
    if (size_bytes > SC_JIT_MAX_BYTES)
        return SC_LIMIT_REACHED;
    return sci_jit_make_change(announce_jit_object, object, size_bytes);
}
