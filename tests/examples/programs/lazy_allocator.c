/* Stands for an allocator that, like glibc's, sets itself up in its first call and takes no lock to
 * do so. It aborts if that call is not made by the main thread. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

void *malloc(size_t size)
{
    static void *(*allocate)(size_t);
    if (!allocate && syscall(SYS_gettid) != getpid())
        abort();
    if (!allocate)
        allocate = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    return allocate(size);
}
