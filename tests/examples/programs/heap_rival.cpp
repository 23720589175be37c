/* Goes round malloc or free in the way that its flags choose, prints "done" and exits with 3. */
#include <cstdlib>
#include <new>
#include <string>
#include <unistd.h>

#if defined(OWN_MALLOC)
extern "C" void *__libc_malloc(size_t size);
extern "C" void *malloc(size_t size) noexcept
{
    return __libc_malloc(size);
}
#elif defined(OWN_ARENA) || defined(FORWARDING)
void *operator new(size_t size)
{
#if defined(OWN_ARENA)
    alignas(16) static char arena[1 << 16];
    static size_t used;
    char *block = arena + used;
    used += (size + 15) / 16 * 16;
    return block;
#else
    return malloc(size);
#endif
}

void operator delete(void *) noexcept
{
}

void operator delete(void *, size_t) noexcept
{
}
#endif

extern "C" __attribute__((weak)) void sdallocx(void *block, size_t size, int flags);

int main()
{
#if defined(SIZED)
    sdallocx(malloc(1), 1, 0);
#endif
    std::string line(100, ' ');
    line = "done\n";
    return write(STDOUT_FILENO, line.data(), line.size()) == 5 ? 3 : 1;
}
