/* Stands for an allocator that, like jemalloc, maps memory in a constructor and lists its blocks
 * there. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { LISTED_BLOCKS = 512 };

static void **list;

__attribute__((constructor)) static void map_list(void)
{
    list = mmap(NULL, LISTED_BLOCKS * sizeof *list, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
}

void *malloc(size_t size)
{
    static void *(*allocate)(size_t);
    static _Atomic size_t count;
    if (!allocate)
        allocate = (void *(*)(size_t))dlsym(RTLD_NEXT, "malloc");
    void *block = allocate(size);
    if (list)
        list[count++ % LISTED_BLOCKS] = block;
    return block;
}
