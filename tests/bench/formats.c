/* Times the decompressors and CRC-32 beside zlib, libzstd and liblzma, on a file's first bytes.
 * Our figures include mapping the working memory, which the peers get from malloc.
 * Usage: formats FILE [ROW] */
#include "bench/measure.h"
#include "formats/compression.h"

#include <lzma.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <zlib.h>
#include <zstd.h>

enum { MAX_BYTES = 4 << 20, XZ_BYTES = 1 << 20, ROUNDS = 9 };

static uint8_t plain[MAX_BYTES], packed[2 * MAX_BYTES], out[MAX_BYTES];
static size_t plain_size;
static struct sci_compressed stream = {.bytes = packed};
static uint32_t expected_crc;

static bool expand_ours(void)
{
    return sci_expand(&stream, out, plain_size);
}

static bool expand_peer(void)
{
    uLongf zlib_size = plain_size;
    size_t in_size = 0, out_size = 0;
    if (stream.format == SCI_ZLIB)
        return uncompress(out, &zlib_size, packed, stream.size) == Z_OK;
    if (stream.format == SCI_ZSTD)
        return ZSTD_decompress(out, plain_size, packed, stream.size) == plain_size;
    return lzma_stream_buffer_decode(&(uint64_t){UINT64_MAX}, 0, NULL, packed, &in_size,
                                     stream.size, out, &out_size, plain_size) == LZMA_OK;
}

static bool crc_ours(void)
{
    return sci_crc32(0, plain, plain_size) == expected_crc;
}

static bool crc_peer(void)
{
    return crc32_z(0, plain, plain_size) == expected_crc;
}

static double time_ns(bool (*run)(void))
{
    size_t count = 1 + XZ_BYTES / 2 / plain_size;
    double start = now_ns();
    for (size_t i = 0; i < count; i++) {
        if (!run())
            abort();
    }
    return (now_ns() - start) / (double)count;
}

static void print_row(const char *name, bool (*ours)(void), const char *peer_name,
                      bool (*peer)(void))
{
    double our_ns[ROUNDS], peer_ns[ROUNDS];
    for (size_t round = 0; round < ROUNDS; round++) {
        peer_ns[round] = time_ns(peer);
        our_ns[round] = time_ns(ours);
    }
    char what[100];
    snprintf(what, sizeof what, "%s of %zu KB", name, plain_size >> 10);
    print_cost(what, median(our_ns, ROUNDS) / 1e3, peer_name, median(peer_ns, ROUNDS) / 1e3, "us",
               ours == crc_ours ? 1.5 : 0);
}

static void pack(enum sci_compression format)
{
    uLongf zlib_size = sizeof packed;
    size_t size = 0;
    if (format == SCI_ZLIB && compress(packed, &zlib_size, plain, plain_size) == Z_OK)
        size = zlib_size;
    else if (format == SCI_ZSTD)
        size = ZSTD_compress(packed, sizeof packed, plain, plain_size, ZSTD_CLEVEL_DEFAULT);
    else if (lzma_easy_buffer_encode(LZMA_PRESET_DEFAULT, LZMA_CHECK_CRC64, NULL, plain, plain_size,
                                     packed, &size, sizeof packed) != LZMA_OK)
        abort();
    stream.format = format;
    stream.size = size;
}

int main(int argc, char **argv)
{
    static const char *const names[] = {[SCI_ZLIB] = "zlib", [SCI_ZSTD] = "zstd", [SCI_XZ] = "xz"};
    static const char *const peers[] = {
        [SCI_ZLIB] = "zlib", [SCI_ZSTD] = "libzstd", [SCI_XZ] = "liblzma"};
    FILE *file = argc > 1 ? fopen(argv[1], "r") : NULL;
    if (!file)
        return 2;
    const char *row = argc > 2 ? argv[2] : "";
    size_t file_size = fread(plain, 1, sizeof plain, file);
    fclose(file);
    const size_t sizes[] = {SCI_MIN(file_size, (size_t)32 << 10), file_size};
    for (size_t i = 0; i < SCI_COUNT(sizes); i++) {
        plain_size = sizes[i];
        expected_crc = (uint32_t)crc32_z(0, plain, plain_size);
        if (strstr("CRC-32", row))
            print_row("CRC-32", crc_ours, "zlib", crc_peer);
        for (enum sci_compression format = SCI_ZLIB; format <= SCI_XZ; format++) {
            if (!strstr(names[format], row))
                continue;
            plain_size = format == SCI_XZ ? SCI_MIN(sizes[i], (size_t)XZ_BYTES) : sizes[i];
            pack(format);
            print_row(names[format], expand_ours, peers[format], expand_peer);
        }
    }
    return 0;
}
