/* Heapsort: no recursion, no scratch memory, and no input that makes it slow. */
#include "base/sort.h"

#include "base/bytes.h"

static void swap_items(char *a, char *b, size_t size)
{
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t)) {
        uint64_t word;
        sci_copy(&word, a, sizeof word);
        sci_copy(a, b, sizeof word);
        sci_copy(b, &word, sizeof word);
        a += sizeof word;
        b += sizeof word;
    }
    for (size_t at = 0; at < size; at++) {
        char byte = a[at];
        a[at] = b[at];
        b[at] = byte;
    }
}

static void sift_down(char *heap, size_t count, size_t size, sci_precedes *precedes, size_t root)
{
    for (size_t child; (child = 2 * root + 1) < count; root = child) {
        if (child + 1 < count && precedes(heap + child * size, heap + (child + 1) * size))
            child++;
        if (!precedes(heap + root * size, heap + child * size))
            return;
        swap_items(heap + root * size, heap + child * size, size);
    }
}

void sci_sort(void *items, size_t count, size_t item_bytes, sci_precedes *precedes)
{
    char *heap = items;
    for (size_t root = count / 2; root-- > 0;)
        sift_down(heap, count, item_bytes, precedes, root);
    while (count-- > 1) {
        swap_items(heap, heap + count * item_bytes, item_bytes);
        sift_down(heap, count, item_bytes, precedes, 0);
    }
}
