/* Moves a long text to a larger buffer, for fewer writes. */
#include "base/bytes.h"
#include "base/memory.h"
#include "base/out.h"

void sci_out_widen(struct sci_out *out)
{
    if (!out->wide && (out->wide = sci_map(SCI_WIDE_OUT_BYTES)))
        sci_copy(out->wide, out->bytes, out->used);
}
