/* A plugin that calls back, and a way to load it. */
#ifndef TESTS_PROGRAMS_UNWIND_PLUGIN_H
#define TESTS_PROGRAMS_UNWIND_PLUGIN_H

#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

/* Gets the plugin's own return address. Its result is passed on. */
typedef uintptr_t plugin_callback(uintptr_t return_address);
typedef uintptr_t plugin_entry(plugin_callback *callback);

plugin_entry call_through_plugin;

/* The names are small, large, small_no_id, large_no_id and debug_frame. */
#define PLUGIN_PATH(name) BUILD_DIR "/tests/programs/unwind_plugin-" name ".so"

struct plugin {
    void *handle;
    plugin_entry *call;
};

static inline struct plugin load_plugin(const char *path)
{
    void *handle = dlopen(path, RTLD_LAZY);
    if (!handle)
        abort();
    struct plugin plugin = {handle, (plugin_entry *)dlsym(handle, "call_through_plugin")};
    return plugin;
}

#endif
