/* Prints a stack that its arguments describe. It stands in for src/report/names_*.c, as a port
 * would, so it can play any libc's frames. A frame is CALL[+CALL...][@MODULE], innermost call
 * first, and a CALL is [FUNCTION][=FILE]. Arguments that start with '-' are options. */
#include "base/bytes.h"
#include "report/names.h"
#include "stackdepot/depot.h"

#include <sancommon/report.h>

#include <string.h>

enum { MAX_FRAMES = 32, FRAME_SPACING = 0x1000 };

static sc_frame calls[MAX_FRAMES][4];
static sc_place places[MAX_FRAMES];
/* Two of the library's own functions, from different components. */
static sc_frame own_frames[2] = {{.file = "/lib/src/report/a.c"}, {.file = "/lib/src/base/b.c"}};
static bool has_no_names;

sc_status sci_name_address(sc_place *place, uintptr_t address, unsigned how, uint32_t generation)
{
    (void)generation;
    size_t index = address / FRAME_SPACING - 1;
    const sc_frame *own = &own_frames[address == (uintptr_t)sci_base_name];
    *place = index < MAX_FRAMES ? places[index]
                                : (sc_place){.frames = own, .frame_count = 1, .module = "/app"};
    place->module_offset = address;
    if (place->module && strcmp(place->module, "plugin") == 0)
        place->module_offset -= FRAME_SPACING; /* Every other module is loaded at 0. */
    if (how & SC_MODULE_ONLY)
        place->frame_count = 0;
    if (has_no_names)
        *place = (sc_place){0};
    return has_no_names ? SC_UNSUPPORTED : SC_OK;
}

void sci_release_names(sc_place *place)
{
    (void)place;
}

void sci_name_stack(struct sci_stack *stack, sc_place *storage)
{
    (void)stack, (void)storage;
}

bool sci_address_was_reused(uintptr_t address)
{
    (void)address;
    return false;
}

sc_stack_id sci_capture_own_stack(sc_depot *depot)
{
    (void)depot;
    return SC_STACK_NONE;
}

bool sci_writer_wants_color(const sc_writer *writer)
{
    (void)writer;
    return false;
}

static void parse_frame(char *text, sc_place *place, sc_frame *frames)
{
    char *chain = strsep(&text, "@");
    *place = (sc_place){.frames = frames, .module = text ? text : "/app", .build_id = "9f2c"};
    if (strcmp(place->module, "gone") == 0 || !*place->module)
        *place = (sc_place){.frames = frames, .unloaded = *place->module != '\0'};
    while (chain && *chain) {
        char *file = strsep(&chain, "+"), *function = strsep(&file, "=");
        function = *function ? function : NULL;
        frames[place->frame_count++] =
            (sc_frame){.function = function,
                       .raw_function = function && strchr(function, '(') ? "_Z" : function,
                       .file = file,
                       .line = file ? 35 : 0,
                       .column = file ? 9 : 0,
                       .inlined = chain != NULL};
    }
}

int main(int count, char **arguments)
{
    static const char *const prefixes[] = {"rt_", "rt::", "operator new", NULL};
    static sc_depot depot;
    sc_report_options options = {.hidden_prefixes = prefixes};
    struct sci_stack_marks marks = {0};
    uintptr_t pcs[MAX_FRAMES];
    size_t depth = 0;
    for (int i = 1; i < count; i++) {
        char *argument = arguments[i];
        options.all_frames |= strcmp(argument, "-all") == 0;
        options.no_symbols |= strcmp(argument, "-offline") == 0;
        options.json |= strcmp(argument, "-json") == 0;
        marks.is_cut |= strcmp(argument, "-cut") == 0;
        has_no_names |= strcmp(argument, "-bare") == 0;
        if (strcmp(argument, "-color") == 0)
            options.color = SC_COLOR_ALWAYS;
        if (strcmp(argument, "-drop") == 0)
            options.path_prefix = arguments[++i];
        if (strcmp(argument, "-own") == 0) {
            own_frames[0].file = arguments[++i];
            own_frames[1].file = arguments[++i];
        }
        if (*argument == '-')
            continue;
        parse_frame(argument, &places[depth], calls[depth]);
        pcs[depth] = (depth + 1) * FRAME_SPACING + 1;
        depth++;
    }
    sc_writer output = sc_writer_to_fd(1);
    output.options = &options;
    return (int)sc_print_stack(&output, &depot, sci_depot_put_marked(&depot, pcs, depth, marks));
}
