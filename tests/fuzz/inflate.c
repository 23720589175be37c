/* The input is a zlib stream without its checksum, which a mutation would seldom keep right. */
#include "fuzz/compression.h"

#include <zlib.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    uint8_t *input = calloc(size + 4, 1);
    if (!input)
        return 0;
    memcpy(input, data, size);
    uLongf out_bytes = sizeof expected;
    uncompress(expected, &out_bytes, input, size + 4);
    uint32_t checksum = __builtin_bswap32((uint32_t)adler32(1, expected, (uInt)out_bytes));
    memcpy(input + size, &checksum, sizeof checksum);
    out_bytes = sizeof expected;
    bool is_sound = uncompress(expected, &out_bytes, input, size + 4) == Z_OK;
    compare_with_peer((struct sci_compressed){SCI_ZLIB, size + 4, .bytes = input},
                      is_sound ? PEER_EXPANDS : PEER_REFUSES, out_bytes);
    free(input);
    return 0;
}
