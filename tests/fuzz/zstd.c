/* The input is Zstandard frames. libzstd passes some damage that RFC 8878 forbids, such as reading
 * past the start of a bitstream, so we may refuse those. What it writes itself we must expand. */
#include "fuzz/compression.h"

#include <zstd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    size_t out_bytes = ZSTD_decompress(expected, sizeof expected, data, size);
    bool is_refused = ZSTD_isError(out_bytes);
    compare_with_peer((struct sci_compressed){SCI_ZSTD, size, .bytes = data},
                      is_refused ? PEER_REFUSES : PEER_MAY_BE_LAX,
                      is_refused ? sizeof expected : out_bytes);
    if (is_refused)
        return 0;
    static uint8_t packed[2 * MAX_OUTPUT_BYTES];
    size = ZSTD_compress(packed, sizeof packed, expected, out_bytes, (int)(size % 12) - 2);
    compare_with_peer((struct sci_compressed){SCI_ZSTD, size, .bytes = packed}, PEER_EXPANDS,
                      out_bytes);
    return 0;
}
