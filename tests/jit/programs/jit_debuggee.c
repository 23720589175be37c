/* For gdb: a compiled object that is called through, and withdrawn. Built with -DPLUGIN, it is a
 * second copy of the library, with a list and a function of its own. */
#include "jit/gdb_interface.h"
#include "jit/loaded_object.h"

#include <sancommon/jit.h>

#include <dlfcn.h>

void plugin_entry(void);

#ifdef PLUGIN
static void do_nothing(void)
{
}

__attribute__((no_sanitize("undefined"))) void plugin_entry(void)
{
    char *code = generate(1);
    struct unwind_data data = unwind_data_for(code);
    sc_jit_code function = {code, sizeof machine_code, "in_plugin", NULL, 0, &data, sizeof data};
    if (sc_jit_announce(&function) != SC_OK || sc_jit_publish(code) != SC_OK)
        errx(1, "cannot publish in the plugin");
    CALL_THROUGH(code, do_nothing);
}
#else
__attribute__((no_sanitize("undefined"))) int main(int count, char **arguments)
{
    void *plugin = count == 2 ? dlopen(arguments[1], RTLD_NOW) : NULL;
    struct object object = load_object();
    if (!plugin || sc_jit_announce_object(object.bytes, object.size_bytes) != SC_OK ||
        sc_jit_publish(object.first) != SC_OK)
        errx(1, "cannot load the plugin or publish the object");
    void (*entry)(void) = (void (*)(void))(uintptr_t)dlsym(plugin, "plugin_entry");
    CALL_THROUGH(object.first, entry);
    return sc_jit_withdraw(object.first) != SC_OK || __jit_debug_descriptor.first_entry;
}
#endif
