/* Writes the ELF object that tells a debugger about one function: a symbol, the unwind data, and
 * the lines as DWARF 2. Its .text has an address and no bytes. */
#include "formats/dwarf_constants.h"
#include "jit/record.h"
#include "platform/cpu.h"

/* Those from GDB_ABBREVIATIONS on are left out if the function has no lines. */
enum gdb_section {
    GDB_TEXT = 1,
    GDB_SYMBOLS,
    GDB_FRAMES,
    GDB_STRINGS,
    GDB_ABBREVIATIONS,
    GDB_INFO,
    GDB_LINES,
    GDB_SECTION_COUNT
};

/* One table holds the sections' names, in order, and then the function's. */
static const char gdb_section_names[] =
    "\0.text\0.symtab\0.eh_frame\0.strtab\0.debug_abbrev\0.debug_info\0.debug_line";

enum { GDB_DWARF_VERSION = 2 };

/* The abbreviation codes of the two entries in .debug_info. */
enum { GDB_UNIT_ENTRY = 1, GDB_FUNCTION_ENTRY = 2 };

/* The attributes that emit_gdb_attributes writes, and the end of the list. */
#define GDB_NAME_AND_SPAN \
    DW_AT_name, DW_FORM_string, DW_AT_low_pc, DW_FORM_addr, DW_AT_high_pc, DW_FORM_addr, 0, 0

/* The contents of .debug_abbrev. Each has its code, its tag, whether it has children, and its
 * attributes. */
static const struct {
    uint8_t unit[13], function[11], end;
} gdb_abbreviations = {
    .unit = {GDB_UNIT_ENTRY, DW_TAG_compile_unit, DW_CHILDREN_yes, DW_AT_stmt_list, DW_FORM_data4,
             GDB_NAME_AND_SPAN},
    .function = {GDB_FUNCTION_ENTRY, DW_TAG_subprogram, DW_CHILDREN_no, GDB_NAME_AND_SPAN}};

/* The fixed part of the line program's header. No special opcode is used, and no directory is
 * listed. The lengths are the numbers of operands of DWARF 2's nine standard opcodes. */
static const struct {
    uint8_t minimum_instruction_length, default_is_stmt, line_base, line_range, opcode_base;
    uint8_t standard_opcode_lengths[9], end_of_include_directories;
} gdb_line_parameters = {.minimum_instruction_length = 1,
                         .default_is_stmt = true,
                         .line_range = 1,
                         .opcode_base = 10,
                         .standard_opcode_lengths = {0, 1, 1, 1, 1, 0, 0, 0, 1}};

/* Each run of rows in one file gets its own entry among the file names, so none is searched for. */
static bool gdb_row_starts_file(const struct sci_jit_code *code, size_t row)
{
    return row == 0 || sci_jit_rows(code)[row].file != sci_jit_rows(code)[row - 1].file;
}

static void emit_gdb_line_step(struct sci_jit_buffer *out, uint8_t opcode, int64_t operand)
{
    sci_jit_emit_number(out, opcode, 1);
    sci_jit_emit_leb(out, operand);
}

/* The operand follows. */
static void emit_gdb_extended_opcode(struct sci_jit_buffer *out, uint8_t opcode,
                                     uint8_t operand_bytes)
{
    sci_jit_emit(out, (const uint8_t[]){DW_LNS_extended_op, (uint8_t)(1 + operand_bytes), opcode},
                 3);
}

static void emit_gdb_lines(struct sci_jit_buffer *out, const struct sci_jit_code *code,
                           struct sci_span span)
{
    size_t unit = sci_jit_begin_record(out);
    sci_jit_emit_number(out, GDB_DWARF_VERSION, 2);
    size_t header = sci_jit_begin_record(out);
    sci_jit_emit(out, &gdb_line_parameters, sizeof gdb_line_parameters);
    for (size_t index = 0; index < code->row_count; index++) {
        if (gdb_row_starts_file(code, index)) {
            sci_jit_emit_string(out, sci_jit_file(code, index));
            sci_jit_emit_number(out, 0, 3); /* No directory, time or size. */
        }
    }
    sci_jit_emit_number(out, 0, 1); /* The end of the file names. */
    sci_jit_end_record(out, header);

    emit_gdb_extended_opcode(out, DW_LNE_set_address, sizeof span.start);
    sci_jit_emit_number(out, span.start, sizeof span.start);
    int64_t offset = 0, line = 1, file = 0;
    for (size_t index = 0; index < code->row_count; index++) {
        const struct sci_jit_row *row = &sci_jit_rows(code)[index];
        if (gdb_row_starts_file(code, index))
            emit_gdb_line_step(out, DW_LNS_set_file, ++file);
        emit_gdb_line_step(out, DW_LNS_advance_pc, row->offset - offset);
        emit_gdb_line_step(out, DW_LNS_advance_line, row->line - line);
        emit_gdb_line_step(out, DW_LNS_set_column, row->column);
        sci_jit_emit_number(out, DW_LNS_copy, 1);
        offset = row->offset;
        line = row->line;
    }
    emit_gdb_line_step(out, DW_LNS_advance_pc, (int64_t)(span.end - span.start) - offset);
    emit_gdb_extended_opcode(out, DW_LNE_end_sequence, 0);
    sci_jit_end_record(out, unit);
}

