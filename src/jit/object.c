/* Announces the code of an ELF object.
 *
 * The record keeps a copy of the object, so the JIT may free its own. A relocatable object is
 * linked in that copy, as far as naming and unwinding need: its symbols get addresses, and its
 * DWARF and .eh_frame are relocated. Section headers, symbols and relocations are read from the
 * original, so that no relocation can change one that was checked. */
#include "formats/compression.h"
#include "jit/record.h"

struct jit_object {
    struct sci_elf_bytes original;
    struct sci_elf_reader elf; /* Of the original. */
    uint8_t *copy;
    struct sci_span code;  /* From the first executable section to the end of the last. */
    size_t frames_section; /* The index of .eh_frame, or 0. */
    struct sci_eh_frame frames;
};

/* An index with no section gives an empty one at address 0. Returns false if the section claims
 * contents that the object lacks. */
static bool read_jit_section(const struct jit_object *object, size_t index,
                             struct Elf64_Shdr *section)
{
    if (index == SHN_UNDEF || !sci_elf_read_sections(&object->elf, index, 1, section))
        *section = (struct Elf64_Shdr){0};
    return section->sh_offset <= object->original.size &&
           section->sh_size <= object->original.size - section->sh_offset;
}

static void write_jit_section(struct jit_object *object, size_t index,
                              const struct Elf64_Shdr *section)
{
    sci_copy(object->copy + object->elf.header.e_shoff + index * sizeof *section, section,
             sizeof *section);
}

static bool jit_section_is_code(const struct Elf64_Shdr *section)
{
    return section->sh_flags & SHF_ALLOC && section->sh_flags & SHF_EXECINSTR && section->sh_size;
}

/* Checks each section, and finds the code. */
static sc_status open_jit_object(struct jit_object *object, const void *bytes, size_t size_bytes)
{
    *object = (struct jit_object){.original = {bytes, size_bytes}, .code.start = UINTPTR_MAX};
    if (!sci_elf_read_header(&object->elf, sci_elf_read_bytes, &object->original) ||
        !sci_elf_open_sections(&object->elf))
        return SC_BAD_FORMAT;
    for (size_t index = 1; index < object->elf.section_count; index++) {
        struct Elf64_Shdr section;
        if ((!read_jit_section(object, index, &section) && section.sh_type != SHT_NOBITS) ||
            section.sh_name >= object->elf.section_names.sh_size)
            return SC_BAD_FORMAT;
        if (jit_section_is_code(&section)) {
            if (!section.sh_addr || section.sh_size > UINTPTR_MAX - section.sh_addr)
                return SC_BAD_FORMAT;
            if (section.sh_size > SC_JIT_MAX_BYTES)
                return SC_LIMIT_REACHED;
            object->code.start = SCI_MIN(object->code.start, section.sh_addr);
            object->code.end = SCI_MAX(object->code.end, section.sh_addr + section.sh_size);
        } else if (section.sh_type != SHT_NOBITS &&
                   sci_elf_section_is_named(&object->elf, &section, ".eh_frame")) {
            object->frames_section = index;
        }
    }
    return object->code.end ? SC_OK : SC_BAD_FORMAT;
}

/* ---- Compressed sections, which cannot be relocated as they are ---- */

/* Expands one section to `offset` in the copy, and points its header there. */
static bool expand_jit_section(struct jit_object *object, size_t index, struct Elf64_Shdr section,
                               const struct sci_compressed *stream, size_t offset, size_t size)
{
    if (!(section.sh_flags & SHF_COMPRESSED)) {
        /* It goes by a name that starts with ".zdebug", which must become ".debug". */
        section.sh_name++;
        object->copy[object->elf.section_names.sh_offset + section.sh_name] = '.';
    }
    section.sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    section.sh_offset = offset;
    section.sh_size = size;
    write_jit_section(object, index, &section);
    return sci_expand(stream, object->copy + offset, size);
}

/* Puts the expanded sections behind the object, and sets *size_bytes to the size of it all. With no
 * copy it only measures. */
static sc_status expand_jit_sections(struct jit_object *object, size_t *size_bytes)
{
    uint64_t stored_bytes = 0;
    *size_bytes = object->original.size;
    for (size_t index = 1; index < object->elf.section_count; index++) {
        struct Elf64_Shdr section;
        struct sci_elf_contents contents;
        struct sci_compressed stream;
        read_jit_section(object, index, &section);
        if (!sci_elf_locate_contents(&object->elf, &section, &contents) || !contents.compression)
            continue;
        if (!sci_elf_open_stream(&object->elf, &contents, &stream))
            return SC_UNSUPPORTED;
        stored_bytes += contents.stored_bytes;
        if (stored_bytes > object->original.size ||
            !sci_may_expand_to(&stream, contents.size_bytes))
            return SC_BAD_FORMAT;
        if (contents.size_bytes > SC_JIT_MAX_BYTES - *size_bytes)
            return SC_LIMIT_REACHED;
        if (object->copy &&
            !expand_jit_section(object, index, section, &stream, *size_bytes, contents.size_bytes))
            return SC_BAD_FORMAT;
        *size_bytes += contents.size_bytes;
    }
    return SC_OK;
}

