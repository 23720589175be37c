/* Does the job of examples/symbolize with gcc's libbacktrace, which gives no columns. That reads
 * only the running program's own objects, so FILE must be a shared object, which this loads. */
#include <backtrace.h>
#include <dlfcn.h>
#include <inttypes.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>

char *__cxa_demangle(const char *name, char *out, size_t *length, int *status);

static void ignore_error(void *context, const char *message, int number)
{
    (void)context, (void)message, (void)number;
}

static int print_frame(void *context, uintptr_t pc, const char *file, int line, const char *name)
{
    (void)context, (void)pc;
    char *demangled = name && name[0] == '_' ? __cxa_demangle(name, NULL, NULL, NULL) : NULL;
    printf("%s\n%s:%d\n", demangled ? demangled : name ? name : "??", file ? file : "??", line);
    free(demangled);
    return 0;
}

int main(int argc, char **argv)
{
    struct link_map *object;
    void *handle = argc == 2 ? dlopen(argv[1], RTLD_LAZY) : NULL;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, &object) != 0)
        return 1;
    struct backtrace_state *state = backtrace_create_state(NULL, 0, ignore_error, NULL);
    for (char line[64]; fgets(line, sizeof line, stdin); putchar('\n'))
        backtrace_pcinfo(state, object->l_addr + strtoull(line, NULL, 16), print_frame,
                         ignore_error, NULL);
    return 0;
}
