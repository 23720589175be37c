/* A plugin with its own copy of the library. */
#include <sancommon/mutex.h>
#include <sancommon/process.h>

static const sc_lock_type types[] = {{.name = "state"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);

#if __SIZEOF_POINTER__ == 8 && SCI_HOSTED
#include <sancommon/sancommon.h>

static void use_the_rest(void)
{
    static sc_depot depot;
    static sc_registry threads;
    static char code[16];
    char text[4096];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    sc_registry_self(&threads);
    sc_print_stack(&writer, &depot, sc_depot_capture(&depot, 0));
    sc_jit_announce(&(sc_jit_code){.start = code, .size_bytes = sizeof code, .name = "generated"});
    sc_jit_withdraw(code);
    sc_depot_destroy(&depot);
    sc_registry_destroy(&threads);
}
#else
static void use_the_rest(void)
{
}
#endif

void *use_plugin(void *unused)
{
    sc_mutex_enrol_for_fork(&mutex);
    sc_mutex_lock(&mutex);
    use_the_rest();
    sc_mutex_unlock(&mutex);
    return unused;
}

/* The library's memory must outlast the plugin's own destructors. */
__attribute__((destructor)) static void use_plugin_last(void)
{
    use_plugin(NULL);
}

size_t plugin_mapped_bytes(void)
{
    return sc_mapped_bytes();
}
