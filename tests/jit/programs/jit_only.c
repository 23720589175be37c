/* Announces code and does nothing else, to show what that links. */
#include <sancommon/jit.h>

int main(void)
{
    static const char code[16];
    return sc_jit_announce(&(sc_jit_code){.start = code, .size_bytes = 16, .name = "name"}) !=
           SC_OK;
}
