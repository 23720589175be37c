/* The checksums of zlib streams and of debug links. */
#include "formats/inflate.h"

enum {
    ADLER_MODULUS = 65521,
    /* Independent sums, which compilers turn into vector code. */
    ADLER_LANES = 16,
    /* 255 * rows * rows / 2 must fit in 32 bits. */
    ADLER_MAX_ROWS = 4096,
};

uint32_t sci_adler32(uint32_t checksum, const uint8_t *bytes, size_t size)
{
    uint64_t sum = checksum & 0xffff, sum_of_sums = checksum >> 16;
    while (size >= ADLER_LANES) {
        size_t rows = SCI_MIN(size / ADLER_LANES, (size_t)ADLER_MAX_ROWS);
        uint32_t sums[ADLER_LANES] = {0}, sums_of_sums[ADLER_LANES] = {0};
        for (size_t row = 0; row < rows; row++, bytes += ADLER_LANES) {
            for (size_t lane = 0; lane < ADLER_LANES; lane++) {
                sums[lane] += bytes[lane];
                sums_of_sums[lane] += sums[lane];
            }
        }
        size -= rows * ADLER_LANES;
        sum_of_sums += sum * rows * ADLER_LANES;
        for (size_t lane = 0; lane < ADLER_LANES; lane++) {
            sum += sums[lane];
            sum_of_sums += (uint64_t)sums_of_sums[lane] * ADLER_LANES - lane * sums[lane];
        }
        sum %= ADLER_MODULUS;
        sum_of_sums %= ADLER_MODULUS;
    }
    while (size--) {
        sum += *bytes++;
        sum_of_sums += sum;
    }
    return (uint32_t)(sum_of_sums % ADLER_MODULUS << 16 | sum % ADLER_MODULUS);
}

uint32_t sci_crc32(uint32_t checksum, const uint8_t *bytes, size_t size)
{
    uint32_t remainders[256];
    for (uint32_t byte = 0; byte < SCI_COUNT(remainders); byte++) {
        uint32_t remainder = byte;
        for (unsigned bit = 0; bit < 8; bit++)
            remainder = remainder >> 1 ^ (remainder & 1 ? 0xedb88320 : 0);
        remainders[byte] = remainder;
    }
    uint32_t remainder = ~checksum;
    while (size--)
        remainder = remainder >> 8 ^ remainders[(remainder ^ *bytes++) & 0xff];
    return ~remainder;
}
