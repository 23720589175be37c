/* The public face of the library's growable array. */
#include "base/memory.h"

#include <sancommon/array.h>

void *sc_array_add(sc_array *array, size_t item_bytes, size_t count)
{
    if (item_bytes == 0)
        return NULL;
    /* This copy stays in registers. One that is passed out of line costs several times as much. */
    void *first = sci_array_add_in_place(
        &(struct sci_array){array->items, array->count, array->mapped_bytes}, item_bytes, count);
    if (first) {
        array->count += count;
        return first;
    }
    struct sci_array own = {array->items, array->count, array->mapped_bytes};
    first = sci_array_add(&own, item_bytes, count);
    *array = (sc_array){own.items, own.count, own.mapped_bytes};
    return first;
}

void sc_array_destroy(sc_array *array)
{
    sci_array_release(&(struct sci_array){array->items, array->count, array->mapped_bytes});
    *array = (sc_array){0};
}
