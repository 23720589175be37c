/* Reads xz files, which is how .gnu_debugdata is stored. */
#ifndef SCI_FORMATS_XZ_H
#define SCI_FORMATS_XZ_H

#include "formats/lzma2.h"

/* Returns the size that the file's headers give for its contents, or 0 if they are damaged. */
size_t sci_xz_expanded_size(const struct sci_compressed *stream);

/* Callers use sci_expand. */
bool sci_xz_expand(struct sci_lzma2_decoder *decoder, const struct sci_compressed *stream,
                   uint8_t *out, size_t size);

#endif
