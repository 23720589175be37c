/* Finds the first frame that the user cares about: neither this library's nor the runtime's. */
#include "base/bytes.h"
#include "report/frames.h"
#include "report/host.h"

static const sc_place *library_place(struct sci_frame_reader *reader)
{
    if (!reader->knows_own_place)
        sci_host_symbolize(&reader->own_place, (uintptr_t)sci_trim_frames, SC_EXACT_PC, 0);
    reader->knows_own_place = true;
    return &reader->own_place;
}

/* Static functions have no prefix, so they are known by their source: a component's folder beside
 * this file's, or this very file in a one-file build. A relative path could be anybody's. */
static bool is_library_source(const char *file, const char *this_file)
{
    static const char in_tree[] = "report/trim.c";
    size_t shared = 0, root = 0;
    for (; file[shared] && file[shared] == this_file[shared]; shared++)
        if (file[shared] == '/' && sci_string_equals(this_file + shared + 1, in_tree))
            root = shared + 1;
    if (file[shared] == this_file[shared])
        return true;
    if (!root || file[0] != '/')
        return false;
    for (file += root; *file && *file != '/';)
        file++;
    return *file == '/';
}

/* Other projects use the same prefixes, so only the module that holds this library counts. */
static bool is_library_frame(struct sci_frame_reader *reader, const sc_frame *frame)
{
    const char *name = frame->raw_function ? frame->raw_function : "";
    bool has_prefix = sci_string_starts_with(name, "sc_") || sci_string_starts_with(name, "sci_");
    if (!reader->place.module || !(has_prefix || frame->file))
        return false;
    const sc_place *own = library_place(reader);
    if (!own->module || !sci_string_equals(reader->place.module, own->module))
        return false;
    const char *this_file = own->frame_count ? own->frames[own->frame_count - 1].file : NULL;
    return has_prefix || (this_file && is_library_source(frame->file, this_file));
}

/* A demangled template function starts with its return type. Returns the name that follows it. */
static const char *skip_return_type(const char *demangled)
{
    const char *name = demangled;
    size_t nesting = 0;
    for (const char *at = demangled; *at; at++) {
        bool starts_word = at == name || at[-1] == ':';
        if (nesting == 0 && (starts_word ? sci_string_starts_with(at, "operator") : *at == '('))
            break;
        if (*at == '<' || *at == '(')
            nesting++;
        else if (*at == '>' || *at == ')')
            nesting--;
        else if (*at == ' ' && nesting == 0)
            name = at + 1;
    }
    return name;
}

static bool is_runtime_frame(const sc_report_options *options, const sc_frame *frame)
{
    if (!frame->function)
        return false;
    bool is_mangled = frame->raw_function && sci_string_starts_with(frame->raw_function, "_Z");
    const char *name = is_mangled ? skip_return_type(frame->function) : frame->function;
    for (const char *const *prefix = options->hidden_prefixes; prefix && *prefix; prefix++)
        if (sci_string_starts_with(name, *prefix))
            return true;
    return false;
}

/* Counts the leading frames to hide at the address last read. */
static size_t count_hidden_frames(struct sci_frame_reader *reader)
{
    const sc_place *place = &reader->place;
    size_t hidden = 0;
    while (hidden < place->frame_count &&
           (is_runtime_frame(reader->options, &place->frames[hidden]) ||
            is_library_frame(reader, &place->frames[hidden])))
        hidden++;
    return hidden;
}

size_t sci_trim_frames(struct sci_frame_reader *reader, struct sci_stack *stack)
{
    if (reader->options->all_frames || reader->options->no_symbols)
        return 0;
    size_t end = sci_end_before_start_up(reader, stack);
    if (end > stack->first)
        stack->end = end;
    for (size_t index = stack->first; index < stack->end; index++) {
        sci_read_frames(reader, stack, index);
        size_t hidden = count_hidden_frames(reader);
        if (hidden == 0 || hidden < reader->place.frame_count) {
            stack->first = index;
            return hidden;
        }
    }
    return 0;
}
