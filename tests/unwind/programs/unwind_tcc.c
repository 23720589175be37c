/* Runs code that libtcc compiles in memory, with frame pointers and no tables. */
#include <libtcc.h>
#include <stdlib.h>

static const char source[] = "void *malloc(unsigned long); void free(void *);\n"
                             "long count(int n) {\n"
                             "    if (n < 2) { if (n) return 1; free(malloc(8)); return 0; }\n"
                             "    return count(n - 1) + count(n - 2);\n"
                             "}\n";

int main(void)
{
    TCCState *compiler = tcc_new();
    tcc_set_options(compiler, "-nostdlib");
    tcc_set_output_type(compiler, TCC_OUTPUT_MEMORY);
    tcc_add_symbol(compiler, "malloc", (const void *)malloc);
    tcc_add_symbol(compiler, "free", (const void *)free);
    if (tcc_compile_string(compiler, source) < 0 || tcc_relocate(compiler, TCC_RELOCATE_AUTO) < 0)
        return 1;
    long (*count)(int) = (long (*)(int))tcc_get_symbol(compiler, "count");
    return count(27) == 196418 ? 0 : 1;
}
