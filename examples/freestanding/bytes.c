/* The four functions that a compiler requires of every freestanding program. The pointers are
 * volatile so that it cannot turn a loop back into a call. */
#include <stddef.h>
#include <stdint.h>

void *memcpy(void *to, const void *from, size_t size);
void *memmove(void *to, const void *from, size_t size);
void *memset(void *to, int byte, size_t size);
int memcmp(const void *a, const void *b, size_t size);

void *memcpy(void *to, const void *from, size_t size)
{
    return memmove(to, from, size);
}

void *memmove(void *to, const void *from, size_t size)
{
    volatile unsigned char *out = to;
    const unsigned char *in = from;
    for (size_t done = 0; done < size; done++) {
        size_t at = (uintptr_t)to < (uintptr_t)from ? done : size - 1 - done;
        out[at] = in[at];
    }
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    volatile unsigned char *out = to;
    for (size_t at = 0; at < size; at++)
        out[at] = (unsigned char)byte;
    return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const volatile unsigned char *left = a, *right = b;
    for (size_t at = 0; at < size; at++)
        if (left[at] != right[at])
            return left[at] - right[at];
    return 0;
}
