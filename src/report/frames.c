/* Names the frames of a stack, and hides those at its top that the user does not care about:
 * this library's and the runtime's. */
#include "report/frames.h"

#include "base/assert.h"
#include "base/bytes.h"
#include "base/hash_table.h"
#include "report/names.h"
#include "stackdepot/depot.h"
#include "symbolize/symbolize.h"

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

uintptr_t sci_stack_exact_pc(struct sci_stack *stack, size_t index)
{
    uintptr_t pc = sci_stack_pc(stack, index);
    bool is_exact = stack->depot ? sc_depot_is_exact(stack->depot, stack->id, index)
                                 : stack->first_is_exact && index == 0;
    return is_exact || pc == 0 ? pc : pc - 1;
}

/* Points the iterator's place at names that sci_name_stack fetched. It keeps its own storage, for a
 * later address. */
static void borrow_names(struct sci_frames *frames, const struct sci_lookup *named)
{
    frames->pc = named->address;
    sci_copy(&frames->place, named->place, offsetof(sc_place, storage));
    frames->place_status = SC_OK;
    frames->is_ambiguous = false;
}

static void look_up_names(struct sci_frames *frames)
{
    struct sci_stack *stack = &frames->stack;
    unsigned how = frames->options->no_symbols ? SC_MODULE_ONLY : SC_EXACT_PC;
    frames->pc = sci_stack_exact_pc(stack, frames->index);
    frames->place_status = sci_name_address(&frames->place, frames->pc, how, stack->generation);
    if (frames->place_status == SC_NO_MEMORY ||
        (frames->place_status == SC_IO_ERROR && frames->failure == SC_OK))
        frames->failure = frames->place_status;

    /* Plain words in a depot do not say which code they were in. */
    bool is_found = frames->place.module || frames->place.frame_count > 0;
    frames->is_ambiguous =
        is_found && stack->depot && stack->generation == 0 && sci_address_was_reused(frames->pc);
    if (frames->is_ambiguous)
        sci_release_names(&frames->place);
}

void sci_frames_seek(struct sci_frames *frames, size_t index)
{
    static const sc_frame nameless;
    const struct sci_stack *stack = &frames->stack;
    SCI_ASSERT(index >= stack->first && index < stack->end);
    frames->index = index;
    if (stack->names && stack->names[index].place)
        borrow_names(frames, &stack->names[index]);
    else
        look_up_names(frames);
    size_t hidden = index == stack->first ? frames->hidden_inlined_count : 0;
    frames->frame = hidden < frames->place.frame_count ? &frames->place.frames[hidden] : &nameless;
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

/* ---- This library's frames ---- */

/* Where this library is, as hashes, so that it can be kept without a lock or any memory. */
struct library_home {
    uint64_t module_hash;
    /* The start of all of its sources' paths. It is the whole path in a one-file build. */
    uint64_t source_hash, source_length;
};

static uint64_t hash_of_string(const char *text)
{
    return sci_hash_bytes(text, sci_string_length(text));
}

static const char *source_of_function(const sc_place *place)
{
    return place->frame_count ? place->frames[place->frame_count - 1].file : NULL;
}

/* Returns 0 if the sources have relative paths, which could be anybody's. */
static size_t shared_source_length(const char *one, const char *other)
{
    if (!one || !other)
        return 0;
    if (sci_string_equals(one, other))
        return sci_string_length(one);
    size_t length = 0;
    for (size_t i = 0; one[i] == other[i]; i++)
        if (one[i] == '/')
            length = i + 1;
    return one[0] == '/' ? length : 0;
}

/* Learns it by naming a function from each of two components. Not inlined, since it is rarely run
 * and its frame is large. */
SCI_NOINLINE static bool find_library_home(struct library_home *home)
{
    sc_place one = {0}, other = {0};
    bool is_final = sci_name_address(&one, (uintptr_t)sci_frames_start, SC_EXACT_PC, 0) == SC_OK;
    is_final &= sci_name_address(&other, (uintptr_t)sci_base_name, SC_EXACT_PC, 0) == SC_OK;
    const char *source = source_of_function(&one);
    size_t length = shared_source_length(source, source_of_function(&other));
    *home = (struct library_home){.module_hash = one.module ? hash_of_string(one.module) : 0,
                                  .source_hash = length ? sci_hash_bytes(source, length) : 0,
                                  .source_length = length};
    sci_release_names(&one);
    sci_release_names(&other);
    return is_final;
}

static struct library_home get_library_home(void)
{
    /* Threads that race store the same values. `module_hash` is stored last and loaded first. */
    static _Atomic uint64_t module_hash, source_hash, source_length;
    struct library_home home = {.module_hash = atomic_load(&module_hash)};
    home.source_hash = atomic_load(&source_hash);
    home.source_length = atomic_load(&source_length);
    if (!home.module_hash && find_library_home(&home)) {
        atomic_store(&source_hash, home.source_hash);
        atomic_store(&source_length, home.source_length);
        atomic_store(&module_hash, home.module_hash);
    }
    return home;
}

static bool is_library_source(struct library_home home, const char *file)
{
    size_t length = (size_t)home.source_length;
    if (!file || length == 0 || sci_string_length_within(file, length) < length ||
        sci_hash_bytes(file, length) != home.source_hash)
        return false;
    bool is_in_a_component = sci_base_name(file) > file + length;
    return file[length - 1] == '/' ? is_in_a_component : file[length] == '\0';
}

/* Other projects use our prefixes too, so only the module that holds this library counts. Static
 * functions have no prefix, so they are known by their source. */
static bool is_library_frame(const struct sci_frames *frames)
{
    const char *name = frames->frame->raw_function ? frames->frame->raw_function : "";
    bool has_prefix = sci_string_starts_with(name, "sc_") || sci_string_starts_with(name, "sci_");
    if (!frames->place.module || !(has_prefix || frames->frame->file))
        return false;
    struct library_home home = get_library_home();
    return hash_of_string(frames->place.module) == home.module_hash &&
           (has_prefix || is_library_source(home, frames->frame->file));
}

/* ---- The runtime's frames ---- */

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
    if (!frame->function || !options->hidden_prefixes)
        return false;
    bool is_mangled = frame->raw_function && sci_string_starts_with(frame->raw_function, "_Z");
    const char *name = is_mangled ? skip_return_type(frame->function) : frame->function;
    for (const char *const *prefix = options->hidden_prefixes; *prefix; prefix++)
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
    while (sci_frames_next(frames)) {
        if (is_runtime_frame(frames->options, frames->frame) || is_library_frame(frames) ||
            (frames->hides_lock_wrappers && is_inlined_lock_wrapper(frames->frame)))
            continue;
        frames->stack.first = frames->index;
        if (frames->place.frame_count > 0)
            frames->hidden_inlined_count = (size_t)(frames->frame - frames->place.frames);
        break;
    }
    frames->frame = NULL;
}
