/* A plugin with dynamic TLS, for which the loader grows each thread's table with malloc. */
static _Thread_local char own_storage[256];

char *plugin_self(void)
{
    return own_storage;
}
