/* The checksums of compressed streams and of debug links. */
#ifndef SCI_FORMATS_CHECKSUMS_H
#define SCI_FORMATS_CHECKSUMS_H

#include "base/base.h"

/* Each of these extends a checksum by more bytes. Adler-32 starts at 1, and the CRCs at 0. */
uint32_t sci_adler32(uint32_t checksum, const uint8_t *bytes, size_t size);
uint32_t sci_crc32(uint32_t checksum, const uint8_t *bytes, size_t size);
uint64_t sci_crc64(uint64_t checksum, const uint8_t *bytes, size_t size);

/* XXH64 with a seed of 0. Zeroed, it has seen no bytes. */
struct sci_xxh64 {
    uint64_t size;
    uint64_t accumulators[4];
    uint8_t stripe[32]; /* The last size % 32 bytes. */
};

void sci_xxh64_add(struct sci_xxh64 *hash, const uint8_t *bytes, size_t size);
uint64_t sci_xxh64_digest(const struct sci_xxh64 *hash);

enum { SCI_SHA256_BYTES = 32 };

void sci_sha256(const uint8_t *bytes, size_t size, uint8_t digest[SCI_SHA256_BYTES]);

#endif
