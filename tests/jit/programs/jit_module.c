/* Compiled to a relocatable object, which the tests load as a JIT would. It needs no linking. */
static inline __attribute__((always_inline)) void inlined_step(void (*callback)(void))
{
    callback();
}

void compiled_first(void (*callback)(void))
{
    volatile char frame[200];
    inlined_step(callback);
    frame[0] = 0;
}

void compiled_second(void (*callback)(void))
{
    volatile char frame[40];
    callback();
    frame[0] = 0;
}
