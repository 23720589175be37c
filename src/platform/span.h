/* A range of addresses. It is here so that the platform interface can speak of one. */
#ifndef SCI_PLATFORM_SPAN_H
#define SCI_PLATFORM_SPAN_H

#include <stdbool.h>
#include <stdint.h>

/* A range of addresses, without its end. It holds none if zeroed. */
struct sci_span {
    uintptr_t start, end;
};

static inline bool sci_span_holds(struct sci_span span, uintptr_t address)
{
    return address - span.start < span.end - span.start;
}

#endif