/* ---- Linking ---- */

/* The relocations that compilers use for addresses and offsets in DWARF and .eh_frame. Any other
 * kind there locates a thread-local variable, which no report needs. */
static const struct jit_relocation_kind {
    uint16_t machine, type;
    uint8_t size_bytes;
    bool is_relative;
} jit_relocation_kinds[] = {
    {EM_X86_64, R_X86_64_64, 8, false},      {EM_X86_64, R_X86_64_32, 4, false},
    {EM_X86_64, R_X86_64_PC64, 8, true},     {EM_X86_64, R_X86_64_PC32, 4, true},
    {EM_AARCH64, R_AARCH64_ABS64, 8, false}, {EM_AARCH64, R_AARCH64_ABS32, 4, false},
    {EM_AARCH64, R_AARCH64_PREL64, 8, true}, {EM_AARCH64, R_AARCH64_PREL32, 4, true},
};

static const struct jit_relocation_kind *find_relocation_kind(uint16_t machine, uint32_t type)
{
    for (size_t i = 0; i < SCI_COUNT(jit_relocation_kinds); i++)
        if (jit_relocation_kinds[i].machine == machine && jit_relocation_kinds[i].type == type)
            return &jit_relocation_kinds[i];
    return NULL;
}

static uint64_t jit_symbol_address(const struct jit_object *object, size_t symbol_offset)
{
    struct Elf64_Sym symbol;
    struct Elf64_Shdr section;
    sci_copy(&symbol, object->original.bytes + symbol_offset, sizeof symbol);
    read_jit_section(object, symbol.st_shndx < SHN_LORESERVE ? symbol.st_shndx : SHN_UNDEF,
                     &section);
    return section.sh_addr + symbol.st_value;
}

static void relocate_jit_symbols(struct jit_object *object, const struct Elf64_Shdr *table)
{
    for (size_t at = 0; at + sizeof(struct Elf64_Sym) <= table->sh_size;
         at += sizeof(struct Elf64_Sym)) {
        uint64_t address = jit_symbol_address(object, table->sh_offset + at);
        sci_copy(object->copy + table->sh_offset + at + offsetof(struct Elf64_Sym, st_value),
                 &address, sizeof address);
    }
}

static sc_status apply_jit_relocations(struct jit_object *object, const struct Elf64_Shdr *table,
                                       const struct Elf64_Shdr *target)
{
    struct Elf64_Shdr symbols;
    struct Elf64_Rela entry;
    uint16_t machine = object->elf.header.e_machine;
    if (!read_jit_section(object, table->sh_link, &symbols))
        return SC_BAD_FORMAT;
    if (machine != EM_X86_64 && machine != EM_AARCH64)
        return SC_UNSUPPORTED;
    for (size_t at = 0; at + sizeof entry <= table->sh_size; at += sizeof entry) {
        sci_copy(&entry, object->original.bytes + table->sh_offset + at, sizeof entry);
        const struct jit_relocation_kind *kind = find_relocation_kind(machine, entry.r_type);
        if (entry.r_sym >= symbols.sh_size / sizeof(struct Elf64_Sym))
            return SC_BAD_FORMAT;
        if (!kind)
            continue;
        if (entry.r_offset > target->sh_size || kind->size_bytes > target->sh_size - entry.r_offset)
            return SC_BAD_FORMAT;
        uint64_t value =
            jit_symbol_address(object, symbols.sh_offset + entry.r_sym * sizeof(struct Elf64_Sym)) +
            (uint64_t)entry.r_addend - (kind->is_relative ? target->sh_addr + entry.r_offset : 0);
        sci_copy(object->copy + target->sh_offset + entry.r_offset, &value, kind->size_bytes);
    }
    return SC_OK;
}

/* Leaves code and data alone: the JIT has relocated those where they run. */
static sc_status relocate_jit_section(struct jit_object *object, const struct Elf64_Shdr *table)
{
    struct Elf64_Shdr target;
    bool is_in_bounds = read_jit_section(object, table->sh_info, &target);
    bool is_frames = object->frames_section && table->sh_info == object->frames_section;
    if (!is_frames && target.sh_flags & SHF_ALLOC)
        return SC_OK;
    if (is_frames && target.sh_addr == 0) {
        /* It was not loaded. Any address will do from which 32 bits reach the code. */
        target.sh_addr = object->code.start;
        target.sh_flags = 0;
        write_jit_section(object, table->sh_info, &target);
        object->frames.displacement = target.sh_addr - object->frames.bytes.start;
    }
    return is_in_bounds ? apply_jit_relocations(object, table, &target) : SC_BAD_FORMAT;
}

