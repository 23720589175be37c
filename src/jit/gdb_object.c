/* Writes the ELF object that tells a debugger about one function: a symbol, the unwind data, and
 * the lines as DWARF 2. Its .text has an address and no bytes. */
#include "jit/elf.h"
#include "jit/jit.h"
#include "platform/cpu.h"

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

enum { GDB_DWARF_VERSION = 2, GDB_UNIT_ENTRY = 1, GDB_FUNCTION_ENTRY = 2 };

enum { GDB_TAG_UNIT = 0x11, GDB_TAG_FUNCTION = 0x2e };
enum { GDB_AT_NAME = 0x03, GDB_AT_LINES = 0x10, GDB_AT_LOW_PC = 0x11, GDB_AT_HIGH_PC = 0x12 };
enum { GDB_FORM_ADDRESS = 0x01, GDB_FORM_DATA4 = 0x06, GDB_FORM_STRING = 0x08 };

/* The attributes that emit_gdb_attributes writes, and the end of the list. */
#define GDB_NAME_AND_SPAN                                                          \
    GDB_AT_NAME, GDB_FORM_STRING, GDB_AT_LOW_PC, GDB_FORM_ADDRESS, GDB_AT_HIGH_PC, \
        GDB_FORM_ADDRESS, 0, 0

/* Each has its number, its tag, whether it has children, and its attributes. */
static const struct {
    uint8_t unit[13], function[11], end;
} gdb_abbreviations = {
    .unit = {GDB_UNIT_ENTRY, GDB_TAG_UNIT, true, GDB_AT_LINES, GDB_FORM_DATA4, GDB_NAME_AND_SPAN},
    .function = {GDB_FUNCTION_ENTRY, GDB_TAG_FUNCTION, false, GDB_NAME_AND_SPAN}};

/* The DW_LNS and DW_LNE opcodes. */
enum gdb_line_opcode {
    GDB_LINE_EXTENDED,
    GDB_LINE_COPY,
    GDB_LINE_ADVANCE_PC,
    GDB_LINE_ADVANCE_LINE,
    GDB_LINE_SET_FILE,
    GDB_LINE_SET_COLUMN,
    GDB_LINE_END_SEQUENCE = 1,
    GDB_LINE_SET_ADDRESS = 2
};

/* No special opcode is used, and no directory is listed. */
static const struct {
    uint8_t least_instruction_bytes, rows_are_statements, line_base, line_range, first_special;
    uint8_t operand_counts[9], end_of_directories;
} gdb_line_parameters = {1, true, 0, 1, 10, {0, 1, 1, 1, 1, 0, 0, 0, 1}, 0};

static const char *gdb_file_of(const struct sci_jit_code *code, size_t row)
{
    return (const char *)code->description.bytes + sci_jit_rows(code)[row].file;
}

static bool gdb_row_starts_file(const struct sci_jit_code *code, size_t row)
{
    return row == 0 || sci_jit_rows(code)[row].file != sci_jit_rows(code)[row - 1].file;
}

/* The operand is signed LEB128, which reads the same as unsigned unless it is negative. */
static void emit_gdb_line_step(struct sci_jit_buffer *out, enum gdb_line_opcode opcode,
                               int64_t operand)
{
    sci_jit_emit_number(out, opcode, 1);
    for (; operand < -64 || operand >= 64; operand >>= 7)
        sci_jit_emit_number(out, (uint64_t)operand | 0x80, 1);
    sci_jit_emit_number(out, (uint64_t)operand & 0x7f, 1);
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
            sci_jit_emit_string(out, gdb_file_of(code, index));
            sci_jit_emit_number(out, 0, 3); /* No directory, time or size. */
        }
    }
    sci_jit_emit_number(out, 0, 1);
    sci_jit_end_record(out, header);

    sci_jit_emit(out, (const uint8_t[]){GDB_LINE_EXTENDED, 9, GDB_LINE_SET_ADDRESS}, 3);
    sci_jit_emit_number(out, span.start, 8);
    int64_t offset = 0, line = 1, file = 0;
    for (size_t index = 0; index < code->row_count; index++) {
        const struct sci_jit_row *row = &sci_jit_rows(code)[index];
        if (gdb_row_starts_file(code, index))
            emit_gdb_line_step(out, GDB_LINE_SET_FILE, ++file);
        emit_gdb_line_step(out, GDB_LINE_ADVANCE_PC, row->offset - offset);
        emit_gdb_line_step(out, GDB_LINE_ADVANCE_LINE, row->line - line);
        emit_gdb_line_step(out, GDB_LINE_SET_COLUMN, row->column);
        sci_jit_emit_number(out, GDB_LINE_COPY, 1);
        offset = row->offset;
        line = row->line;
    }
    emit_gdb_line_step(out, GDB_LINE_ADVANCE_PC, (int64_t)(span.end - span.start) - offset);
    sci_jit_emit(out, (const uint8_t[]){GDB_LINE_EXTENDED, 1, GDB_LINE_END_SEQUENCE}, 3);
    sci_jit_end_record(out, unit);
}

