/* The input is an xz file. Its checksums stop most mutations early, so the input is also decoded as
 * bare LZMA2, and packed with a branch filter to be expanded again. */
#include "fuzz/compression.h"

#include <lzma.h>

static void try_as_file(const uint8_t *data, size_t size)
{
    uint64_t memory_limit = 100 << 20;
    size_t in_bytes = 0, out_bytes = 0;
    lzma_ret result =
        lzma_stream_buffer_decode(&memory_limit, LZMA_CONCATENATED, NULL, data, &in_bytes, size,
                                  expected, &out_bytes, sizeof expected);
    /* liblzma knows more filters, and skips the checks that it does not know. */
    compare_with_peer((struct sci_compressed){SCI_XZ, size, .bytes = data},
                      result == LZMA_OK ? PEER_MAY_BE_LAX : PEER_REFUSES, out_bytes);
}

static void try_as_lzma2(const uint8_t *data, size_t size)
{
    enum { HEADER_BYTES = 24 }; /* Those of a seed's stream and block. */
    static struct sci_lzma2_decoder decoder;
    static uint8_t out[MAX_OUTPUT_BYTES];
    uint64_t offset = HEADER_BYTES;
    size_t out_bytes = sizeof out;
    sci_lzma2_expand(&decoder, &(struct sci_compressed){SCI_XZ, size, .bytes = data}, &offset, out,
                     &out_bytes);
}

static void try_as_code(const uint8_t *data, size_t size)
{
    static uint8_t packed[2 * MAX_OUTPUT_BYTES];
    lzma_options_lzma options;
    lzma_lzma_preset(&options, 0);
    options.dict_size = LZMA_DICT_SIZE_MIN;
    lzma_filter filters[] = {{size % 2 ? LZMA_FILTER_X86 : LZMA_FILTER_ARM64, NULL},
                             {LZMA_FILTER_LZMA2, &options},
                             {LZMA_VLI_UNKNOWN, NULL}};
    size_t packed_bytes = 0;
    if (lzma_stream_buffer_encode(filters, LZMA_CHECK_CRC32, NULL, data, size, packed,
                                  &packed_bytes, sizeof packed) != LZMA_OK)
        abort();
    memcpy(expected, data, size);
    compare_with_peer((struct sci_compressed){SCI_XZ, packed_bytes, .bytes = packed}, PEER_EXPANDS,
                      size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    try_as_file(data, size);
    try_as_lzma2(data, size);
    try_as_code(data, size);
    return 0;
}
