/* Finds the outer frames that only start a process, a thread or a global constructor.
 * Distributions strip libc and the loader, so most of those frames are known only by module. */
#include "base/bytes.h"
#include "platform/start_up_names.h"
#include "report/frames.h"

/* Room for libc's frames, and for the wrappers of a few runtimes. */
enum { MAX_START_UP_FRAMES = 8 };

/* Ignores a symbol's version, and the suffix of a compiler's copy, as in call_init.part.0. */
static bool is_start_up_name(const char *name, const char *wanted)
{
    if (!name)
        return false;
    for (; *wanted && *wanted == *name; wanted++)
        name++;
    return *wanted == '*' || (!*wanted && (!*name || *name == '.' || *name == '@'));
}

static bool is_listed_name(const char *name, const char *const *list)
{
    while (*list && !is_start_up_name(name, *list))
        list++;
    return *list != NULL;
}

/* What has been seen of a stack, from its outermost frame inwards. */
struct start_up_scan {
    size_t count, unnamed_count;
    uintptr_t outermost_bias; /* Tells that frame's module. */
    bool is_cut;
    bool met_system_module, met_process_start;
    bool is_over; /* The user's code has begun. */
};

static size_t unnamed_start_up_limit(const char *module)
{
    const char *file = module ? sci_base_name(module) : NULL;
    if (is_listed_name(file, sci_libc_file_names))
        return SCI_MAX_UNNAMED_LIBC_FRAMES;
    return is_listed_name(file, sci_loader_file_names) ? SCI_MAX_UNNAMED_LOADER_FRAMES : 0;
}

/* Takes the next frame inwards. Returns true if it and all before it are start-up frames. */
static bool extends_start_up(struct start_up_scan *scan, const char *name, const char *module)
{
    /* These two count whatever called them, such as a stripped _start or another tool's wrapper. */
    if (is_start_up_name(name, "sci_thread_start") ||
        is_start_up_name(name, "sci_hooked_thread_start")) {
        scan->is_over = true;
        return true;
    }
    if (is_start_up_name(name, "__libc_start_main*")) {
        scan->met_process_start = true;
        scan->is_over = false;
    }
    if (scan->is_over)
        return false;

    size_t unnamed_limit = unnamed_start_up_limit(module);
    bool is_system = unnamed_limit > 0;
    scan->met_system_module |= is_system;
    bool is_certain = is_listed_name(name, sci_reserved_start_up_names);
    /* A static program has no system module, so there any frame may be libc's. */
    bool is_likely = name ? is_listed_name(name, sci_common_start_up_names) &&
                                is_system == scan->met_system_module
                          : scan->unnamed_count++ < unnamed_limit;
    scan->is_over = !(is_certain || is_likely) || is_listed_name(name, sci_last_start_up_names);
    /* One likely frame alone, or the end of a cut stack, may just be where the walk had to stop. */
    return is_certain || (is_likely && scan->count > 1 && !scan->is_cut);
}

static size_t end_before_start_up(struct sci_frames *frames)
{
    const struct sci_stack *stack = &frames->stack;
    const sc_place *place = &frames->place;
    struct start_up_scan scan = {.is_cut = stack->is_cut};
    size_t end = stack->end;
    for (size_t index = end; index-- > stack->first && scan.count++ < MAX_START_UP_FRAMES;) {
        sci_frames_seek(frames, index);
        const char *name =
            place->frame_count ? place->frames[place->frame_count - 1].raw_function : NULL;
        uintptr_t bias = frames->pc - place->module_offset;
        if (scan.count == 1)
            scan.outermost_bias = bias;
        /* The program's main makes any caller a start-up frame, such as a tool's wrapper. A main in
         * a plugin, in generated code or on another thread has callers that matter. */
        bool is_in_program = place->module && bias == scan.outermost_bias &&
                             (scan.met_process_start || (end == stack->end && !scan.is_cut));
        if (name && sci_string_equals(name, "main") && (!scan.is_over || is_in_program))
            return index + 1;
        if (extends_start_up(&scan, name, place->module))
            end = index;
    }
    return end;
}

struct sci_stack sci_without_start_up(struct sci_frames *frames, struct sci_stack stack)
{
    if (sci_stack_is_too_deep(&stack) || frames->options->all_frames || frames->options->no_symbols)
        return stack;
    frames->stack = stack;
    frames->hidden_inlined_count = 0;
    size_t end = end_before_start_up(frames);
    stack = frames->stack;
    if (end > stack.first && end < stack.end) {
        stack.end = end;
        stack.is_cut = false;
    }
    return stack;
}
