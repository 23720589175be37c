/* Names the frames of a stack, and hides those at its top that the user does not care about:
 * this library's and the runtime's. */
#include "report/frames.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "report/names.h"
#include "stackdepot/depot.h"

struct sci_stack sci_stack_in_depot(sc_depot *depot, sc_stack_id id)
{
    struct sci_stack stack = {.depot = depot, .id = id};
    if (depot) {
        stack.end = sc_depot_get(depot, id, NULL, 0);
        stack.is_cut = sc_depot_is_cut(depot, id);
        stack.generation = sc_depot_generation(depot, id);
    }
    return stack;
}

uintptr_t sci_stack_pc(struct sci_stack *stack, size_t index)
{
    if (!stack->depot)
        return stack->pcs[index];
    size_t start = index - index % SCI_STACK_WINDOW_PCS;
    if (stack->window_end != start + SCI_STACK_WINDOW_PCS) {
        sci_depot_read(stack->depot, stack->id, start, stack->window, SCI_STACK_WINDOW_PCS);
        stack->window_end = start + SCI_STACK_WINDOW_PCS;
    }
    return stack->window[index - start];
}

static bool stack_pc_is_exact(const struct sci_stack *stack, size_t index)
{
    return stack->depot ? sc_depot_is_exact(stack->depot, stack->id, index)
                        : stack->first_is_exact && index == 0;
}

void sci_frames_seek(struct sci_frames *frames, size_t index)
{
    static const sc_frame nameless;
    struct sci_stack *stack = &frames->stack;
    SCI_ASSERT(index >= stack->first && index < stack->end);
    uintptr_t pc = sci_stack_pc(stack, index);
    bool is_return_address = pc != 0 && !stack_pc_is_exact(stack, index);
    unsigned how = (is_return_address ? SC_RETURN_ADDRESS : SC_EXACT_PC) |
                   (frames->options->no_symbols ? SC_MODULE_ONLY : 0);
    frames->index = index;
    frames->pc = pc - is_return_address;
    frames->place_status = sci_name_address(&frames->place, pc, how, stack->generation);
    if (frames->place_status == SC_NO_MEMORY ||
        (frames->place_status == SC_IO_ERROR && frames->failure == SC_OK))
        frames->failure = frames->place_status;

    /* Plain words in a depot do not say which code they were in. */
    bool is_found = frames->place.module || frames->place.frame_count > 0;
    frames->is_ambiguous =
        is_found && stack->depot && stack->generation == 0 && sci_address_was_reused(frames->pc);
    if (frames->is_ambiguous)
        sci_release_names(&frames->place);

    size_t hidden = index == stack->first ? frames->hidden_inlined_count : 0;
    frames->frame = hidden < frames->place.frame_count ? &frames->place.frames[hidden] : &nameless;
}

bool sci_frames_next_at_address(struct sci_frames *frames)
{
    if (!frames->frame->inlined)
        return false;
    frames->frame++;
    return true;
}

bool sci_frames_next(struct sci_frames *frames)
{
    if (frames->frame && sci_frames_next_at_address(frames))
        return true;
    size_t index = frames->frame ? frames->index + 1 : frames->stack.first;
    if (index >= frames->stack.end)
        return false;
    sci_frames_seek(frames, index);
    return true;
}

void sci_frames_release(struct sci_frames *frames)
{
    sci_release_names(&frames->place);
}

/* Where this library is, learnt by naming a function from each of two of its components. */
struct library_landmarks {
    bool are_named;
    sc_place here, elsewhere;
};

static const char *source_of_function(const sc_place *place)
{
    return place->frame_count ? place->frames[place->frame_count - 1].file : NULL;
}

/* The landmarks' sources are one file in a one-file build. Otherwise they begin with the folder
 * that holds the components' folders. A relative path could be anybody's. */
static bool is_library_source(const struct library_landmarks *library, const char *file)
{
    const char *here = source_of_function(&library->here);
    const char *elsewhere = source_of_function(&library->elsewhere);
    if (!file || !here || !elsewhere)
        return false;
    if (sci_string_equals(here, elsewhere))
        return sci_string_equals(file, here);
    size_t root_length = 0;
    for (size_t i = 0; here[i] == elsewhere[i]; i++)
        if (here[i] == '/')
            root_length = i + 1;
    bool is_in_a_subfolder = (size_t)(sci_base_name(file) - file) > root_length;
    return here[0] == '/' && is_in_a_subfolder && sci_compare(file, here, root_length) == 0;
}

/* Other projects use our prefixes too, so only the module that holds this library counts. Static
 * functions have no prefix, so they are known by their source. */
static bool is_library_frame(struct library_landmarks *library, const struct sci_frames *frames)
{
    const char *name = frames->frame->raw_function ? frames->frame->raw_function : "";
    bool has_prefix = sci_string_starts_with(name, "sc_") || sci_string_starts_with(name, "sci_");
    if (!frames->place.module || !(has_prefix || frames->frame->file))
        return false;
    if (!library->are_named) {
        sci_name_address(&library->here, (uintptr_t)sci_frames_start, SC_EXACT_PC, 0);
        sci_name_address(&library->elsewhere, (uintptr_t)sci_base_name, SC_EXACT_PC, 0);
        library->are_named = true;
    }
    return library->here.module && sci_string_equals(frames->place.module, library->here.module) &&
           (has_prefix || is_library_source(library, frames->frame->file));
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

static bool is_inlined_lock_wrapper(const sc_frame *frame)
{
    if (!frame->inlined || !frame->file)
        return false;
    for (const char *at = frame->file; *at; at++)
        if (sci_string_starts_with(at, "/c++/"))
            return true;
    return sci_string_equals(sci_base_name(frame->file), "sancommon.hpp");
}

void sci_frames_start(struct sci_frames *frames, struct sci_stack stack)
{
    frames->stack = stack;
    frames->hidden_inlined_count = 0;
    frames->frame = NULL;
    if (frames->options->all_frames || frames->options->no_symbols)
        return;
    struct library_landmarks library = {0};
    while (sci_frames_next(frames)) {
        if (is_runtime_frame(frames->options, frames->frame) ||
            is_library_frame(&library, frames) ||
            (frames->hides_lock_wrappers && is_inlined_lock_wrapper(frames->frame)))
            continue;
        frames->stack.first = frames->index;
        if (frames->place.frame_count > 0)
            frames->hidden_inlined_count = (size_t)(frames->frame - frames->place.frames);
        break;
    }
    frames->frame = NULL;
    sci_release_names(&library.here);
    sci_release_names(&library.elsewhere);
}
