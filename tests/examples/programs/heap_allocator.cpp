/* Stands for an allocator such as jemalloc, which has its own operator new and a second free. */
#include <cstddef>

extern "C" {
void *__libc_malloc(size_t size);
void __libc_free(void *block);

void *malloc(size_t size)
{
    return __libc_malloc(size);
}

void sdallocx(void *block, size_t, int)
{
    __libc_free(block);
}
}

void *operator new(size_t size)
{
    return __libc_malloc(size);
}

void operator delete(void *block) noexcept
{
    __libc_free(block);
}

void operator delete(void *block, size_t) noexcept
{
    __libc_free(block);
}
