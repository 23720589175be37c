/* A plugin with data, and with more TLS than the loader would make static. */
void *volatile plugin_global;
static _Thread_local void *volatile slots[8192];

void *volatile *last_tls_slot(void);
void *volatile *last_tls_slot(void)
{
    return &slots[8191];
}
