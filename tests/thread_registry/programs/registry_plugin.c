/* A plugin that embeds its own copy of the library. */
#include <sancommon/thread_registry.h>

static sc_registry threads;

sc_thread_id plugin_self(void)
{
    return sc_registry_self(&threads);
}

sc_thread_counts plugin_counts(void)
{
    sc_registry_reap(&threads);
    return sc_registry_counts(&threads);
}
