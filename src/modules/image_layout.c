/* Reads the program headers of a loaded image. Another thread may be unloading it, so every read
 * is checked. */
#include "base/bytes.h"
#include "formats/elf_image.h"
#include "modules/records.h"

enum {
    LAYOUT_LOAD = 1,
    LAYOUT_DYNAMIC = 2,
    LAYOUT_NOTE = 4,
    LAYOUT_EH_FRAME = 0x6474e550,
    LAYOUT_EXECUTABLE = 1,
    LAYOUT_WRITABLE = 2,
    LAYOUT_READABLE = 4,
    LAYOUT_BUILD_ID_NOTE = 3,
    LAYOUT_MAX_NOTES = 64
};

struct layout_reader {
    struct sci_window window;
    uintptr_t segments;
    size_t segment_count;
    struct sci_image_layout *layout;
};

static bool read_layout_bytes(struct layout_reader *reader, uintptr_t address, void *out,
                              size_t size)
{
    return sci_window_copy(&reader->window, address, out, size) == size;
}

static bool read_loaded_segment(struct layout_reader *reader, size_t index,
                                struct sci_image_segment *segment)
{
    return index < reader->segment_count &&
           read_layout_bytes(reader, reader->segments + index * sizeof *segment, segment,
                             sizeof *segment);
}

static struct sci_span span_of_segment(const struct sci_module *module,
                                       const struct sci_image_segment *segment)
{
    uintptr_t start = module->bias + (uintptr_t)segment->address;
    return (struct sci_span){start, start + (uintptr_t)segment->memory_bytes};
}

/* Returns the rest of the readable segment that holds `address`, or an empty span. */
static struct sci_span readable_from(struct layout_reader *reader, uintptr_t address)
{
    struct sci_image_segment segment;
    for (size_t i = 0; read_loaded_segment(reader, i, &segment); i++) {
        struct sci_span span = span_of_segment(&reader->layout->module, &segment);
        if (segment.type == LAYOUT_LOAD && segment.flags & LAYOUT_READABLE &&
            sci_span_holds(span, address))
            return (struct sci_span){address, span.end};
    }
    return (struct sci_span){0};
}

static void add_loaded_segment(struct sci_module *module, const struct sci_image_segment *segment)
{
    if (module->span.end == 0)
        module->bias = module->span.start - (uintptr_t)(segment->address - segment->offset);
    struct sci_span span = span_of_segment(module, segment);
    module->span.end = SCI_MAX(module->span.end, span.end);
    if (!(segment->flags & LAYOUT_EXECUTABLE))
        return;
    bool is_first = module->code.end == 0;
    module->code_is_readable = is_first && segment->flags & LAYOUT_READABLE;
    module->code = (struct sci_span){is_first ? span.start : module->code.start, span.end};
}

static void find_loaded_build_id(struct layout_reader *reader, struct sci_span notes,
                                 size_t alignment)
{
    struct sci_image_layout *layout = reader->layout;
    struct sci_image_note note;
    uintptr_t at = notes.start;
    for (unsigned i = 0; i < LAYOUT_MAX_NOTES && at + sizeof note <= notes.end &&
                         read_layout_bytes(reader, at, &note, sizeof note);
         i++) {
        uintptr_t data =
            sci_align_up(at + offsetof(struct sci_image_note, name) + note.name_bytes, alignment);
        if (note.type == LAYOUT_BUILD_ID_NOTE && note.name_bytes == sizeof note.name &&
            sci_compare(note.name, "GNU", sizeof note.name) == 0 &&
            note.data_bytes <= SCI_MAX_BUILD_ID_BYTES &&
            read_layout_bytes(reader, data, layout->module.build_id, note.data_bytes)) {
            layout->module.build_id_bytes = note.data_bytes;
            layout->samples[0] = (struct sci_span){data, data + note.data_bytes};
            return;
        }
        at = sci_align_up(data + note.data_bytes, alignment);
    }
}

