/* A shared object that embeds the library, and leaves state behind in each thread that calls it. */
#include <sancommon/sancommon.h>

#include <string.h>

static const sc_lock_type types[] = {{.name = "plugin"}};
static sc_lock_table table = SC_LOCK_TABLE(types);
static sc_mutex mutex = SC_MUTEX(&table, 0);
static sc_depot depot;
static sc_registry registry;

void use_plugin(void);
void use_plugin(void)
{
    char text[4096];
    sc_writer writer = sc_writer_to_buffer(text, sizeof text);
    sc_mutex_lock(&mutex);
    SC_CHECK_NE(sc_registry_self(&registry), SC_THREAD_NONE);
    SC_CHECK_EQ(sc_print_stack(&writer, &depot, sc_depot_capture(&depot, 0)), SC_OK);
    sc_mutex_unlock(&mutex);
    SC_CHECK(strstr(text, " in use_plugin"));
}
