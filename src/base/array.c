/* An array that doubles its mapping as it grows. */
#include "base/bytes.h"
#include "base/memory.h"
#include "platform/platform.h"

void *sci_array_add(struct sci_array *array, size_t item_bytes, size_t count)
{
    size_t used = array->count * item_bytes, added;
    if (__builtin_mul_overflow(item_bytes, count, &added) || added > SIZE_MAX / 4 - used)
        return NULL;
    if (!array->items || added > array->mapped_bytes - used) {
        size_t size = sci_align_up(SCI_MAX(used + SCI_MAX(added, 1), 2 * array->mapped_bytes),
                                   SCI_PAGE_BYTES);
        void *items = sci_map(size);
        if (!items)
            return NULL;
        if (array->items)
            sci_copy(items, array->items, used);
        sci_unmap(array->items, array->mapped_bytes);
        array->items = items;
        array->mapped_bytes = size;
    }
    array->count += count;
    return (char *)array->items + used;
}

void sci_array_release(struct sci_array *array)
{
    sci_unmap(array->items, array->mapped_bytes);
    *array = (struct sci_array){0};
}
