/* Remembers demangled names. Stacks repeat the same few templates, whose names take longer to
 * demangle than to find. */
#ifndef SCI_SYMBOLIZE_NAMES_H
#define SCI_SYMBOLIZE_NAMES_H

#include "symbolize/store.h"

/* Zeroed, it is empty. Zero it when the cache is evicted. */
struct sci_names {
    struct sci_known_name *slots;
};

/* Returns the demangled form of `raw`, in the cache, or NULL if that is better not kept.
 * `raw` is known by its address, so it must last until the cache is evicted. */
const char *sci_names_demangle(struct sci_names *names, struct sci_store *store, const char *raw);

#endif
