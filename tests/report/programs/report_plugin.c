/* A plugin that calls back from a function that the build names. */
void ENTRY(void (*callback)(void));

void ENTRY(void (*callback)(void))
{
    callback();
}
