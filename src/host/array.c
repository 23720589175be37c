/* The public face of the library's growable array. */
#include "base/memory.h"

#include <sancommon/array.h>

void *sc_array_add(sc_array *array, size_t item_bytes, size_t count)
{
    /* Copying the array in and out would cost several times as much as this commonest case. */
    size_t used_bytes = array->count * item_bytes;
    if (count == 1 && item_bytes > 0 && item_bytes <= array->mapped_bytes - used_bytes) {
        array->count++;
        return (char *)array->items + used_bytes;
    }
    struct sci_array own = {array->items, array->count, array->mapped_bytes};
    void *first = item_bytes ? sci_array_add(&own, item_bytes, count) : NULL;
    *array = (sc_array){own.items, own.count, own.mapped_bytes};
    return first;
}

void sc_array_destroy(sc_array *array)
{
    sci_array_release(&(struct sci_array){array->items, array->count, array->mapped_bytes});
    *array = (sc_array){0};
}