static void emit_gdb_attributes(struct sci_jit_buffer *out, const char *name, struct sci_span span)
{
    sci_jit_emit_string(out, name);
    sci_jit_emit_number(out, span.start, 8);
    sci_jit_emit_number(out, span.end, 8);
}

static void emit_gdb_info(struct sci_jit_buffer *out, const struct sci_jit_code *code,
                          struct sci_span span)
{
    static const struct {
        uint8_t version[2], abbreviations_offset[4], address_bytes, entry, lines_offset[4];
    } opening = {.version = {GDB_DWARF_VERSION}, .address_bytes = 8, .entry = GDB_UNIT_ENTRY};
    size_t unit = sci_jit_begin_record(out);
    sci_jit_emit(out, &opening, sizeof opening);
    emit_gdb_attributes(out, gdb_file_of(code, 0), span);
    sci_jit_emit_number(out, GDB_FUNCTION_ENTRY, 1);
    emit_gdb_attributes(out, sci_jit_name(code), span);
    sci_jit_emit_number(out, 0, 1);
    sci_jit_end_record(out, unit);
}

/* Writes a section's contents, and fills in what its header says besides their place. */
static void emit_gdb_section(struct sci_jit_buffer *out, enum gdb_section index,
                             struct sci_image_section *section, const struct sci_jit_code *code,
                             struct sci_span span)
{
    enum { GLOBAL_FUNCTION = 0x12 };
    section->type = SCI_JIT_SECTION_BITS;
    if (index == GDB_TEXT) {
        section->type = SCI_JIT_SECTION_NO_BITS;
        section->flags = SCI_JIT_SECTION_CODE;
        section->address = span.start;
        section->size_bytes = span.end - span.start;
    } else if (index == GDB_SYMBOLS) {
        struct sci_jit_symbol symbols[2] = {[1] = {sizeof gdb_section_names, GLOBAL_FUNCTION, 0,
                                                   GDB_TEXT, span.start, span.end - span.start}};
        section->type = SCI_JIT_SECTION_SYMBOLS;
        section->link = GDB_STRINGS;
        section->info = 1; /* The first symbol that is not local. */
        section->entry_bytes = sizeof *symbols;
        sci_jit_emit(out, symbols, sizeof symbols);
    } else if (index == GDB_FRAMES) {
        sci_jit_emit_frames(out, code);
    } else if (index == GDB_STRINGS) {
        section->type = SCI_JIT_SECTION_STRINGS;
        sci_jit_emit(out, gdb_section_names, sizeof gdb_section_names);
        sci_jit_emit_string(out, sci_jit_name(code));
    } else if (index == GDB_ABBREVIATIONS) {
        sci_jit_emit(out, &gdb_abbreviations, sizeof gdb_abbreviations);
    } else if (index == GDB_INFO) {
        emit_gdb_info(out, code, span);
    } else {
        emit_gdb_lines(out, code, span);
    }
}

void sci_jit_emit_object(struct sci_jit_buffer *out, const struct sci_jit_range *range)
{
    struct sci_span span = {atomic_load(&range->start), atomic_load(&range->end)};
    struct sci_image_header header = {.identity = SCI_JIT_ELF_IDENTITY,
                                      .type = SCI_JIT_ELF_EXECUTABLE,
                                      .machine = SCI_ELF_MACHINE,
                                      .version = 1,
                                      .sections_offset = sizeof header,
                                      .header_bytes = sizeof header,
                                      .section_bytes = sizeof(struct sci_image_section),
                                      .section_count = range->code->row_count ? GDB_SECTION_COUNT
                                                                              : GDB_ABBREVIATIONS,
                                      .names_section = GDB_STRINGS};
    sci_jit_emit(out, &header, sizeof header);
    struct sci_jit_buffer table = *out;
    out->size_bytes += header.section_count * sizeof(struct sci_image_section);
    for (uint32_t index = 0, name = 0; index < header.section_count; index++) {
        struct sci_image_section section = {.name = name, .offset = index ? out->size_bytes : 0};
        if (index > 0)
            emit_gdb_section(out, index, &section, range->code, span);
        if (index > GDB_TEXT)
            section.size_bytes = out->size_bytes - section.offset;
        sci_jit_emit(&table, &section, sizeof section);
        while (gdb_section_names[name++])
            continue;
    }
}