/* Every linker starts the index with version 1 and a 32-bit offset to .eh_frame. */
static void find_loaded_tables(struct layout_reader *reader, struct sci_span index)
{
    enum { PC_RELATIVE_INT32 = 0x1b };
    struct {
        uint8_t version, encodings[3];
        int32_t frames_offset;
    } head;
    if (readable_from(reader, index.start).end < index.end ||
        !read_layout_bytes(reader, index.start, &head, sizeof head) || head.version != 1 ||
        head.encodings[0] != PC_RELATIVE_INT32)
        return;
    uintptr_t frames = index.start + sizeof(uint32_t) + (uintptr_t)head.frames_offset;
    reader->layout->module.tables =
        (struct sci_unwind_tables){.frames = readable_from(reader, frames), .index = index};
}

/* Without a build id in the first page: the headers, then a page of each read-only segment. */
static void choose_samples(struct layout_reader *reader)
{
    struct sci_image_layout *layout = reader->layout;
    uintptr_t header = layout->module.span.start, page_end = header + SCI_PAGE_BYTES;
    layout->samples_prove_contents = layout->module.build_id_bytes != 0 &&
                                     layout->samples[0].start >= header &&
                                     layout->samples[0].end <= page_end;
    if (layout->samples_prove_contents)
        return;
    struct sci_image_segment segment;
    uintptr_t headers_end = reader->segments + reader->segment_count * sizeof segment;
    layout->samples[0] = (struct sci_span){header, SCI_MIN(headers_end, page_end)};
    for (size_t i = 0, count = 1; headers_end <= page_end && count < SCI_MAX_SAMPLES &&
                                  read_loaded_segment(reader, i, &segment);
         i++) {
        struct sci_span span = span_of_segment(&layout->module, &segment);
        if (segment.type == LAYOUT_LOAD &&
            (segment.flags & (LAYOUT_READABLE | LAYOUT_WRITABLE)) == LAYOUT_READABLE)
            layout->samples[count++] =
                (struct sci_span){span.start, SCI_MIN(span.end, span.start + SCI_PAGE_BYTES)};
    }
}

static void read_other_segments(struct layout_reader *reader)
{
    struct sci_image_segment segment;
    for (size_t i = 0; read_loaded_segment(reader, i, &segment); i++) {
        struct sci_span span = span_of_segment(&reader->layout->module, &segment);
        if (segment.type == LAYOUT_DYNAMIC)
            reader->layout->dynamic_section = span.start;
        else if (segment.type == LAYOUT_NOTE)
            find_loaded_build_id(reader, span, segment.alignment == 8 ? 8 : 4);
        else if (segment.type == LAYOUT_EH_FRAME)
            find_loaded_tables(reader, span);
    }
}

bool sci_read_image_layout(uintptr_t address, struct sci_image_layout *layout)
{
    static const char magic_and_class[] = {0x7f, 'E', 'L', 'F', 2};
    struct layout_reader reader = {.layout = layout};
    struct sci_image_header header;
    struct sci_image_segment segment;
    if (!read_layout_bytes(&reader, address, &header, sizeof header) ||
        sci_compare(header.identity, magic_and_class, sizeof magic_and_class) != 0 ||
        header.segment_bytes != sizeof segment)
        return false;
    reader.segments = address + (uintptr_t)header.segments_offset;
    reader.segment_count = header.segment_count;

    *layout = (struct sci_image_layout){.module = {.span.start = address, .path = ""}};
    struct sci_module *module = &layout->module;
    for (size_t i = 0; read_loaded_segment(&reader, i, &segment); i++)
        if (segment.type == LAYOUT_LOAD)
            add_loaded_segment(module, &segment);
    read_other_segments(&reader);
    choose_samples(&reader);

    if (address == sci_os_fixed_image(SCI_IMAGE_VDSO)) {
        module->kind = SCI_MODULE_VDSO;
        /* Its section headers are mapped too, behind its one segment. */
        uint64_t sections_bytes = (uint64_t)header.section_count * header.section_bytes;
        module->span.end = SCI_MAX(module->span.end,
                                   address + (uintptr_t)(header.sections_offset + sections_bytes));
    } else if (address == sci_os_fixed_image(SCI_IMAGE_PROGRAM)) {
        module->kind = SCI_MODULE_PROGRAM;
    }
    return module->span.end > address;
}