/* Turns the copy from ET_REL into ET_EXEC. */
static sc_status link_jit_object(struct jit_object *object)
{
    /* Tables that share their bytes could ask for far more work than the object's size. */
    size_t table_bytes = 0;
    sc_status status = SC_OK;
    sci_copy(object->copy + offsetof(struct Elf64_Ehdr, e_type), &(uint16_t){ET_EXEC},
             sizeof(uint16_t));
    for (size_t index = 1; status == SC_OK && index < object->elf.section_count; index++) {
        struct Elf64_Shdr table;
        read_jit_section(object, index, &table);
        if (table.sh_type != SHT_SYMTAB && table.sh_type != SHT_RELA)
            continue;
        table_bytes += table.sh_size;
        if (table_bytes > object->original.size)
            return SC_BAD_FORMAT;
        if (table.sh_type == SHT_SYMTAB) {
            relocate_jit_symbols(object, &table);
        } else {
            status = relocate_jit_section(object, &table);
            table.sh_type = SHT_NULL; /* So that a debugger does not apply it again. */
            write_jit_section(object, index, &table);
        }
    }
    return status;
}

/* ---- Announcing ---- */

/* Fills in the copy, links it if need be, and adds its unwind data to the draft. */
static sc_status prepare_jit_copy(struct jit_object *object)
{
    struct Elf64_Shdr section;
    sci_copy(object->copy, object->original.bytes, object->original.size);
    read_jit_section(object, object->frames_section, &section);
    uintptr_t frames = (uintptr_t)object->copy + section.sh_offset;
    object->frames = (struct sci_eh_frame){.bytes = {frames, frames + section.sh_size},
                                           .displacement = section.sh_addr - frames,
                                           .text_base = object->code.start};
    sc_status status = object->elf.header.e_type == ET_REL ? link_jit_object(object) : SC_OK;
    return status == SC_OK ? sci_jit_copy_frames(&object->frames, object->code) : status;
}

static sc_status announce_jit_object(struct jit_object *object)
{
    struct sci_jit_piece copy = {sci_jit_take(object->original.size), object->original.size};
    object->copy = copy.bytes;
    sc_status status = copy.bytes ? prepare_jit_copy(object) : SC_NO_MEMORY;
    sci_jit_emit(&sci_jit_draft.description, &copy, sizeof copy);
    struct sci_jit_code *code = status == SC_OK ? sci_jit_make_code(SCI_JIT_OBJECT, 0) : NULL;
    if (!code) {
        sci_jit_give_back(copy.bytes, copy.size_bytes);
        return status == SC_OK ? SC_NO_MEMORY : status;
    }
    for (size_t index = 1; status == SC_OK && index < object->elf.section_count; index++) {
        struct Elf64_Shdr section;
        read_jit_section(object, index, &section);
        if (jit_section_is_code(&section))
            status = sci_jit_add_range(
                code, (struct sci_span){section.sh_addr, section.sh_addr + section.sh_size});
    }
    return sci_jit_finish(code, status);
}

static sc_status lock_and_announce_object(struct jit_object *object)
{
    enum sci_lock_result locked = sci_jit_lock();
    if (!sci_lock_was_acquired(locked))
        return SC_REENTERED;
    return sci_jit_unlock(locked, announce_jit_object(object));
}

/* Expands the compressed sections into a temporary object, and announces that one instead. */
static sc_status announce_expanded_object(struct jit_object *object, size_t size_bytes)
{
    uint8_t *expanded = sci_map(size_bytes);
    if (!expanded)
        return SC_NO_MEMORY;
    object->copy = sci_copy(expanded, object->original.bytes, object->original.size);
    sc_status status = expand_jit_sections(object, &(size_t){0});
    if (status == SC_OK)
        status = open_jit_object(object, expanded, size_bytes);
    if (status == SC_OK)
        status = lock_and_announce_object(object);
    sci_unmap(expanded, size_bytes);
    return status;
}

sc_status sc_jit_announce_object(const void *object, size_t size_bytes)
{
    if (!object)
        return SC_INVALID_ARGUMENT;
    if (size_bytes > SC_JIT_MAX_BYTES)
        return SC_LIMIT_REACHED;
    struct jit_object opened;
    size_t expanded_bytes = size_bytes;
    sc_status status = open_jit_object(&opened, object, size_bytes);
    if (status == SC_OK && opened.elf.header.e_type == ET_REL)
        status = expand_jit_sections(&opened, &expanded_bytes);
    if (status != SC_OK)
        return status;
    return expanded_bytes > size_bytes ? announce_expanded_object(&opened, expanded_bytes)
                                       : lock_and_announce_object(&opened);
}
