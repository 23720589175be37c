/* A stored stack is named from the code that was mapped when it was taken. */
#include "modules/modules.h"
#include "support/child.h"
#include "symbolize/plugins.h"

#include <sancommon/report.h>
#include <sancommon/unwind.h>

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdio.h>

TestSuite(unloading, .timeout = 120);

static sc_depot depot;
static sc_stack_id captured;

static void capture(void)
{
    captured = sc_depot_capture(&depot, 0);
}

/* Stores a stack that passes through a plugin, which is then unloaded. */
static sc_stack_id capture_inside(const char *path, const char *entry, uintptr_t *address)
{
    struct call call = run_plugin(path, entry);
    *(void (**)(void))dlsym(call.plugin, "plugin_callback") = capture;
    *address = ((uintptr_t(*)(void))dlsym(call.plugin, entry))();
    dlclose(call.plugin);
    return captured;
}

static const char *printed(sc_stack_id stack)
{
    static char text[16384];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    cr_assert_eq(sc_print_stack(&writer, &depot, stack), SC_OK);
    return text;
}

Test(unloading, names_an_unloaded_plugin_while_its_file_is_unchanged)
{
    static const char *const builds[][2] = {{"dwarf5", "other"}, {"noid", "other_noid"}};
    for (size_t i = 0; i < 2; i++) {
        enter_scratch_folder();
        shell("cp " PLUGINS "%s.so lib.so && touch -d 2020-01-01 lib.so", builds[i][0]);
        uintptr_t address;
        sc_stack_id stack = capture_inside("./lib.so", "outer", &address);
        assert_contains(printed(stack), " in middle ");
        assert_contains(printed(stack), " in outer ");

        char module_and_offset[64];
        snprintf(module_and_offset, sizeof module_and_offset, "/lib.so+0x%jx)",
                 (uintmax_t)offset_of_call("./lib.so"));
        sc_symbols_release();
        shell("cat " PLUGINS "%s.so > lib.so", builds[i][1]);
        assert_contains(printed(stack), module_and_offset);
        assert_lacks(printed(stack), " in other ");
    }
}

/* Renaming a local symbol changes no byte that is loaded. */
Test(unloading, lends_no_names_to_a_rebuilt_plugin_that_looks_the_same_in_memory)
{
    uintptr_t address;
    enter_scratch_folder();
    shell("cp " PLUGINS "noid.so lib.so && touch -d 2020-01-01 lib.so");
    for (unsigned round = 0; round < 2; round++) /* Until the library's own memory is mapped. */
        assert_contains(printed(capture_inside("./lib.so", "outer", &address)), " in middle ");
    shell("LC_ALL=C sed -i s/middle/centre/g lib.so");
    assert_lacks(printed(capture_inside("./lib.so", "outer", &address)), " in middle ");
}

Test(unloading, tells_apart_two_plugins_that_had_one_address)
{
    uintptr_t first_address, second_address;
    capture(); /* So that the library's own first mappings do not take the plugin's place. */
    capture_inside(PLUGINS "dwarf5.so", "outer", &first_address);
    sc_stack_id first = capture_inside(PLUGINS "dwarf5.so", "outer", &first_address);
    sc_stack_id second = capture_inside(PLUGINS "other.so", "other", &second_address);
    cr_assert_eq(first_address, second_address);
    assert_contains(printed(first), " in outer ");
    assert_lacks(printed(first), " in other ");
    assert_contains(printed(second), " in other ");
    assert_lacks(printed(second), " in outer ");
}

Test(unloading, says_so_when_the_record_of_the_code_is_lost)
{
    struct call call = run_plugin(PLUGINS "dwarf5.so", "outer");
    dlclose(call.plugin);
    sc_place place = {0};
    cr_assert_eq(sc_symbolize(&place, call.return_address, SC_RETURN_ADDRESS, SCI_GENERATION_LOST),
                 SC_OK);
    cr_assert(place.unloaded && place.frame_count == 0 && !place.module);
}
