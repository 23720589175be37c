#ifndef SCI_OUTPUT_DIGITS_H
#define SCI_OUTPUT_DIGITS_H

#include "output/out.h"

static inline void sci_out_number(struct sci_out *out, const char *prefix, uint64_t value,
                                  uint32_t base)
{
    sci_out_format(out, base == 16 ? "%s%llx" : "%s%llu", prefix, (unsigned long long)value);
}

#endif