static void emit_gdb_attributes(struct sci_jit_buffer *out, const char *name, struct sci_span span)
{
    sci_jit_emit_string(out, name);
    sci_jit_emit_number(out, span.start, sizeof span.start);
    sci_jit_emit_number(out, span.end, sizeof span.end);
}

/* A unit's header, an entry for the unit, and inside it one for the function. */
static void emit_gdb_info(struct sci_jit_buffer *out, const struct sci_jit_code *code,
                          struct sci_span span)
{
    static const struct {
        uint8_t version[2], debug_abbrev_offset[4], address_size, entry, stmt_list[4];
    } opening = {
        .version = {GDB_DWARF_VERSION}, .address_size = sizeof span.start, .entry = GDB_UNIT_ENTRY};
    size_t unit = sci_jit_begin_record(out);
    sci_jit_emit(out, &opening, sizeof opening);
    emit_gdb_attributes(out, sci_jit_file(code, 0), span);
    sci_jit_emit_number(out, GDB_FUNCTION_ENTRY, 1);
    emit_gdb_attributes(out, sci_jit_name(code), span);
    sci_jit_emit_number(out, 0, 1); /* The end of the unit's children. */
    sci_jit_end_record(out, unit);
}

static void emit_gdb_symbols(struct sci_jit_buffer *out, struct sci_span span)
{
    struct Elf64_Sym symbols[2] = {[1] = {.st_name = sizeof gdb_section_names,
                                          .st_info = STB_GLOBAL << 4 | STT_FUNC,
                                          .st_shndx = GDB_TEXT,
                                          .st_value = span.start,
                                          .st_size = span.end - span.start}};
    sci_jit_emit(out, symbols, sizeof symbols);
}

/* Writes a section's contents, and returns its header, which lacks the name. */
static struct Elf64_Shdr emit_gdb_section(struct sci_jit_buffer *out, enum gdb_section index,
                                          const struct sci_jit_code *code, struct sci_span span)
{
    struct Elf64_Shdr section = {.sh_type = SHT_PROGBITS, .sh_offset = out->array.count};
    if (index == GDB_TEXT) {
        section.sh_type = SHT_NOBITS;
        section.sh_flags = SHF_ALLOC | SHF_EXECINSTR;
        section.sh_addr = span.start;
    } else if (index == GDB_SYMBOLS) {
        section.sh_type = SHT_SYMTAB;
        section.sh_link = GDB_STRINGS;
        section.sh_info = 1; /* The first symbol that is not local. */
        section.sh_entsize = sizeof(struct Elf64_Sym);
        emit_gdb_symbols(out, span);
    } else if (index == GDB_FRAMES) {
        sci_jit_emit(out, sci_jit_frames(code), code->frames_bytes);
        sci_jit_emit_number(out, 0, sizeof(uint32_t)); /* The terminator. */
    } else if (index == GDB_STRINGS) {
        section.sh_type = SHT_STRTAB;
        sci_jit_emit(out, gdb_section_names, sizeof gdb_section_names);
        sci_jit_emit_string(out, sci_jit_name(code));
    } else if (index == GDB_ABBREVIATIONS) {
        sci_jit_emit(out, &gdb_abbreviations, sizeof gdb_abbreviations);
    } else if (index == GDB_INFO) {
        emit_gdb_info(out, code, span);
    } else {
        emit_gdb_lines(out, code, span);
    }
    section.sh_size =
        index == GDB_TEXT ? span.end - span.start : out->array.count - section.sh_offset;
    return section;
}

void sci_jit_emit_object(struct sci_jit_buffer *out, const struct sci_jit_code *code,
                         struct sci_span span)
{
    SCI_ASSERT(code->kind == SCI_JIT_FUNCTION && out->array.count == 0);
    struct Elf64_Shdr sections[GDB_SECTION_COUNT] = {0};
    struct Elf64_Ehdr header = {
        .e_ident = {[EI_CLASS] = ELFCLASS64, [EI_DATA] = ELFDATA2LSB, [EI_VERSION] = EV_CURRENT},
        .e_type = ET_EXEC,
        .e_machine = SCI_ELF_MACHINE,
        .e_version = EV_CURRENT,
        .e_shoff = sizeof header,
        .e_ehsize = sizeof header,
        .e_shentsize = sizeof *sections,
        .e_shnum = code->row_count ? GDB_SECTION_COUNT : GDB_ABBREVIATIONS,
        .e_shstrndx = GDB_STRINGS};
    sci_copy(header.e_ident, ELFMAG, SELFMAG);
    sci_jit_emit(out, &header, sizeof header);
    sci_jit_extend(out, header.e_shnum * sizeof *sections); /* Filled in last. */
    size_t name = 1;
    for (unsigned index = GDB_TEXT; index < header.e_shnum; index++) {
        sections[index] = emit_gdb_section(out, index, code, span);
        sections[index].sh_name = (uint32_t)name;
        name += sci_string_length(gdb_section_names + name) + 1;
    }
    sci_jit_patch(out, header.e_shoff, sections, header.e_shnum * sizeof *sections);
}
